// A stand-in for CUDA's driver and for HIP whose kernel handles are objects, in several layouts.
// As real ones do, they also lead to the names of their module and of its other kernels.
#include "named_handles.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace
{
struct Module {
	const char *architecture = strdup("sm_90");
	const char *label = strdup("training_ops");
	const char *file = strdup("training_ops.cubin");
	void *newest = nullptr;
	std::vector<void *> functions;
	std::vector<char *> symbols;
};

struct WithPointer {
	uint32_t type, registers;
	const char *file;
	void *older;
	const char *name;
	Module *module;
	const char *label; // Only in the layout "two-texts".
};

struct Lockable {
	virtual ~Lockable() = default;

      private:
	char lock_name[64] __attribute__((unused)) = "function lock";
};

struct WithString : Lockable {
	Module *module;
	std::string name;
	void *older;
};

struct Wrapper {
	uint64_t magic;
	struct Inner {
		Module *module;
		uint64_t code_bytes;
		char name[128];
	} * inner;
};

struct Nameless {
	uint32_t type, symbol_index;
	Module *module;
	void *older;
	const char *file;
};

enum Layout { POINTER, TWO_TEXTS, STRING, WRAPPED, NAMELESS };
Layout layout;
// In place of free(), so that reuse does not depend on the allocator.
std::map<Layout, std::vector<void *>> freed;
std::map<void *, Layout> layouts;

template <typename Object> Object *allocate()
{
	std::vector<void *> &spare = freed[layout];
	void *memory = spare.empty() ? calloc(1, sizeof(Object)) : spare.back();
	if (!spare.empty())
		spare.pop_back();
	layouts[memory] = layout;
	return new (memory) Object();
}

void *make_object(Module *module, const char *name)
{
	if (layout == STRING) {
		auto *function = allocate<WithString>();
		function->module = module;
		function->name = name;
		function->older = module->newest;
		return function;
	}
	if (layout == WRAPPED) {
		auto *inner = new Wrapper::Inner{ module, 4096 };
		strncpy(inner->name, name, sizeof(inner->name) - 1);
		return &(*allocate<Wrapper>() = { 0xfeedfacecafe0001, inner });
	}
	auto index = static_cast<uint32_t>(module->symbols.size());
	if (layout == NAMELESS)
		return &(
			*allocate<Nameless>() = { 7, index, module, module->newest, module->file });
	return &(*allocate<WithPointer>() = { 3, 32 + index % 64, module->file, module->newest,
					      strdup(name), module,
					      layout == TWO_TEXTS ? module->label : nullptr });
}

int unload(void *handle)
{
	auto *module = static_cast<Module *>(handle);
	while (!module->functions.empty()) {
		standin_free_function(module->functions.back());
		module->functions.pop_back();
	}
	module->newest = nullptr;
	return 0;
}
} // namespace

extern "C" {
int standin_set_layout(const char *name)
{
	const std::string names[] = { "pointer", "two-texts", "string", "wrapped", "nameless" };
	const std::string *found = std::find(std::begin(names), std::end(names), name);
	layout = static_cast<Layout>(found - names);
	return found != std::end(names);
}

void *standin_make_function(void *module, const char *name)
{
	auto *owner = static_cast<Module *>(module);
	owner->newest = make_object(owner, name);
	owner->functions.push_back(owner->newest);
	owner->symbols.push_back(strdup(name));
	return owner->newest;
}

void standin_free_function(void *function)
{
	freed[layouts[function]].push_back(function);
}

void standin_point_name_at(void *function, const char *name)
{
	static_cast<WithPointer *>(function)->name = name;
}

void standin_point_label_at(void *function, const char *label)
{
	static_cast<WithPointer *>(function)->label = label;
}

void **standin_inner_of(void *function)
{
	static_assert(sizeof(Wrapper::Inner) == STANDIN_INNER_BYTES, "the workload knows its size");
	return reinterpret_cast<void **>(&static_cast<Wrapper *>(function)->inner);
}

#define DEFINE_API(prefix, launch)                                                                 \
	int prefix##ModuleLoadData(void **module, const void *image)                               \
	{                                                                                          \
		*module = new Module;                                                              \
		return 0;                                                                          \
	}                                                                                          \
	int prefix##ModuleGetFunction(void **function, void *module, const char *name)             \
	{                                                                                          \
		*function = standin_make_function(module, name);                                   \
		return 0;                                                                          \
	}                                                                                          \
	int prefix##ModuleUnload(void *module)                                                     \
	{                                                                                          \
		return unload(module);                                                             \
	}                                                                                          \
	int launch(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,     \
		   unsigned, void *stream, void **arguments, void **extra)                         \
	{                                                                                          \
		return 0;                                                                          \
	}

DEFINE_API(cu, cuLaunchKernel)
DEFINE_API(hip, hipModuleLaunchKernel)
}
