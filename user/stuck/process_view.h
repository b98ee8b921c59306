/* One running process's files and memory. Everything here may block for good. */
#pragma once

#include "process/address_space.h"
#include "process/remote_memory.h"
#include "stuck/gpu_files.h"

struct process_view {
	struct gpu_files *files;
	int tid; /* Any live one. */
	struct address_space space;
	struct remote_memory memory;
};

/* Opens the files of its code. Close the view whatever the result. */
struct error *process_view_open(struct process_view *view, struct gpu_files *files, int tid);
/* Until this is called, nothing can be read. It fails if this process may not read that one. */
struct error *process_view_open_memory(struct process_view *view);
void process_view_close(struct process_view *view);

bool process_view_has_runtime(const struct process_view *view);

/* What cannot be read comes as zeros, and makes the result false. */
bool process_view_read(struct process_view *view, uint64_t address, void *bytes, size_t size);
uint64_t process_view_word(struct process_view *view, uint64_t address);
