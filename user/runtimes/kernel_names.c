#include "runtimes/kernel_names.h"

#include "base/text.h"
#include "symbols/demangle.h"

enum {
	/* Past this, a process starts afresh, so that a leak there is no leak here. */
	MAX_HANDLES = 1 << 20,
	CL_KERNEL_FUNCTION_NAME = 0x1190,
};

struct name_services *name_services_create(struct symbolizer *symbolizer,
					   const struct programs *programs)
{
	(void)programs;
	struct name_services *services = NEW(struct name_services);
	services->symbolizer = symbolizer;
	return services;
}

void name_services_advance(struct name_services *services, uint64_t now_ns, bool is_last)
{
	(void)services, (void)now_ns, (void)is_last;
}

void name_services_destroy(struct name_services *services)
{
	free(services);
}

void kernel_names_add_record(struct kernel_names *names, const struct address_space *space,
			     const struct record_header *record, size_t size)
{
	(void)names, (void)space, (void)record, (void)size;
}

void kernel_names_deinit(struct kernel_names *names)
{
	hashmap_for_each(entry, &names->by_handle)
		kernel_release(entry->value);
	hashmap_for_each(entry, &names->lookups)
		lookup_release(entry->value);
	hashmap_deinit(&names->by_handle);
	hashmap_deinit(&names->lookups);
	hashmap_deinit(&names->not_stubs);
}

void kernel_names_distrust(struct kernel_names *names)
{
	kernel_names_deinit(names);
}

void kernel_names_copy(struct kernel_names *names, const struct kernel_names *original)
{
	hashmap_for_each(entry, &original->by_handle)
		hashmap_put(&names->by_handle, entry->key, kernel_retain(entry->value));
	hashmap_for_each(entry, &original->lookups)
		hashmap_put(&names->lookups, entry->key, lookup_retain(entry->value));
}

/* Takes over the reference. NULL forgets the handle. */
static void set_name(struct kernel_names *names, uint64_t handle, struct kernel *kernel)
{
	if (names->by_handle.count + names->lookups.count >= MAX_HANDLES)
		kernel_names_deinit(names);
	lookup_release(hashmap_remove(&names->lookups, handle));
	kernel_release(kernel ? hashmap_put(&names->by_handle, handle, kernel)
			      : hashmap_remove(&names->by_handle, handle));
}

static void set_found(struct kernel_names *names, uint64_t handle, struct found_kernel found)
{
	lookup_retain(found.stub);
	set_name(names, handle, kernel_retain(found.kernel));
	if (found.stub)
		hashmap_put(&names->lookups, handle, found.stub);
}

struct kernel *kernel_of_symbol(const char *symbol)
{
	AUTO_FREE char *full_name = demangle(symbol);
	AUTO_FREE char *short_name = demangle_short(symbol);
	return kernel_create(text_valid_utf8(full_name), text_valid_utf8(short_name),
			     NAME_FROM_CREATION);
}

/* clang puts a prefix before the kernel's own name. */
static char *without_stub_prefix(const char *name)
{
	static const char prefix[] = "__device_stub__";
	const char *found = strstr(name, prefix);
	return found ? must_format("%.*s%s", (int)(found - name), name, found + strlen(prefix))
		     : must_strdup(name);
}

struct kernel *kernel_of_stub(const struct lookup *stub)
{
	const struct source_place *places = lookup_count(stub) == 2 ? stub->places.items : NULL;
	if (!places || !places[0].function || !places[1].function)
		return NULL;
	return kernel_create(without_stub_prefix(places[0].function),
			     without_stub_prefix(places[1].function), NAME_FROM_SYMBOL);
}

static void ask_for_stub(struct kernel_names *names, const struct address_space *space,
			 uint64_t address)
{
	const struct mapping *mapping = address_space_find(space, address);
	if (mapping) {
		struct lookup *stub = symbolizer_ask(names->services->symbolizer, LOOKUP_EXACT,
						     mapping->module, address - mapping->bias);
		set_found(names, address, (struct found_kernel){ .stub = stub });
		lookup_release(stub);
	} else if (names->not_stubs.count < MAX_HANDLES) {
		hashmap_put_number(&names->not_stubs, address, 1);
	}
}

struct found_kernel kernel_names_find(struct kernel_names *names, const struct address_space *space,
				      const struct probe *probe, const struct field_values *fields)
{
	uint64_t handle = fields_handle(fields, FIELD_KERNEL);
	struct kernel *kernel = handle ? hashmap_get(&names->by_handle, handle) : NULL;
	if (kernel || !handle)
		return (struct found_kernel){ kernel };
	if (probe->row->flags & ROW_HOST_STUB && !hashmap_get(&names->lookups, handle) &&
	    !hashmap_get_number(&names->not_stubs, handle))
		ask_for_stub(names, space, handle);

	struct lookup *stub = hashmap_get(&names->lookups, handle);
	if (lookup_is_pending(stub))
		return (struct found_kernel){ .stub = stub };
	kernel = kernel_of_stub(stub);
	if (kernel)
		set_name(names, handle, kernel);
	return (struct found_kernel){ kernel };
}

