#include "vulkan/fetches.h"

#ifdef __x86_64__
#include <capstone/capstone.h>
#endif

enum { REGISTERS = 32, NO_REGISTER = REGISTERS };

struct value {
	enum { VALUE_UNKNOWN, VALUE_ADDRESS, VALUE_FETCHED } kind;
	uint64_t address; /* For one that was fetched, the name's. */
};

struct convention {
	unsigned int second_argument, result;
	uint32_t preserved; /* A bit for each register that a call leaves alone. */
};

struct tracker {
	struct convention convention;
	struct value registers[REGISTERS + 1];
	fetch_vector *fetches;
};

static void assign(struct tracker *tracker, unsigned int target, struct value value)
{
	if (target != NO_REGISTER)
		tracker->registers[target] = value;
}

static void forget(struct tracker *tracker, unsigned int target)
{
	assign(tracker, target, (struct value){ VALUE_UNKNOWN });
}

static void follow_call(struct tracker *tracker)
{
	struct value name = tracker->registers[tracker->convention.second_argument];
	for (unsigned int i = 0; i < REGISTERS; i++) {
		if (!(tracker->convention.preserved >> i & 1))
			forget(tracker, i);
	}
	if (name.kind == VALUE_ADDRESS)
		assign(tracker, tracker->convention.result,
		       (struct value){ VALUE_FETCHED, name.address });
}

static void follow_store(struct tracker *tracker, unsigned int source, uint64_t offset)
{
	struct value value = tracker->registers[source];
	if (value.kind == VALUE_FETCHED)
		vector_push(tracker->fetches, (struct fetch){ value.address, offset });
}

#ifdef __x86_64__

enum { RAX, RBX, RBP, R12, R13, R14, R15, RSI };

/* Also for its low half, which is all that compilers write in such code. */
static unsigned int number_of(x86_reg reg)
{
	static const x86_reg names[][2] = {
		{ X86_REG_RAX, X86_REG_EAX },  { X86_REG_RBX, X86_REG_EBX },
		{ X86_REG_RBP, X86_REG_EBP },  { X86_REG_R12, X86_REG_R12D },
		{ X86_REG_R13, X86_REG_R13D }, { X86_REG_R14, X86_REG_R14D },
		{ X86_REG_R15, X86_REG_R15D }, { X86_REG_RSI, X86_REG_ESI },
		{ X86_REG_RCX, X86_REG_ECX },  { X86_REG_RDX, X86_REG_EDX },
		{ X86_REG_RDI, X86_REG_EDI },  { X86_REG_R8, X86_REG_R8D },
	};
	for (unsigned int i = 0; i < ARRAY_SIZE(names); i++) {
		if (names[i][0] == reg || names[i][1] == reg)
			return i;
	}
	return NO_REGISTER;
}

static bool is_whole_register(const cs_x86_op *operand)
{
	return operand->type == X86_OP_REG && operand->size == sizeof(uint64_t);
}

static bool is_member(const cs_x86_op *operand)
{
	return operand->type == X86_OP_MEM && number_of(operand->mem.base) != NO_REGISTER &&
	       operand->mem.index == X86_REG_INVALID && operand->mem.disp >= 0;
}

static void follow_x86_64(struct tracker *tracker, const cs_insn *instruction)
{
	const cs_x86 *x86 = &instruction->detail->x86;
	const cs_x86_op *target = &x86->operands[0], *source = &x86->operands[1];
	bool moves_register = instruction->id == X86_INS_MOV && is_whole_register(source);
	if (instruction->id == X86_INS_CALL)
		follow_call(tracker);
	else if (moves_register && is_member(target))
		follow_store(tracker, number_of(source->reg), target->mem.disp);
	else if (!x86->op_count || target->type != X86_OP_REG)
		return;
	else if (moves_register)
		assign(tracker, number_of(target->reg), tracker->registers[number_of(source->reg)]);
	else if (instruction->id == X86_INS_LEA && source->mem.base == X86_REG_RIP)
		assign(tracker, number_of(target->reg),
		       (struct value){ VALUE_ADDRESS, instruction->address + instruction->size +
							      source->mem.disp });
	else
		forget(tracker, number_of(target->reg));
}

void fetches_find_x86_64(const uint8_t *code, size_t size, uint64_t address, fetch_vector *fetches)
{
	csh decoder;
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != CS_ERR_OK)
		return;
	cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
	cs_insn *instruction = cs_malloc(decoder);
	const uint32_t preserved = 1 << RBX | 1 << RBP | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15;
	struct tracker tracker = { { RSI, RAX, preserved }, .fetches = fetches };
	while (instruction && size) {
		if (cs_disasm_iter(decoder, &code, &size, &address, instruction)) {
			follow_x86_64(&tracker, instruction);
			continue;
		}
		code++;
		size--;
		address++;
	}
	if (instruction)
		cs_free(instruction, 1);
	cs_close(&decoder);
}

#endif

enum { ARM64_FRAME_POINTER = 29, ARM64_X19_TO_X29 = 0x3ff80000 };

static uint64_t target_of_adr(uint32_t word, uint64_t address)
{
	enum { SIGN = 1 << 20, PAGE_BYTES = 4096 };
	uint64_t distance =
		(((word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3)) ^ SIGN) - (uint64_t)SIGN;
	return word >> 31 ? address - address % PAGE_BYTES + distance * PAGE_BYTES
			  : address + distance;
}

static void follow_arm64(struct tracker *tracker, uint32_t word, uint64_t address)
{
	unsigned int first = word & 31, base = word >> 5 & 31, immediate = word >> 10 & 0xfff;
	bool is_call = (word & 0xfffffc1f) == 0xd63f0000 || (word & 0xfc000000) == 0x94000000;
	bool is_branch_or_system = (word & 0x1c000000) == 0x14000000;
	bool is_str = (word & 0xffc00000) == 0xf9000000;
	bool is_adr = (word & 0x1f000000) == 0x10000000;
	bool is_add = (word & 0xffc00000) == 0x91000000;
	bool is_mov = (word & 0xffe0ffe0) == 0xaa0003e0;
	if (is_call)
		follow_call(tracker);
	else if (is_str && base < ARM64_FRAME_POINTER)
		follow_store(tracker, first, immediate * sizeof(uint64_t));
	else if (is_adr)
		assign(tracker, first,
		       (struct value){ VALUE_ADDRESS, target_of_adr(word, address) });
	else if (is_add && tracker->registers[base].kind == VALUE_ADDRESS)
		assign(tracker, first,
		       (struct value){ VALUE_ADDRESS,
				       tracker->registers[base].address + immediate });
	else if (is_mov)
		assign(tracker, first, tracker->registers[word >> 16 & 31]);
	else if (!is_branch_or_system && !is_str)
		forget(tracker, first);
}

void fetches_find_arm64(const uint8_t *code, size_t size, uint64_t address, fetch_vector *fetches)
{
	struct tracker tracker = { { 1, 0, ARM64_X19_TO_X29 }, .fetches = fetches };
	uint32_t word;
	for (size_t at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, code + at, sizeof(word));
		follow_arm64(&tracker, word, address + at);
	}
}
