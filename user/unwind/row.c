#include "unwind/row.h"

#include <dwarf.h>

enum {
	MAX_REMEMBERED_ROWS = 8,
	PRIMARY_MASK = 0xc0,
	/* arm64's, which say whether the return address is signed. BPF strips it in any case. */
	CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
	CFA_NEGATE_RA_STATE = 0x2d,
};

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

static bool changes_no_location(uint8_t opcode)
{
	return opcode == DW_CFA_nop || opcode == CFA_NEGATE_RA_STATE ||
	       opcode == CFA_NEGATE_RA_STATE_WITH_PC;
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
	} else if (!changes_no_location(opcode) && !define_cfa(machine, opcode)) {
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
	return is_valid && row_out->cfa.kind != LOCATION_UNCHANGED &&
	       unwind_row_place_return_address(row_out, entry->return_column);
}

const struct unwind_row unwind_root_row = {
	.cfa = { LOCATION_REGISTER, REGISTER_SP, .offset = 8 },
	.registers[REGISTER_PC] = { LOCATION_UNDEFINED },
};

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
	if (result == EH_FRAME_ABSENT)
		unwind_row_of_known_code(module, elf_address, row_out);
	return is_valid;
}
