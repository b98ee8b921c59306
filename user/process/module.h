/*
 * An ELF file that some target has mapped. It stays open, so it can be read after it was deleted
 * and after the process has gone.
 *
 * The file is untrusted and may shrink at any time, so it is read and never mapped. A module does
 * not change after module_create, and any thread may hold a reference.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"

struct segment {
	uint64_t elf_address, file_offset, file_size, memory_size;
	bool executable, writable;
};

/* What other parts derive from a module and keep with it. Each slot belongs to one thread. */
enum module_slot { MODULE_PROBE_PLAN, MODULE_SYMBOLS, MODULE_SLOTS };

struct module {
	atomic_uint references;
	int fd;
	uint64_t device, inode;
	char *path; /* As the first target to map it knew it. For display only. */
	VECTOR(struct segment) segments;
	bool is_dynamic;
	uint8_t build_id[32];
	size_t build_id_size;
	struct {
		void *data;
		void (*destroy)(void *data);
	} slots[MODULE_SLOTS];
};

/* Takes over `fd`. Returns NULL if the file is no ELF program or library for this processor. */
struct module *module_create(int fd, const char *path);
/* Both accept NULL. */
struct module *module_retain(struct module *module);
void module_release(struct module *module);

/* Whether the two are one file, read before and after a change to it. */
bool module_is_other_version(const struct module *module, const struct module *other);
const char *module_file_name(const struct module *module);
/* Each returns NULL if there is none. */
const struct segment *module_segment_at(const struct module *module, uint64_t elf_address);
const struct segment *module_code_in(const struct module *module, uint64_t file_offset,
				     uint64_t size);

/* Reads from one segment. Returns the number of bytes read, which may be 0. */
size_t module_read(const struct module *module, uint64_t elf_address, void *bytes, size_t size);

struct elf_symbol {
	const char *name;
	uint64_t name_file_offset;
	uint64_t elf_address, size;
	bool is_function, is_global;
};

/* Visits the functions and objects that .dynsym and .symtab define. One may come twice. */
struct error *module_visit_symbols(const struct module *module,
				   void (*visit)(void *context, const struct elf_symbol *symbol),
				   void *context);
