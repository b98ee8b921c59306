#include "symbols/line_programs.h"

#include <dwarf.h>
#include <gelf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cursor.h"

enum { MAX_DISCRIMINATOR = (1 << 24) - 1 };

/* libdw has unpacked it by now. */
static struct cursor line_section(Elf *elf)
{
	size_t names;
	if (elf_getshdrstrndx(elf, &names))
		return cursor_over(NULL, 0);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;
		Elf_Data *data =
			name && !strcmp(name, ".debug_line") ? elf_getdata(section, NULL) : NULL;
		if (data && data->d_buf)
			return cursor_over(data->d_buf, data->d_size);
	}
	return cursor_over(NULL, 0);
}

/* An extended opcode that libdw does not know is skipped. The file is mapped privately. */
static void hide(const uint8_t *opcode)
{
	size_t page_size = (size_t)getpagesize();
	uint8_t *byte = (uint8_t *)opcode;
	if (!mprotect(byte - (uintptr_t)byte % page_size, page_size, PROT_READ | PROT_WRITE))
		*byte = DW_LNE_hi_user;
}

static void walk(struct cursor program, uint64_t opcode_base, struct cursor operand_counts)
{
	while (cursor_left(&program)) {
		uint64_t opcode = cursor_unsigned(&program, 1);
		if (!opcode) {
			struct cursor extended =
				cursor_take(&program, cursor_leb128(&program, false));
			const uint8_t *start = extended.at;
			if (cursor_unsigned(&extended, 1) == DW_LNE_set_discriminator &&
			    cursor_leb128(&extended, false) > MAX_DISCRIMINATOR)
				hide(start);
		} else if (opcode == DW_LNS_fixed_advance_pc && opcode < opcode_base) {
			cursor_take(&program, 2);
		} else if (opcode < opcode_base) {
			for (int left = operand_counts.at[opcode - 1]; left; left--)
				cursor_leb128(&program, false);
		}
	}
}

void line_program_hide_wide_discriminators(Elf *elf, Dwarf_Die *unit)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset))
		return;
	struct cursor section = line_section(elf);
	cursor_take(&section, offset);
	uint64_t size = cursor_unsigned(&section, 4);
	size_t offset_size = size == UINT32_MAX ? 8 : 4;
	struct cursor table =
		cursor_take(&section, offset_size == 8 ? cursor_unsigned(&section, 8) : size);
	uint64_t version = cursor_unsigned(&table, 2);
	cursor_take(&table, version >= 5 ? 2 : 0);
	struct cursor header = cursor_take(&table, cursor_unsigned(&table, offset_size));
	cursor_take(&header, version >= 4 ? 5 : 4);
	uint64_t opcode_base = cursor_unsigned(&header, 1);
	struct cursor operand_counts = cursor_take(&header, opcode_base - 1);
	if (!header.failed)
		walk(table, opcode_base, operand_counts);
}
