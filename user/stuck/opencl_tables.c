#include "stuck/opencl_tables.h"

enum {
	/* Every table has those of OpenCL 1.0, and later ones may be followed by other data. */
	OLDEST_ENTRIES = 66,
	/* From cl_khr_icd 2.0, these hold a tag in place of a function. */
	TAGGED_ENTRIES = 2,
	GET_PLATFORM_INFO = 1,
	FINISH = 47,
	MAX_LOADER_BYTES = 64 << 10,
	OBJECT_WORDS = 24,
	MAX_OBJECTS = 2048,
	/* The loader's variable, a list of a few vendors, and a platform. */
	MAX_DEPTH = 6,
};

/* By their places in cl_icd_dispatch. */
static const char *const entries[] = {
	[2] = "clGetDeviceIDs",
	[4] = "clCreateContext",
	[7] = "clReleaseContext",
	[9] = "clCreateCommandQueue",
	[11] = "clReleaseCommandQueue",
	[14] = "clCreateBuffer",
	[15] = "clCreateImage2D",
	[16] = "clCreateImage3D",
	[17] = "clRetainMemObject",
	[18] = "clReleaseMemObject",
	[30] = "clBuildProgram",
	[34] = "clCreateKernel",
	[35] = "clCreateKernelsInProgram",
	[37] = "clReleaseKernel",
	[39] = "clGetKernelInfo",
	[41] = "clWaitForEvents",
	[46] = "clFlush",
	[47] = "clFinish",
	[48] = "clEnqueueReadBuffer",
	[49] = "clEnqueueWriteBuffer",
	[50] = "clEnqueueCopyBuffer",
	[51] = "clEnqueueReadImage",
	[52] = "clEnqueueWriteImage",
	[53] = "clEnqueueCopyImage",
	[54] = "clEnqueueCopyImageToBuffer",
	[55] = "clEnqueueCopyBufferToImage",
	[56] = "clEnqueueMapBuffer",
	[57] = "clEnqueueMapImage",
	[58] = "clEnqueueUnmapMemObject",
	[59] = "clEnqueueNDRangeKernel",
	[60] = "clEnqueueTask",
	[61] = "clEnqueueNativeKernel",
	[86] = "clEnqueueReadBufferRect",
	[87] = "clEnqueueWriteBufferRect",
	[88] = "clEnqueueCopyBufferRect",
	[96] = "clCreateImage",
	[98] = "clCompileProgram",
	[99] = "clLinkProgram",
	[102] = "clEnqueueFillBuffer",
	[103] = "clEnqueueFillImage",
	[104] = "clEnqueueMigrateMemObjects",
	[124] = "clCreatePipe",
	[126] = "clSVMAlloc",
	[127] = "clSVMFree",
	[128] = "clEnqueueSVMFree",
	[129] = "clEnqueueSVMMemcpy",
	[130] = "clEnqueueSVMMemFill",
	[131] = "clEnqueueSVMMap",
	[132] = "clEnqueueSVMUnmap",
	[137] = "clCloneKernel",
	[139] = "clEnqueueSVMMigrateMem",
	[146] = "clCreateBufferWithProperties",
	[147] = "clCreateImageWithProperties",
};

struct object {
	uint64_t address;
	int depth;
};

struct search {
	struct process_view *view;
	struct hashmap *names, seen;
	VECTOR(struct object) objects;
};

void opencl_tables_deinit(struct opencl_tables *tables)
{
	hashmap_deinit(&tables->names);
}

static struct module *module_of_code(const struct process_view *view, uint64_t address)
{
	const struct mapping *mapping = address_space_find_code(&view->space, address);
	return mapping ? mapping->module : NULL;
}

static bool is_table(const struct process_view *view, const uint64_t *words)
{
	struct module *driver = module_of_code(view, words[FINISH]);
	if (!driver || module_of_code(view, words[GET_PLATFORM_INFO]) != driver)
		return false;
	int strays = 0;
	for (int i = 0; i < OLDEST_ENTRIES; i++)
		strays += words[i] && !module_of_code(view, words[i]);
	return strays <= TAGGED_ENTRIES && gpu_files_read(view->files, driver)->is_opencl_driver;
}

/* A platform starts with the address of its table. */
static void try_table(struct search *search, uint64_t address)
{
	uint64_t words[ARRAY_SIZE(entries)];
	process_view_read(search->view, address, words, sizeof(words));
	if (!is_table(search->view, words))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		const char *earlier = hashmap_get(search->names, words[i]);
		/* One function may stand in for several that the driver lacks. */
		if (entries[i] && words[i])
			hashmap_put(search->names, words[i],
				    earlier && earlier != entries[i] ? "" : (char *)entries[i]);
	}
}

static void follow(struct search *search, const uint64_t *words, size_t count, int depth)
{
	for (size_t i = 0; i < count && search->objects.count < MAX_OBJECTS; i++) {
		const struct remote_range *range =
			remote_memory_find(&search->view->memory, words[i]);
		if (!range || range->is_executable || words[i] % 8 ||
		    hashmap_get_number(&search->seen, words[i]))
			continue;
		hashmap_put_number(&search->seen, words[i], 1);
		vector_push(&search->objects, (struct object){ words[i], depth });
	}
}

static void follow_variables(struct search *search, const struct mapping *loader)
{
	vector_for_each(segment, &loader->module->segments) {
		size_t count =
			segment->writable ? MIN(segment->memory_size, MAX_LOADER_BYTES) / 8 : 0;
		AUTO_FREE uint64_t *words = must_calloc(count + 1, 8);
		process_view_read(search->view, (loader->bias + segment->elf_address) & ~7ULL,
				  words, count * 8);
		follow(search, words, count, 1);
	}
}

/* Each loader keeps its platforms in structures of its own, so its pointers are followed. */
static void search_tables(struct opencl_tables *tables, struct process_view *view)
{
	struct search search = { view, &tables->names };
	vector_for_each(mapping, &view->space.mappings) {
		if (strcasestr(module_file_name(mapping->module), "opencl") &&
		    gpu_files_read(view->files, mapping->module)->is_opencl_loader)
			follow_variables(&search, mapping);
	}
	for (size_t i = 0; i < search.objects.count; i++) {
		struct object object = search.objects.items[i];
		uint64_t words[OBJECT_WORDS];
		process_view_read(view, object.address, words, sizeof(words));
		if (object.depth > 1 && address_space_find(&view->space, words[0]))
			try_table(&search, words[0]);
		if (object.depth < MAX_DEPTH && !address_space_find(&view->space, object.address))
			follow(&search, words, OBJECT_WORDS, object.depth + 1);
	}
	hashmap_deinit(&search.seen);
	vector_deinit(&search.objects);
}

const char *opencl_tables_name(struct opencl_tables *tables, struct process_view *view,
			       uint64_t address)
{
	if (!tables->is_searched)
		search_tables(tables, view);
	tables->is_searched = true;
	const char *name = hashmap_get(&tables->names, address);
	return name && *name ? name : NULL;
}
