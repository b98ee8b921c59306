#include "unwind/step.h"

#include <dwarf.h>

/* An expression has no jumps, so it pushes at most one value for each byte, and the CFA. */
struct evaluation {
	const struct unwind_state *state;
	struct cursor program;
	uint64_t values[MAX_EXPRESSION_BYTES + 2];
	size_t count;
	enum stack_end failure;
};

static void push(struct evaluation *evaluation, uint64_t value)
{
	evaluation->values[evaluation->count++] = value;
}

static uint64_t pop(struct evaluation *evaluation)
{
	if (evaluation->count)
		return evaluation->values[--evaluation->count];
	cursor_fail(&evaluation->program);
	return 0;
}

static uint64_t load(struct evaluation *evaluation, uint64_t address)
{
	uint64_t word;
	if (stack_image_read(evaluation->state->image, evaluation->state->copy, address, &word) ==
	    IMAGE_NOT_COPIED)
		evaluation->failure = STACK_NOT_COPIED;
	return word;
}

static uint64_t register_value(struct evaluation *evaluation, unsigned int number)
{
	if (number < REGISTER_COUNT && evaluation->state->known >> number & 1)
		return evaluation->state->registers[number];
	evaluation->failure = STACK_BAD_RULE;
	return 0;
}

static uint64_t combine(struct evaluation *evaluation, uint8_t opcode)
{
	uint64_t right = pop(evaluation), left = pop(evaluation);
	switch (opcode) {
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_ge:
		return (int64_t)left >= (int64_t)right;
	case DW_OP_lt:
		return (int64_t)left < (int64_t)right;
	default:
		cursor_fail(&evaluation->program);
		return 0;
	}
}

static void execute(struct evaluation *evaluation)
{
	struct cursor *program = &evaluation->program;
	uint8_t opcode = cursor_unsigned(program, 1);
	if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31) {
		push(evaluation, opcode - DW_OP_lit0);
	} else if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31) {
		push(evaluation, register_value(evaluation, opcode - DW_OP_breg0) +
					 cursor_leb128(program, true));
	} else if (opcode >= DW_OP_const1u && opcode <= DW_OP_const8s) {
		size_t size = 1U << (opcode - DW_OP_const1u) / 2;
		push(evaluation, (opcode - DW_OP_const1u) % 2
					 ? (uint64_t)cursor_signed(program, size)
					 : cursor_unsigned(program, size));
	} else if (opcode == DW_OP_constu || opcode == DW_OP_consts) {
		push(evaluation, cursor_leb128(program, opcode == DW_OP_consts));
	} else if (opcode == DW_OP_plus_uconst) {
		push(evaluation, pop(evaluation) + cursor_leb128(program, false));
	} else if (opcode == DW_OP_deref) {
		push(evaluation, load(evaluation, pop(evaluation)));
	} else if (opcode == DW_OP_drop) {
		pop(evaluation);
	} else {
		push(evaluation, combine(evaluation, opcode));
	}
}

static uint64_t run_expression(struct evaluation *evaluation, const struct location *location)
{
	evaluation->program = cursor_over(location->expression, location->expression_size);
	while (cursor_left(&evaluation->program))
		execute(evaluation);
	uint64_t value = pop(evaluation);
	if (evaluation->program.failed || !location->expression_size)
		evaluation->failure = STACK_BAD_RULE;
	return value;
}

static enum stack_end evaluate(const struct unwind_state *state, const struct location *location,
			       uint64_t cfa, uint64_t *value_out)
{
	struct evaluation evaluation = { state, .failure = STACK_GOES_ON };
	enum location_kind kind = location->kind;
	push(&evaluation, cfa);
	if (kind == LOCATION_AT_CFA || kind == LOCATION_IS_CFA)
		*value_out = cfa + location->offset;
	else if (kind == LOCATION_REGISTER)
		*value_out =
			register_value(&evaluation, location->register_number) + location->offset;
	else if (kind == LOCATION_AT_EXPRESSION || kind == LOCATION_IS_EXPRESSION)
		*value_out = run_expression(&evaluation, location);
	else
		return STACK_BAD_RULE;
	if (evaluation.failure == STACK_GOES_ON &&
	    (kind == LOCATION_AT_CFA || kind == LOCATION_AT_EXPRESSION))
		*value_out = load(&evaluation, *value_out);
	return evaluation.failure;
}

