#include "arch/thread_state.h"

#include <asm/perf_regs.h>

enum { LONGEST_CALL_BYTES = 8, DIRECT_BYTES = 5, THROUGH_SLOT_BYTES = 6, STUB_BYTES = 16 };

#define BIT(name) (1ULL << PERF_REG_X86_##name)
const uint64_t sampled_register_mask =
	BIT(BX) | BIT(BP) | BIT(SP) | BIT(IP) | BIT(R12) | BIT(R13) | BIT(R14) | BIT(R15);

struct task_registers registers_from_sample(const uint64_t *words)
{
	enum { BX, BP, SP, IP, R12, R13, R14, R15 };
	return (struct task_registers){
		words[IP],
		words[SP],
		{ words[BP], words[BX], words[R12], words[R13], words[R14], words[R15] },
	};
}

bool pthread_is_at(uint64_t pthread, uint64_t thread_pointer)
{
	return pthread == thread_pointer;
}

static uint64_t distance_at(const uint8_t *code)
{
	int32_t distance;
	memcpy(&distance, code, sizeof(distance));
	return (uint64_t)(int64_t)distance;
}

/* `call *%reg` or `call *offset(%reg)`, with a register that the callee had to preserve. */
static struct branch_target through_register(const uint8_t *end, const struct unwind_state *state)
{
	static const struct {
		unsigned int mode, offset_bytes;
	} forms[] = { { 2, 4 }, { 1, 1 }, { 3, 0 }, { 0, 0 } };
	enum { REX_B = 0x41, CALL = 2, BX = 3, NEEDS_SIB = 4, BP = 5, PLAIN_SIB = 0x24 };
	for (size_t i = 0; i < 2 * ARRAY_SIZE(forms); i++) {
		unsigned int mode = forms[i / 2].mode, offset_bytes = forms[i / 2].offset_bytes;
		bool has_sib = i % 2;
		const uint8_t *offset = end - offset_bytes, *call = offset - has_sib - 2;
		unsigned int base = call[1] & 7;
		if (call[0] != 0xff || call[1] >> 3 != (mode << 3 | CALL) ||
		    has_sib != (mode != 3 && base == NEEDS_SIB) ||
		    (has_sib && call[2] != PLAIN_SIB) || (!mode && base == BP))
			continue;
		int number = call[-1] == REX_B ? (base >= NEEDS_SIB ? 8 + (int)base : -1)
			     : base == BX      ? REGISTER_BX
			     : base == BP      ? REGISTER_BP
					       : -1;
		if (number < 0 || !(state->known >> number & 1))
			break;
		uint64_t added = offset_bytes == 4 ? distance_at(offset)
				 : offset_bytes	   ? (uint64_t)(int64_t)(int8_t)*offset
						   : 0;
		return (struct branch_target){ state->registers[number] + added, mode != 3 };
	}
	return (struct branch_target){ 0 };
}

struct branch_target call_target_before(const struct module *module, uint64_t bias,
					const struct unwind_state *state)
{
	uint64_t pc = state->registers[REGISTER_PC];
	uint8_t code[LONGEST_CALL_BYTES];
	const uint8_t *end = code + sizeof(code);
	if (module_read(module, pc - bias - sizeof(code), code, sizeof(code)) != sizeof(code))
		return (struct branch_target){ 0 };
	uint64_t target = pc + distance_at(end - 4);
	if (module_segment_at(module, target - bias)) {
		if (end[-DIRECT_BYTES] == 0xe8)
			return (struct branch_target){ target };
		if (!memcmp(end - THROUGH_SLOT_BYTES, "\xff\x15", 2))
			return (struct branch_target){ target, true };
	}
	return through_register(end, state);
}

struct branch_target stub_target_at(const struct module *module, uint64_t bias, uint64_t address)
{
	enum { BND_PREFIX = 0xf2, MOVE_TO_R11_BYTES = 6 };
	uint8_t code[STUB_BYTES + THROUGH_SLOT_BYTES] = { 0 };
	module_read(module, address - bias, code, STUB_BYTES);
	size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
	/* The linker mold passes the entry's number. */
	at += memcmp(code + at, "\x41\xbb", 2) ? 0 : MOVE_TO_R11_BYTES;
	at += code[at] == BND_PREFIX;
	if (!memcmp(code + at, "\xff\x25", 2))
		return (struct branch_target){
			address + at + THROUGH_SLOT_BYTES + distance_at(code + at + 2), true
		};
	return (struct branch_target){
		code[at] == 0xe9 ? address + at + DIRECT_BYTES + distance_at(code + at + 1) : 0
	};
}
