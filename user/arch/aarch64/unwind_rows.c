/* The parts of unwind/row.h that depend on the CPU. */
#include "unwind/row.h"

#include "arch/code.h"
#include "instructions.h"

enum {
	ENTRY_CODE_BYTES = 256,
	LONGEST_STUB = 8,
	/* From the start of the kernel's rt_sigframe to its x0, which x1 to x30, sp and pc follow.
	 */
	SIGNAL_REGISTERS_OFFSET = 312,
};

/* After a landing pad, if there is one. */
static uint64_t first_real_instruction(const struct module *module, uint64_t elf_address)
{
	return elf_address + (is_hint(instruction_at(module, elf_address)) ? INSTRUCTION_BYTES : 0);
}

/* The vDSO has no unwind data, and no unwinder knows its signal frames by anything but the code. */
static bool is_signal_return(const struct module *module, uint64_t elf_address)
{
	return instruction_at(module, elf_address) == MOV_X8_RT_SIGRETURN &&
	       instruction_at(module, elf_address + INSTRUCTION_BYTES) == SVC_0;
}

/* glibc's __startcontext. Any function might test x19 like this, but only after a call. */
static bool is_fiber_end(const struct module *module, uint64_t elf_address)
{
	uint64_t start = first_real_instruction(module, elf_address);
	return instruction_at(module, start) == MOV_X0_X19 &&
	       (instruction_at(module, start + INSTRUCTION_BYTES) & 0xfe00001f) == CBZ_X0 &&
	       code_cannot_follow_call(module, elf_address);
}

bool unwind_row_of_landing(const struct module *module, uint64_t elf_address,
			   struct unwind_row *row_out)
{
	*row_out = unwind_root_row;
	if (!is_signal_return(module, elf_address))
		return is_fiber_end(module, elf_address);
	row_out->is_signal_frame = true;
	row_out->cfa.offset = 0;
	for (int number = 0; number < REGISTER_COUNT; number++)
		row_out->registers[number] =
			(struct location){ LOCATION_AT_CFA,
					   .offset = SIGNAL_REGISTERS_OFFSET + number * 8 };
	return true;
}

/* adrp x16; ldr x17, [x16]; add x16, x16; or a hint. */
static bool may_be_in_stub(uint32_t instruction)
{
	return (instruction & 0x9f00001f) == 0x90000010 ||
	       (instruction & 0xffc003ff) == 0xf9400211 ||
	       (instruction & 0xffc003ff) == 0x91000210 || is_hint(instruction);
}

/* The first instruction that is no part of a stub, going in steps of that many bytes. */
static uint32_t end_of_stub(const struct module *module, uint64_t elf_address, int step)
{
	uint32_t instruction = instruction_at(module, elf_address);
	for (int i = 0; i < LONGEST_STUB && may_be_in_stub(instruction); i++)
		instruction = instruction_at(module, elf_address += step);
	return instruction;
}

/* Linkers give the PLT no unwind data. Its first stub pushes two registers, and the others none. */
static void find_row_in_plt(const struct module *module, uint64_t elf_address,
			    struct unwind_row *row)
{
	uint32_t end = end_of_stub(module, elf_address, INSTRUCTION_BYTES);
	if (end != BR_X17 && end != PUSH_X16_X30)
		return;
	bool has_pushed = end_of_stub(module, elf_address - INSTRUCTION_BYTES,
				      -INSTRUCTION_BYTES) == PUSH_X16_X30;
	*row = (struct unwind_row){
		.cfa = { LOCATION_REGISTER, REGISTER_SP, .offset = has_pushed ? 16 : 0 },
	};
	unwind_row_place_return_address(row, REGISTER_LINK);
}

/* The dynamic loader's first lines run the libraries' constructors. */
static bool is_loader_entry(const struct module *module, uint64_t start, uint64_t elf_address)
{
	return elf_address - start < ENTRY_CODE_BYTES && instruction_at(module, start) == MOV_X0_SP;
}

