/* The parts of unwind/row.h that depend on the CPU. */
#include "unwind/row.h"

#include <dwarf.h>

enum { LOADER_ENTRY_BYTES = 96 };

/* After an endbr64, if there is one. */
static bool code_starts_with(const struct module *module, uint64_t elf_address, const char *start)
{
	char code[16] = { 0 };
	module_read(module, elf_address, code, sizeof(code));
	return !memcmp(code + (memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4), start, strlen(start));
}

bool unwind_row_of_landing(const struct module *module, uint64_t elf_address,
			   struct unwind_row *row_out)
{
	*row_out = unwind_root_row;
	/* glibc's __start_context: mov %rbx, %rsp; mov (%rsp), %rdi */
	return code_starts_with(module, elf_address, "\x48\x89\xdc\x48\x8b\x3c\x24");
}

void unwind_row_of_known_code(const struct module *module, uint64_t elf_address,
			      struct unwind_row *row)
{
	/* The dynamic loader's first lines run the libraries' constructors: mov %rsp, %rdi */
	if (elf_address - module->entry_point < LOADER_ENTRY_BYTES &&
	    code_starts_with(module, module->entry_point, "\x48\x89\xe7"))
		*row = unwind_root_row;
}

bool unwind_row_place_return_address(struct unwind_row *row, uint64_t return_column)
{
	return return_column == REGISTER_PC &&
	       row->registers[REGISTER_PC].kind != LOCATION_UNCHANGED;
}

/* What GCC writes for a function that realigns its stack and keeps the old pointer in its frame. */
static bool is_realigned(const struct unwind_row *row, int64_t *offset_out)
{
	const struct location *bp = &row->registers[REGISTER_BP];
	if (row->cfa.kind != LOCATION_IS_EXPRESSION || bp->kind != LOCATION_AT_EXPRESSION ||
	    bp->expression_size != 2 || bp->expression[0] != DW_OP_breg6 || bp->expression[1])
		return false;
	struct cursor cfa = cursor_over(row->cfa.expression, row->cfa.expression_size);
	bool is_from_bp = cursor_unsigned(&cfa, 1) == DW_OP_breg6;
	*offset_out = (int64_t)cursor_leb128(&cfa, true);
	return is_from_bp && cursor_unsigned(&cfa, 1) == DW_OP_deref && !cursor_left(&cfa);
}

union frame_rule unwind_row_to_rule(const struct unwind_row *row)
{
	const union frame_rule needs_copy = { .kind = RULE_NEEDS_COPY };
	const struct location *pc = &row->registers[REGISTER_PC],
			      *bp = &row->registers[REGISTER_BP];
	if (pc->kind == LOCATION_UNDEFINED)
		return (union frame_rule){ .kind = RULE_ROOT };
	if (row->is_signal_frame || pc->kind != LOCATION_AT_CFA || pc->offset != -8 ||
	    row->registers[REGISTER_SP].kind != LOCATION_UNCHANGED)
		return needs_copy;

	int64_t offset = row->cfa.offset;
	if (is_realigned(row, &offset) && offset == (int32_t)offset)
		return (union frame_rule){ .cfa_offset = (int32_t)offset, .kind = RULE_REALIGNED };

	bool is_from_sp = row->cfa.register_number == REGISTER_SP;
	bool is_bp_saved = bp->kind == LOCATION_AT_CFA && bp->offset < 0 && bp->offset >= INT16_MIN;
	if (row->cfa.kind != LOCATION_REGISTER || offset != (int32_t)offset || offset % 8 ||
	    (is_from_sp ? offset <= 0 : row->cfa.register_number != REGISTER_BP) ||
	    (is_bp_saved ? bp->offset % 8 != 0 : bp->kind != LOCATION_UNCHANGED))
		return needs_copy;
	return (union frame_rule){
		.cfa_offset = (int32_t)offset,
		.bp_offset = (int16_t)(is_bp_saved ? bp->offset : 0),
		.kind = row->is_guessed ? RULE_GUESSED
			: is_from_sp	? RULE_FROM_SP
					: RULE_FROM_BP,
	};
}
