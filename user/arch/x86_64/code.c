#include "arch/code.h"

enum { LONGEST_CALL_BYTES = 7, LONG_JUMP_BYTES = 5 };

/* The length of `call *operand`, from the bytes after its opcode; or 0 if it is something else. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
	unsigned int mode = modrm >> 6, base = modrm & 7;
	if ((modrm >> 3 & 7) != 2)
		return 0;
	bool has_sib = mode != 3 && base == 4;
	bool is_absolute = mode == 0 && (has_sib ? sib & 7 : base) == 5;
	return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

bool code_cannot_follow_call(const struct module *module, uint64_t elf_address)
{
	const struct segment *segment = module_segment_at(module, elf_address - 1);
	uint8_t code[LONGEST_CALL_BYTES + 1] = { 0 };
	size_t size = MIN(elf_address - segment->elf_address, LONGEST_CALL_BYTES);
	if (module_read(module, elf_address - size, code + LONGEST_CALL_BYTES - size, size) != size)
		return false;
	for (size_t length = 2; length <= LONGEST_CALL_BYTES; length++) {
		const uint8_t *call = code + LONGEST_CALL_BYTES - length;
		bool is_system_call = length == 2 && call[0] == 0x0f && call[1] == 0x05;
		if (is_system_call || (call[0] == 0xe8 && length == 5) ||
		    (call[0] == 0xff && indirect_call_length(call[1], call[2]) == length))
			return false;
	}
	return true;
}

int64_t code_long_jump_at(const uint8_t *code, size_t size, size_t at)
{
	if (!at || at + LONG_JUMP_BYTES > size ||
	    (code[at] != 0xe9 && (code[at - 1] != 0x0f || (code[at] & 0xf0) != 0x80)))
		return 0;
	int32_t distance;
	memcpy(&distance, code + at + 1, sizeof(distance));
	return LONG_JUMP_BYTES + (int64_t)distance;
}
