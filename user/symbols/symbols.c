#include "symbols/symbols.h"

#include <unistd.h>

#include "unwind/eh_frame.h"

enum { FIRST_READ_BYTES = 256, MAX_NAME_BYTES = 16 << 10, MAX_ALIASES = 16 };

struct symbol {
	uint64_t elf_address;
	uint64_t name_file_offset;
	uint32_t size;
	bool is_function, is_global;
};

struct symbol_index {
	VECTOR(struct symbol) symbols; /* By address; at one address, the best name last. */
};

static void destroy_index(void *data)
{
	struct symbol_index *index = data;
	vector_deinit(&index->symbols);
	free(index);
}

static void add_symbol(void *context, const struct elf_symbol *symbol)
{
	struct symbol_index *index = context;
	vector_push(&index->symbols, (struct symbol){ symbol->elf_address, symbol->name_file_offset,
						      (uint32_t)MIN(symbol->size, UINT32_MAX),
						      symbol->is_function, symbol->is_global });
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	if (a->elf_address != b->elf_address)
		return COMPARE(a->elf_address, b->elf_address);
	if (a->size != b->size)
		return COMPARE(a->size, b->size);
	return a->is_global != b->is_global ? COMPARE(a->is_global, b->is_global)
					    : COMPARE(b->name_file_offset, a->name_file_offset);
}

static void *create_index(struct module *module)
{
	struct symbol_index *index = NEW(struct symbol_index);
	/* The search for runtimes has read the same tables, and reported what was wrong. */
	error_destroy(module_visit_symbols(module, false, add_symbol, index));
	vector_sort(&index->symbols, compare_symbols);
	return index;
}

static const struct symbol_index *index_of(struct module *module)
{
	return module_derive(module, MODULE_SYMBOLS, create_index, destroy_index);
}

static size_t count_up_to(const struct symbol_index *index, uint64_t address)
{
	return vector_count_up_to(&index->symbols, elf_address, address);
}

static char *read_name(const struct module *module, const struct symbol *symbol)
{
	for (size_t size = FIRST_READ_BYTES; size <= MAX_NAME_BYTES; size *= 8) {
		AUTO_FREE char *name = must_calloc(size, 1);
		ssize_t got = pread(module->fd, name, size, (off_t)symbol->name_file_offset);
		/* In .symtab, a version may follow the name. */
		if (got > 0 && memchr(name, '\0', (size_t)got))
			return *name ? must_format("%.*s", (int)strcspn(name, "@"), name) : NULL;
	}
	return NULL;
}

/* Code in assembly often has a symbol without a size, but an unwind entry that gives it. */
static bool covers(struct module *module, const struct symbol *symbol, uint64_t elf_address)
{
	if (symbol->size)
		return elf_address - symbol->elf_address < symbol->size;
	struct eh_frame_entry entry;
	bool is_covered = eh_frame_find(module, elf_address, &entry) == EH_FRAME_FOUND &&
			  entry.start == symbol->elf_address;
	eh_frame_entry_deinit(&entry);
	return is_covered;
}

static const struct symbol *find_function(struct module *module, uint64_t elf_address)
{
	const struct symbol_index *index = index_of(module);
	size_t count = count_up_to(index, elf_address);
	/* A label of no size may lie between the address and the start of its function. */
	for (size_t tried = 0; tried < MIN(count, MAX_ALIASES); tried++) {
		const struct symbol *symbol = &index->symbols.items[count - 1 - tried];
		if (symbol->is_function && covers(module, symbol, elf_address))
			return symbol;
	}
	return NULL;
}

char *symbols_function_at(struct module *module, uint64_t elf_address)
{
	const struct symbol *symbol = find_function(module, elf_address);
	return symbol ? read_name(module, symbol) : NULL;
}

uint64_t symbols_function_start(struct module *module, uint64_t elf_address)
{
	const struct symbol *symbol = find_function(module, elf_address);
	return symbol ? symbol->elf_address : 0;
}

bool symbols_start_at(struct module *module, uint64_t elf_address)
{
	const struct symbol_index *index = index_of(module);
	size_t count = count_up_to(index, elf_address);
	return count && index->symbols.items[count - 1].elf_address == elf_address;
}

char *symbols_name_at(struct module *module, uint64_t elf_address)
{
	const struct symbol_index *index = index_of(module);
	size_t count = count_up_to(index, elf_address);
	char *name = NULL;
	for (size_t tried = 0; tried < count; tried++) {
		const struct symbol *symbol = &index->symbols.items[count - 1 - tried];
		if (symbol->elf_address != elf_address)
			break;
		char *other = read_name(module, symbol);
		bool agrees = other && tried < MAX_ALIASES && (!name || !strcmp(name, other));
		free(name);
		name = other;
		if (!agrees) {
			free(name);
			return NULL;
		}
	}
	return name;
}
