#include "arch/thread_state.h"

#include "instructions.h"

enum { FIRST_PRESERVED = 19, PAGE_SHIFT = 12 };
/* As in bpf/aarch64/registers.bpf.h. */
enum { MAX_PTHREAD_BYTES = 3072 };

/* perf numbers them as DWARF does: x19 to x30, sp and pc. */
const uint64_t sampled_register_mask = (1ULL << REGISTER_COUNT) - (1ULL << FIRST_PRESERVED);

struct task_registers registers_from_sample(const uint64_t *words)
{
	struct task_registers registers = { words[REGISTER_PC - FIRST_PRESERVED],
					    words[REGISTER_SP - FIRST_PRESERVED] };
	memcpy(registers.preserved, words, sizeof(registers.preserved));
	return registers;
}

bool pthread_is_at(uint64_t pthread, uint64_t thread_pointer)
{
	return pthread && thread_pointer - pthread <= MAX_PTHREAD_BYTES;
}

static uint64_t signed_field(uint32_t value, unsigned int bits)
{
	return (uint64_t)((int64_t)((uint64_t)value << (64 - bits)) >> (64 - bits));
}

static struct branch_target direct_target(uint32_t instruction, uint64_t address)
{
	return (struct branch_target){ address +
				       signed_field(instruction, 26) * INSTRUCTION_BYTES };
}

/* ldr xN, [xM, #offset] */
static bool is_load(uint32_t instruction)
{
	return instruction >> 22 == 0x3e5;
}

static unsigned int base_of(uint32_t instruction)
{
	return instruction >> 5 & 31;
}

static uint64_t offset_of_load(uint32_t instruction)
{
	return (instruction >> 10 & 0xfff) * 8ULL;
}

/* The slot of `adrp xM, page; ldr xN, [xM, #offset]` at that address; or 0. */
static uint64_t slot_at(const struct module *module, uint64_t bias, uint64_t address)
{
	uint32_t adrp = instruction_at(module, address - bias);
	uint32_t load = instruction_at(module, address - bias + INSTRUCTION_BYTES);
	if ((adrp & 0x9f000000) != 0x90000000 || !is_load(load) || base_of(load) != (adrp & 31))
		return 0;
	uint64_t pages = signed_field((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
	return (((address >> PAGE_SHIFT) + pages) << PAGE_SHIFT) + offset_of_load(load);
}

static bool is_preserved(const struct unwind_state *state, unsigned int number)
{
	return number >= FIRST_PRESERVED && number < REGISTER_LINK && state->known >> number & 1;
}

struct branch_target call_target_before(const struct module *module, uint64_t bias,
					const struct unwind_state *state)
{
	uint64_t at = state->registers[REGISTER_PC] - INSTRUCTION_BYTES;
	uint32_t call = instruction_at(module, at - bias);
	if (is_direct_call(call))
		return direct_target(call, at);
	/* blr */
	if ((call & 0xfffffc1f) != 0xd63f0000)
		return (struct branch_target){ 0 };
	if (is_preserved(state, base_of(call)))
		return (struct branch_target){ state->registers[base_of(call)] };
	uint32_t load = instruction_at(module, at - bias - INSTRUCTION_BYTES);
	if (!is_load(load) || (load & 31) != base_of(call))
		return (struct branch_target){ 0 };
	return (struct branch_target){
		is_preserved(state, base_of(load))
			? state->registers[base_of(load)] + offset_of_load(load)
			: slot_at(module, bias, at - 2ULL * INSTRUCTION_BYTES),
		true
	};
}

struct branch_target stub_target_at(const struct module *module, uint64_t bias, uint64_t address)
{
	enum { X17 = 17 };
	address += is_hint(instruction_at(module, address - bias)) ? INSTRUCTION_BYTES : 0;
	uint32_t first = instruction_at(module, address - bias);
	if (is_jump(first))
		return direct_target(first, address);
	bool loads_x17 = (instruction_at(module, address - bias + INSTRUCTION_BYTES) & 31) == X17;
	return (struct branch_target){ loads_x17 ? slot_at(module, bias, address) : 0, true };
}
