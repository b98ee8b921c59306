/* Finds a module's separate debug information, in the root of the target that mapped it. */
#pragma once

#include "process/module.h"

/* Either may be -1. */
struct debug_files {
	int debug_fd;
	int shared_fd; /* What dwz has moved out of several files' DWARF. */
};

struct debug_files debug_files_find(const struct module *module);
void debug_files_close(struct debug_files *files);

bool file_has_dwarf(int fd);
