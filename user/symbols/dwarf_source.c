#include "symbols/dwarf_source.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/hashmap.h"
#include "symbols/demangle.h"
#include "symbols/line_programs.h"

enum { MAX_NESTING = 256, MAX_OVERLAPS = 16 };

/* Code that a compilation unit or a function covers. */
struct span {
	uint64_t start, end;
	Dwarf_Off die_offset;
};

typedef VECTOR(struct span) span_vector;

/*
 * libdw's own searches will not do: one needs .debug_aranges, which clang leaves out, and the other
 * reads a unit anew for each address.
 */
struct dwarf_source {
	Elf *elf, *shared_elf;
	Dwarf *dwarf, *shared;
	span_vector units;
	struct hashmap functions; /* A span_vector for each unit that was asked about. */
};

static void add_spans(span_vector *spans, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		/* The linker leaves code that it has dropped at address 0 or 1. */
		if (start > 1 && start < end)
			vector_push(spans, (struct span){ start, end, dwarf_dieoffset(die) });
	}
}

/* Of units that claim the same inline function, the linker has kept the first one's code. */
static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start)
				    : COMPARE(b->die_offset, a->die_offset);
}

static bool find_span(const struct dwarf_source *source, const span_vector *spans, uint64_t address,
		      Dwarf_Die *die_out)
{
	size_t count = vector_count_up_to(spans, start, address);
	for (size_t tried = 0; tried < MIN(count, MAX_OVERLAPS); tried++) {
		const struct span *span = &spans->items[count - 1 - tried];
		if (address < span->end)
			return dwarf_offdie(source->dwarf, span->die_offset, die_out);
	}
	return false;
}

/* Mapped, because DWARF runs to gigabytes, of which little is needed. */
static Dwarf *open_dwarf(int fd, Elf **elf_out)
{
	*elf_out = fd >= 0 ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
	return *elf_out ? dwarf_begin_elf(*elf_out, DWARF_C_READ, NULL) : NULL;
}

struct dwarf_source *dwarf_source_create(int fd, int shared_fd)
{
	struct dwarf_source *source = NEW(struct dwarf_source);
	elf_version(EV_CURRENT);
	source->dwarf = open_dwarf(fd, &source->elf);
	if (!source->dwarf) {
		dwarf_source_destroy(source);
		return NULL;
	}
	source->shared = open_dwarf(shared_fd, &source->shared_elf);
	if (source->shared)
		dwarf_setalt(source->dwarf, source->shared);

	Dwarf_Die die;
	for (Dwarf_CU *unit = NULL;
	     !dwarf_get_units(source->dwarf, unit, &unit, NULL, NULL, &die, NULL);)
		add_spans(&source->units, &die);
	vector_sort(&source->units, compare_spans);
	return source;
}

void dwarf_source_destroy(struct dwarf_source *source)
{
	if (!source)
		return;
	hashmap_for_each(entry, &source->functions)
		vector_deinit((span_vector *)entry->value);
	hashmap_free_all(&source->functions);
	vector_deinit(&source->units);
	dwarf_end(source->dwarf);
	dwarf_end(source->shared);
	elf_end(source->elf);
	elf_end(source->shared_elf);
	free(source);
}

/* A function may be defined inside a namespace, a class or another function. */
static void collect_functions(Dwarf_Die *unit, span_vector *spans)
{
	Dwarf_Die path[MAX_NESTING];
	for (size_t depth = !dwarf_child(unit, &path[0]); depth;) {
		Dwarf_Die *die = &path[depth - 1];
		if (dwarf_tag(die) == DW_TAG_subprogram)
			add_spans(spans, die);
		if (depth < MAX_NESTING && !dwarf_child(die, &path[depth])) {
			depth++;
			continue;
		}
		while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]))
			depth--;
	}
	vector_sort(spans, compare_spans);
}

static const span_vector *functions_of(struct dwarf_source *source, Dwarf_Die *unit)
{
	span_vector *spans = hashmap_get(&source->functions, dwarf_dieoffset(unit));
	if (!spans) {
		spans = NEW(span_vector);
		collect_functions(unit, spans);
		line_program_hide_wide_discriminators(source->elf, unit);
		hashmap_put(&source->functions, dwarf_dieoffset(unit), spans);
	}
	return spans;
}

static bool enter_scope_at(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;
	for (int is_last = dwarf_child(scope, &child); !is_last;
	     is_last = dwarf_siblingof(&child, &child)) {
		if (dwarf_tag(&child) != DW_TAG_subprogram && dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

static const char *text_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_of(Dwarf_Die *die, unsigned int name, Dwarf_Word *number_out)
{
	Dwarf_Attribute attribute;
	return !dwarf_formudata(dwarf_attr(die, name, &attribute), number_out);
}

static char *function_name(Dwarf_Die *function)
{
	const char *name = text_of(function, DW_AT_linkage_name);
	if (!name)
		name = text_of(function, DW_AT_MIPS_linkage_name);
	if (!name)
		name = text_of(function, DW_AT_name);
	return name ? demangle(name) : NULL;
}

static struct source_place place_in(Dwarf_Die *unit, const char *file, int line)
{
	const char *folder = text_of(unit, DW_AT_comp_dir);
	if (!file)
		return (struct source_place){ 0 };
	if (*file == '/' || !folder || *folder != '/')
		return (struct source_place){ NULL, must_strdup(file), line };
	file += strncmp(file, "./", 2) ? 0 : 2;
	return (struct source_place){ NULL, must_format("%s/%s", folder, file), line };
}

static struct source_place place_of_address(Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line = 0;
	if (!row || dwarf_lineno(row, &line))
		return (struct source_place){ 0 };
	return place_in(unit, dwarf_linesrc(row, NULL, NULL), line);
}

static struct source_place place_of_call(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Files *files;
	Dwarf_Word file, line = 0;
	if (dwarf_getsrcfiles(unit, &files, NULL) || !number_of(inlined, DW_AT_call_file, &file))
		return (struct source_place){ 0 };
	number_of(inlined, DW_AT_call_line, &line);
	return place_in(unit, dwarf_filesrc(files, file, NULL, NULL), (int)line);
}

void dwarf_source_find(struct dwarf_source *source, uint64_t elf_address, place_vector *places)
{
	Dwarf_Die unit, scope, chain[MAX_NESTING];
	if (!find_span(source, &source->units, elf_address, &unit))
		return;
	size_t count = 0;
	bool is_inside = find_span(source, functions_of(source, &unit), elf_address, &scope);
	for (int depth = 0; is_inside && depth < MAX_NESTING; depth++) {
		if (!depth || dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			chain[count++] = scope;
		is_inside = enter_scope_at(&scope, elf_address);
	}

	/* Each inlined function says where in the next outer one it was called. */
	struct source_place place = place_of_address(&unit, elf_address);
	for (; count > 1; count--) {
		place.function = function_name(&chain[count - 1]);
		vector_push(places, place);
		place = place_of_call(&unit, &chain[count - 1]);
	}
	place.function = count ? function_name(&chain[0]) : NULL;
	vector_push(places, place);
}
