#include "unwind/row.h"

#include <dwarf.h>

enum { MAX_REMEMBERED_ROWS = 8, PRIMARY_MASK = 0xc0, LOADER_ENTRY_BYTES = 96 };

/* Runs a call frame program up to an address. */
struct machine {
	const struct eh_frame_entry *entry;
	struct cursor program;
	uint64_t address;
	struct unwind_row row, initial;
	struct unwind_row remembered[MAX_REMEMBERED_ROWS];
	size_t remembered_count;
};

static uint64_t operand(struct machine *machine)
{
	return cursor_leb128(&machine->program, false);
}

static int64_t factored_operand(struct machine *machine, bool is_signed)
{
	return (int64_t)(cursor_leb128(&machine->program, is_signed) *
			 (uint64_t)machine->entry->data_factor);
}

static struct location register_operand(struct machine *machine)
{
	uint64_t number = operand(machine);
	if (number >= REGISTER_COUNT)
		return (struct location){ LOCATION_UNDEFINED };
	return (struct location){ LOCATION_REGISTER, number };
}

static struct location expression_operand(struct machine *machine, enum location_kind kind)
{
	struct cursor bytes = cursor_take(&machine->program, operand(machine));
	/* An empty one fails when it is used. */
	size_t size = cursor_left(&bytes) <= MAX_EXPRESSION_BYTES ? cursor_left(&bytes) : 0;
	struct location location = { kind, .expression_size = size };
	if (size)
		memcpy(location.expression, bytes.at, size);
	return location;
}

static void set_register(struct machine *machine, uint64_t number, struct location location)
{
	if (number < REGISTER_COUNT)
		machine->row.registers[number] = location;
}

static struct location register_location(struct machine *machine, uint8_t opcode, uint64_t number)
{
	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		return (struct location){ LOCATION_AT_CFA,
					  .offset = factored_operand(
						  machine, opcode == DW_CFA_offset_extended_sf) };
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		return (struct location){ LOCATION_IS_CFA,
					  .offset = factored_operand(
						  machine, opcode == DW_CFA_val_offset_sf) };
	case DW_CFA_restore_extended:
		return machine->initial.registers[number < REGISTER_COUNT ? number : 0];
	case DW_CFA_undefined:
		return (struct location){ LOCATION_UNDEFINED };
	case DW_CFA_register:
		return register_operand(machine);
	case DW_CFA_expression:
		return expression_operand(machine, LOCATION_AT_EXPRESSION);
	case DW_CFA_val_expression:
		return expression_operand(machine, LOCATION_IS_EXPRESSION);
	case DW_CFA_same_value:
		break;
	default:
		cursor_fail(&machine->program);
	}
	return (struct location){ LOCATION_UNCHANGED };
}

/* Returns false if the instruction is of another kind. */
static bool define_cfa(struct machine *machine, uint8_t opcode)
{
	struct location *cfa = &machine->row.cfa;
	bool is_factored = opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf;
	bool sets_both = opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf;
	bool sets_register = sets_both || opcode == DW_CFA_def_cfa_register;
	bool sets_offset = sets_both || is_factored || opcode == DW_CFA_def_cfa_offset;
	if (sets_register != sets_offset && cfa->kind != LOCATION_REGISTER)
		cursor_fail(&machine->program);
	if (sets_register) {
		int64_t offset = cfa->offset;
		*cfa = register_operand(machine);
		cfa->offset = offset;
	}
	if (sets_offset)
		cfa->offset =
			is_factored ? factored_operand(machine, true) : (int64_t)operand(machine);
	if (opcode == DW_CFA_def_cfa_expression)
		*cfa = expression_operand(machine, LOCATION_IS_EXPRESSION);
	return sets_register || sets_offset || opcode == DW_CFA_def_cfa_expression;
}

