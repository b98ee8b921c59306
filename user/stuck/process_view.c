#include "stuck/process_view.h"

#include <errno.h>
#include <unistd.h>

static void add_range(void *context, const struct mapped_range *range)
{
	struct process_view *view = context;
	if (!range->executable)
		return;
	/* The code of a file that cannot be opened is treated as generated. */
	struct module *module;
	error_destroy(module_cache_open(&view->files->modules, view->tid, range, &module));
	struct mapping mapping = { range->start, range->end, range->file_offset };
	uint64_t size = range->end - range->start;
	const struct segment *code =
		module ? module_code_in(module, range->file_offset, size) : NULL;
	if (code) {
		mapping.module = gpu_files_note(view->files, module)->module;
		mapping.bias =
			range->start - range->file_offset - (code->elf_address - code->file_offset);
	}
	address_space_add(&view->space, &mapping);
	module_release(module);
}

struct error *process_view_open(struct process_view *view, struct gpu_files *files, int tid)
{
	*view = (struct process_view){ files, tid, .memory.pagemap_fd = -1 };
	return procfs_visit_mappings(tid, add_range, view);
}

/* A segment need not start or end with its pages. */
static bool is_of_module(const struct process_view *view, const struct remote_range *range)
{
	return address_space_find(&view->space, range->start) ||
	       address_space_find(&view->space, range->end - 1);
}

struct error *process_view_open_memory(struct process_view *view)
{
	remote_memory_open(&view->memory, view->tid);
	if (view->memory.pagemap_fd < 0)
		return error_errno(errno, "its memory cannot be read");
	/* These are known to be plain files, also without the right to look into map_files. */
	vector_for_each(range, &view->memory.ranges) {
		if (range->backing == BACKING_UNASKED && is_of_module(view, range))
			range->backing = BACKING_FILE;
	}
	return NULL;
}

void process_view_close(struct process_view *view)
{
	address_space_deinit(&view->space);
	remote_memory_close(&view->memory);
}

static int compare_sizes(const void *left, const void *right)
{
	return COMPARE((*(struct module *const *)left)->size,
		       (*(struct module *const *)right)->size);
}

/* The small files first, so that a framework's huge ones need not be read. */
bool process_view_has_runtime(const struct process_view *view)
{
	VECTOR(struct module *) modules = { 0 };
	bool is_found = false;
	vector_for_each(mapping, &view->space.mappings) {
		is_found |= gpu_files_note(view->files, mapping->module)->is_runtime;
		vector_push(&modules, mapping->module);
	}
	vector_sort(&modules, compare_sizes);
	vector_for_each(module, &modules)
		is_found = is_found || gpu_files_read(view->files, *module)->is_runtime;
	vector_deinit(&modules);
	return is_found;
}

bool process_view_read(struct process_view *view, uint64_t address, void *bytes, size_t size)
{
	size_t page_bytes = (size_t)getpagesize();
	bool is_whole = true;
	for (size_t done = 0, part; done < size; done += part) {
		part = MIN(size - done, page_bytes - (address + done) % page_bytes);
		if (remote_memory_read(&view->memory, address + done, (char *)bytes + done, part) ==
		    REMOTE_READ)
			continue;
		memset((char *)bytes + done, 0, part);
		is_whole = false;
	}
	return is_whole;
}

uint64_t process_view_word(struct process_view *view, uint64_t address)
{
	uint64_t word = 0;
	process_view_read(view, address, &word, sizeof(word));
	return word;
}
