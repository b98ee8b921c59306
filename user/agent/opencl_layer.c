/* The entry points that the OpenCL loader looks for in a library of OPENCL_LAYERS. */
#include "agent/opencl_layer.h"

#include <dlfcn.h>
#include <string.h>

EXPORTED int32_t clGetLayerInfo(uint32_t what, size_t size, void *value, size_t *size_out);
EXPORTED int32_t clInitLayer(uint32_t next_count, void *const *next, uint32_t *count_out,
			     void *const **table_out);

void *opencl_next[OPENCL_PLACES];

int32_t opencl_answer(const void *answer, size_t answer_size, size_t size, void *value,
		      size_t *size_out)
{
	if (value && size < answer_size)
		return OCL_INVALID_VALUE;
	if (value)
		memcpy(value, answer, answer_size);
	if (size_out)
		*size_out = answer_size;
	return OCL_SUCCESS;
}

int32_t clGetLayerInfo(uint32_t what, size_t size, void *value, size_t *size_out)
{
	static const uint32_t version = OCL_LAYER_API_VERSION_100;
	static const char name[] = "gpuobs agent " GPUOBS_VERSION;
	if (what == OCL_LAYER_API_VERSION)
		return opencl_answer(&version, sizeof(version), size, value, size_out);
	return what == OCL_LAYER_NAME ? opencl_answer(name, sizeof(name), size, value, size_out)
				      : OCL_INVALID_VALUE;
}

/* Callbacks go through the loader, and may come after the program has closed it. */
static void keep_loaded(const void *code)
{
	Dl_info object;
	if (dladdr(code, &object))
		dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
	dlerror();
}

int32_t clInitLayer(uint32_t next_count, void *const *next, uint32_t *count_out,
		    void *const **table_out)
{
	/* The loader fills the places that stay empty with the next layer's. */
	static void *table[OPENCL_PLACES];
	static atomic_flag is_taken;
	if (next_count < OPENCL_PLACES || !next || !count_out || !table_out)
		return OCL_INVALID_VALUE;
	/* It has other layers below, and one set of hooks cannot tell whose call they serve. */
	if (atomic_flag_test_and_set(&is_taken)) {
		channel_open(AGENT_SECOND_LOADER);
		return OCL_INVALID_VALUE;
	}
	keep_loaded(__builtin_return_address(0));
	memcpy(opencl_next, next, sizeof(opencl_next));
	opencl_queues_install(table);
	opencl_commands_install(table);
	channel_open(AGENT_OPENCL);
	*count_out = OPENCL_PLACES;
	*table_out = table;
	return OCL_SUCCESS;
}