static void execute(struct machine *machine)
{
	uint8_t opcode = cursor_unsigned(&machine->program, 1);
	uint8_t primary = opcode & PRIMARY_MASK, packed = opcode & ~PRIMARY_MASK;
	if (primary == DW_CFA_advance_loc) {
		machine->address += packed * machine->entry->code_factor;
	} else if (primary) {
		opcode =
			primary == DW_CFA_offset ? DW_CFA_offset_extended : DW_CFA_restore_extended;
		set_register(machine, packed, register_location(machine, opcode, packed));
	} else if (opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4) {
		size_t size = 1U << (opcode - DW_CFA_advance_loc1);
		machine->address +=
			cursor_unsigned(&machine->program, size) * machine->entry->code_factor;
	} else if (opcode == DW_CFA_remember_state &&
		   machine->remembered_count < MAX_REMEMBERED_ROWS) {
		machine->remembered[machine->remembered_count++] = machine->row;
	} else if (opcode == DW_CFA_restore_state && machine->remembered_count) {
		machine->row = machine->remembered[--machine->remembered_count];
	} else if (opcode == DW_CFA_GNU_args_size) {
		operand(machine);
	} else if (opcode != DW_CFA_nop && !define_cfa(machine, opcode)) {
		uint64_t number = operand(machine);
		set_register(machine, number, register_location(machine, opcode, number));
	}
}

static bool run_until(struct machine *machine, struct cursor program, uint64_t elf_address)
{
	machine->program = program;
	while (cursor_left(&machine->program) && machine->address <= elf_address)
		execute(machine);
	return !machine->program.failed;
}

static bool compute_row(const struct eh_frame_entry *entry, uint64_t elf_address,
			struct unwind_row *row_out)
{
	struct machine machine = { entry, .address = entry->start };
	bool is_valid = run_until(&machine, entry->common_program, elf_address);
	machine.initial = machine.row;
	is_valid = is_valid && run_until(&machine, entry->program, elf_address);
	*row_out = machine.row;
	row_out->is_signal_frame = entry->is_signal_frame;
	return is_valid && entry->return_column == REGISTER_PC &&
	       row_out->cfa.kind != LOCATION_UNCHANGED &&
	       row_out->registers[REGISTER_PC].kind != LOCATION_UNCHANGED;
}

static const struct unwind_row root_row = {
	.cfa = { LOCATION_REGISTER, REGISTER_SP, .offset = 8 },
	.registers[REGISTER_PC] = { LOCATION_UNDEFINED },
};

/* After an endbr64, if there is one. */
static bool code_starts_with(const struct module *module, uint64_t elf_address, const char *start)
{
	char code[16] = { 0 };
	module_read(module, elf_address, code, sizeof(code));
	return !memcmp(code + (memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4), start, strlen(start));
}

/* The dynamic loader's first lines run the libraries' constructors, and have no unwind data. */
static bool is_loader_entry(const struct module *module, uint64_t elf_address)
{
	/* mov %rsp, %rdi */
	return elf_address - module->entry_point < LOADER_ENTRY_BYTES &&
	       code_starts_with(module, module->entry_point, "\x48\x89\xe7");
}

bool unwind_row_of_fiber_root(const struct module *module, uint64_t elf_address,
			      struct unwind_row *row_out)
{
	*row_out = root_row;
	/* mov %rbx, %rsp; mov (%rsp), %rdi */
	return code_starts_with(module, elf_address, "\x48\x89\xdc\x48\x8b\x3c\x24");
}

bool unwind_row_find(struct module *module, uint64_t elf_address, struct unwind_row *row_out)
{
	*row_out = (struct unwind_row){
		.cfa = { LOCATION_REGISTER, REGISTER_BP, .offset = 16 },
		.registers = { [REGISTER_BP] = { LOCATION_AT_CFA, .offset = -16 },
			       [REGISTER_PC] = { LOCATION_AT_CFA, .offset = -8 } },
		.is_guessed = true,
	};
	if (!module)
		return true;
	struct eh_frame_entry entry;
	enum eh_frame_result result = eh_frame_find(module, elf_address, &entry);
	bool is_valid = result == EH_FRAME_FOUND ? compute_row(&entry, elf_address, row_out)
						 : result == EH_FRAME_ABSENT;
	eh_frame_entry_deinit(&entry);
	if (result == EH_FRAME_ABSENT && is_loader_entry(module, elf_address))
		*row_out = root_row;
	return is_valid;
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