/*
 * The first call of _start. It has no unwind data in programs that were linked with an old glibc,
 * as conda's are. Nor have the functions after it, which run destructors.
 */
static bool is_program_entry(const struct module *module, uint64_t start, uint64_t elf_address)
{
	if (elf_address - start >= ENTRY_CODE_BYTES || instruction_at(module, start) != MOV_X29_0)
		return false;
	for (uint64_t at = start; at + INSTRUCTION_BYTES <= elf_address; at += INSTRUCTION_BYTES) {
		uint32_t instruction = instruction_at(module, at);
		if (is_direct_call(instruction) || is_jump(instruction))
			return false;
	}
	return true;
}

void unwind_row_of_known_code(const struct module *module, uint64_t elf_address,
			      struct unwind_row *row)
{
	uint64_t start = first_real_instruction(module, module->entry_point);
	if (is_loader_entry(module, start, elf_address) ||
	    is_program_entry(module, start, elf_address))
		*row = unwind_root_row;
	else if (elf_address % INSTRUCTION_BYTES == 0)
		find_row_in_plt(module, elf_address, row);
}

bool unwind_row_place_return_address(struct unwind_row *row, uint64_t return_column)
{
	if (return_column > REGISTER_LINK)
		return false;
	const struct location *column = &row->registers[return_column];
	row->registers[REGISTER_PC] =
		column->kind == LOCATION_UNCHANGED
			? (struct location){ LOCATION_REGISTER, return_column }
			: *column;
	/* The call has overwritten the caller's. */
	if (!row->is_signal_frame)
		row->registers[REGISTER_LINK] = (struct location){ LOCATION_UNDEFINED };
	return true;
}

static bool fits(int64_t bytes, unsigned int bits)
{
	return bytes % 8 == 0 && (uint64_t)bytes / 8 >> bits == 0;
}

union frame_rule unwind_row_to_rule(const struct unwind_row *row)
{
	const union frame_rule needs_copy = { .kind = RULE_NEEDS_COPY };
	const struct location *pc = &row->registers[REGISTER_PC],
			      *bp = &row->registers[REGISTER_BP];
	if (pc->kind == LOCATION_UNDEFINED)
		return (union frame_rule){ .kind = RULE_ROOT };
	bool is_from_sp = row->cfa.register_number == REGISTER_SP;
	if (row->is_signal_frame || row->registers[REGISTER_SP].kind != LOCATION_UNCHANGED ||
	    row->cfa.kind != LOCATION_REGISTER || !fits(row->cfa.offset, RULE_OFFSET_BITS) ||
	    (!is_from_sp && row->cfa.register_number != REGISTER_BP))
		return needs_copy;

	union frame_rule rule = { .kind = RULE_LEAF, .cfa_words = row->cfa.offset / 8 };
	if (pc->kind == LOCATION_REGISTER && pc->register_number == REGISTER_LINK)
		return is_from_sp && bp->kind == LOCATION_UNCHANGED ? rule : needs_copy;

	int64_t gap = (int64_t)(-8 - (uint64_t)pc->offset);
	if (pc->kind != LOCATION_AT_CFA || !fits(gap, RULE_OFFSET_BITS) || !rule.cfa_words)
		return needs_copy;
	rule.kind = row->is_guessed ? RULE_GUESSED : is_from_sp ? RULE_FROM_SP : RULE_FROM_BP;
	rule.gap_words = gap / 8;
	if (bp->kind == LOCATION_UNCHANGED)
		return rule;

	int64_t below = (int64_t)((uint64_t)pc->offset + 8 - (uint64_t)bp->offset);
	if (bp->kind != LOCATION_AT_CFA || below <= 8 || !fits(below, RULE_BP_BITS))
		return needs_copy;
	rule.bp_words = below / 8;
	return rule;
}
