/* Finds the programs and libraries that a perf script names, and refuses those that are others. */
#pragma once

#include "formats/input.h"
#include "formats/perf_script/processes.h"

/* Files and folders, apart by colons. */
#define BINARY_PATH_VARIABLE "GPUOBS_BINARY_PATH"

struct binaries {
	struct input *input; /* For warnings. */
	text_vector given_folders;
	VECTOR(struct module *) given_files;
	struct hashmap found; /* By what a mapping says of its file. */
};

void binaries_init(struct binaries *binaries, struct input *input);
void binaries_deinit(struct binaries *binaries);

/* Both lend the result, which may be NULL. */
struct module *binaries_find(struct binaries *binaries, const struct script_mapping *mapping);
/* The first file that the user has given and that has code at that address as it is linked. */
struct module *binaries_find_linked_at(const struct binaries *binaries, uint64_t address);