static void set_register(struct unwind_state *state, unsigned int number, uint64_t value)
{
	state->registers[number] = value;
	state->known |= 1ULL << number;
}

enum stack_end unwind_begin(struct unwind_state *state, const struct stack_image *image,
			    const struct stack_copy *copy)
{
	*state = (struct unwind_state){ image, copy };
	uint64_t pc = copy->pc & ~INTERRUPTED_BIT;
	if (!pc &&
	    (HAS_LINK_REGISTER || stack_image_read(image, copy, copy->sp, &pc) != IMAGE_READ))
		return STACK_UNREADABLE;
	set_register(state, REGISTER_PC, pc);
	set_register(state, REGISTER_SP, copy->sp + (copy->pc ? 0 : RETURN_ADDRESS_BYTES));
	static const uint8_t numbers[COPIED_REGISTERS] = { COPIED_REGISTER_NUMBERS };
	for (size_t i = 0; i < COPIED_REGISTERS; i++)
		set_register(state, numbers[i], copy->registers[i]);
	return STACK_GOES_ON;
}

static uint64_t correct_cfa(const struct unwind_state *state, const struct unwind_row *row,
			    uint64_t cfa)
{
	const struct location *bp = &row->registers[REGISTER_BP];
	if (row->cfa.register_number != REGISTER_SP || bp->kind != LOCATION_AT_CFA ||
	    row->is_signal_frame)
		return cfa;
	return cfa_after_guess(cfa, state->registers[REGISTER_BP] - bp->offset);
}

static enum stack_end follow_row(struct unwind_state *state, const struct unwind_row *row)
{
	uint64_t cfa, sp = state->registers[REGISTER_SP];
	enum stack_end end = evaluate(state, &row->cfa, 0, &cfa);
	if (end != STACK_GOES_ON)
		return end;
	if (state->follows_guess)
		cfa = correct_cfa(state, row, cfa);
	/* A function that has not saved its return address needs no frame. */
	bool is_leaf = HAS_LINK_REGISTER && row->registers[REGISTER_PC].kind == LOCATION_REGISTER;
	/* A signal handler may have a stack of its own, at any address. */
	if ((cfa <= sp - is_leaf && !row->is_signal_frame) ||
	    (row->is_guessed && cfa - sp > MAX_GUESSED_FRAME_BYTES))
		return STACK_BAD_RULE;

	struct unwind_state caller = *state;
	caller.follows_guess = row->is_guessed && !GUESS_FINDS_CFA;
	set_register(&caller, REGISTER_SP, cfa);
	for (unsigned int number = 0; number < REGISTER_COUNT; number++) {
		const struct location *location = &row->registers[number];
		uint64_t value;
		if (location->kind == LOCATION_UNCHANGED)
			continue;
		end = evaluate(state, location, cfa, &value);
		if (end == STACK_GOES_ON)
			set_register(&caller, number, value);
		else if (number == REGISTER_PC)
			return end;
		/* In an epilogue, a rule may still name the slot of a register that is back. */
		else if (location->kind != LOCATION_AT_CFA || cfa + location->offset >= sp)
			caller.known &= ~(1ULL << number);
	}
	*state = caller;
	return STACK_GOES_ON;
}

enum stack_end unwind_step(struct unwind_state *state, const struct unwind_row *row)
{
	if (row->registers[REGISTER_PC].kind == LOCATION_UNDEFINED)
		return STACK_AT_ROOT;
	enum stack_end end = follow_row(state, row);
	return row->is_guessed && end != STACK_GOES_ON ? STACK_NO_RULE : end;
}
