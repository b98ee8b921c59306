/* What the files that targets map have to do with GPUs. It belongs to one thread at a time. */
#pragma once

#include "process/module_cache.h"
#include "runtimes/catalog.h"

struct api_function {
	uint64_t elf_address, size;
	const struct probe *probe; /* NULL for an export that the catalog lacks. */
	char *name;
	enum api api;
};

struct gpu_file {
	struct module *module;
	bool is_used, is_read;
	bool is_runtime; /* The catalog has one of its functions. */
	bool is_opencl_driver, is_opencl_loader;
	/* A runtime or a driver, and no program that merely has a runtime linked in. */
	bool is_gpu_library;
	VECTOR(struct api_function) functions; /* By address. */
};

/* A zeroed one is empty. */
struct gpu_files {
	struct module_cache modules;
	struct hashmap by_module;
};

void gpu_files_deinit(struct gpu_files *files);
/* Closes the files that were not asked for since the last sweep. */
void gpu_files_sweep(struct gpu_files *files);

/* Without reading its symbols. */
struct gpu_file *gpu_files_note(struct gpu_files *files, struct module *module);
/* The first time, this reads its symbols, and so also finds a Python interpreter in it. */
const struct gpu_file *gpu_files_read(struct gpu_files *files, struct module *module);
/* The one that covers the address; or NULL. */
const struct api_function *gpu_file_function_at(const struct gpu_file *file, uint64_t elf_address);