/* A probe cannot read a page that the process has not touched yet. The file has the same bytes. */
static char *read_constant_string(const struct address_space *space, uint64_t address)
{
	const struct mapping *mapping = address_space_find(space, address);
	if (!mapping || module_segment_at(mapping->module, address - mapping->bias)->writable)
		return NULL;
	char *text = must_calloc(MAX_PAYLOAD_BYTES, 1);
	module_read(mapping->module, address - mapping->bias, text, MAX_PAYLOAD_BYTES - 1);
	return text;
}

char *payload_text(const struct address_space *space, const struct field_values *fields,
		   const struct payload *payload)
{
	uint64_t address = fields_handle(fields, FIELD_NAME);
	if (!address)
		return NULL;
	AUTO_FREE char *text =
		payload->size ? must_strdup(payload->bytes) : read_constant_string(space, address);
	if (!text || !*text)
		return NULL;
	return must_format("%s%s", text, strlen(text) < MAX_PAYLOAD_BYTES - 1 ? "" : "...");
}

static struct kernel *created_kernel(const struct address_space *space,
				     const struct naming_call *call)
{
	AUTO_FREE char *name = payload_text(space, call->fields, call->payload);
	return name ? kernel_of_symbol(name) : NULL;
}

static void forget_handles(struct kernel_names *names, const struct naming_call *call)
{
	if (!fields_handle(call->fields, FIELD_HANDLES) ||
	    !fields_handle(call->fields, FIELD_COUNT))
		return;
	if (!call->payload->size || call->payload->is_cut)
		kernel_names_deinit(names);
	for (size_t at = 0; at + sizeof(uint64_t) <= call->payload->size; at += sizeof(uint64_t)) {
		uint64_t handle;
		memcpy(&handle, call->payload->bytes + at, sizeof(handle));
		set_name(names, handle, NULL);
	}
}

void kernel_names_learn(struct kernel_names *names, const struct address_space *space,
			const struct naming_call *call)
{
	const struct call_args *outcome = call->outcome;
	uint64_t handle = fields_handle(call->fields, FIELD_KERNEL);
	enum naming naming = call->probe->row->naming;
	if (naming == NAMING_REGISTER) {
		set_name(names, handle, created_kernel(space, call));
		return;
	}
	if (!outcome || !args_have(outcome, NUMBER_RESULT) || outcome->numbers[NUMBER_RESULT])
		return;

	bool made_object = args_have(outcome, NUMBER_ADDRESS);
	if (naming == NAMING_CREATE && made_object)
		set_name(names, outcome->numbers[NUMBER_ADDRESS], created_kernel(space, call));
	else if (naming == NAMING_ALIAS && made_object)
		set_found(names, outcome->numbers[NUMBER_ADDRESS],
			  kernel_names_find(names, space, call->probe, call->fields));
	else if (naming == NAMING_FORGET)
		forget_handles(names, call);
	else if (naming == NAMING_QUERY && call->payload->size &&
		 fields_handle(call->fields, FIELD_QUERY) == CL_KERNEL_FUNCTION_NAME)
		set_name(names, handle, created_kernel(space, call));
}

static void forget_where(struct kernel_names *names,
			 bool (*is_stale)(const void *context, uint64_t handle),
			 const void *context)
{
	VECTOR(uint64_t) stale = { 0 };
	const struct hashmap *maps[] = { &names->by_handle, &names->lookups };
	for (size_t i = 0; i < ARRAY_SIZE(maps); i++) {
		hashmap_for_each(entry, maps[i]) {
			if (is_stale(context, entry->key))
				vector_push(&stale, entry->key);
		}
	}
	vector_for_each(handle, &stale)
		set_name(names, *handle, NULL);
	vector_deinit(&stale);
}

static bool is_object(const void *space, uint64_t handle)
{
	const struct mapping *mapping = address_space_find(space, handle);
	return !mapping || module_segment_at(mapping->module, handle - mapping->bias)->writable;
}

void kernel_names_forget_objects(struct kernel_names *names, const struct address_space *space)
{
	forget_where(names, is_object, space);
}

static bool is_covered(const void *mapping, uint64_t handle)
{
	return mapping_covers(mapping, handle);
}

void kernel_names_note_mapping(struct kernel_names *names, const struct mapping *mapping)
{
	if (!mapping->module)
		return;
	forget_where(names, is_covered, mapping);
	hashmap_deinit(&names->not_stubs);
}
