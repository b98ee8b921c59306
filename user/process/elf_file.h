/* Opens an untrusted ELF file with libelf, and reads the small things from it. */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

enum { MAX_SEGMENTS = 256 };

/* Returns NULL unless it is for this processor. It is read, and not mapped. */
Elf *elf_file_open(int fd);

/* The bytes that are not in use are 0. */
struct build_id {
	size_t size;
	uint8_t bytes[32];
};

struct build_id elf_file_build_id(int fd);
/* Of a file that is open already. Accepts NULL. */
struct build_id elf_build_id(Elf *elf);

struct section {
	uint64_t elf_address, file_offset, size;
};

/* Finds only one that has content in the file. */
bool elf_file_find_section(int fd, const char *name, struct section *section_out);
