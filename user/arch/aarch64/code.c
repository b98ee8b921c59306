#include "arch/code.h"

#include "instructions.h"

/* blr, and its forms that authenticate the target. */
static bool is_indirect_call(uint32_t instruction)
{
	return (instruction & 0xfffffc1f) == 0xd63f0000 || (instruction & 0xfefff800) == 0xd63f0800;
}

bool code_cannot_follow_call(const struct module *module, uint64_t elf_address)
{
	if (elf_address % INSTRUCTION_BYTES)
		return true;
	uint32_t before;
	if (module_read(module, elf_address - sizeof(before), &before, sizeof(before)) !=
	    sizeof(before))
		return false;
	return !is_direct_call(before) && !is_indirect_call(before) && before != SVC_0;
}

/* The distance in a field of that many bits, which ends below that bit. */
static int64_t distance_in(uint32_t instruction, unsigned int bits, unsigned int end_bit)
{
	return (int64_t)((int32_t)(instruction << (32 - end_bit)) >> (32 - bits)) *
	       INSTRUCTION_BYTES;
}

int64_t code_long_jump_at(const uint8_t *code, size_t size, size_t at)
{
	uint32_t instruction;
	if (at % INSTRUCTION_BYTES || at + INSTRUCTION_BYTES > size)
		return 0;
	memcpy(&instruction, code + at, sizeof(instruction));
	if (is_jump(instruction))
		return distance_in(instruction, 26, 26);
	return is_conditional_jump(instruction) ? distance_in(instruction, 19, 24) : 0;
}
