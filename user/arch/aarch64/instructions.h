/* The few A64 instructions that gpuobs has to know. */
#pragma once

#include "process/module.h"

enum { INSTRUCTION_BYTES = 4 };

#define BR_X17 0xd61f0220U
#define CBZ_X0 0xb4000000U
#define MOV_X0_SP 0x910003e0U
#define MOV_X0_X19 0xaa1303e0U
#define MOV_X29_0 0xd280001dU
#define MOV_X8_RT_SIGRETURN 0xd2801168U
#define PUSH_X16_X30 0xa9bf7bf0U
#define SVC_0 0xd4000001U

/* 0, which is no instruction, where there is none. */
static inline uint32_t instruction_at(const struct module *module, uint64_t elf_address)
{
	uint32_t instruction = 0;
	module_read(module, elf_address, &instruction, sizeof(instruction));
	return instruction;
}

/* Such as nop, bti and paciasp. */
static inline bool is_hint(uint32_t instruction)
{
	return (instruction & 0xfffff01f) == 0xd503201f;
}

/* b */
static inline bool is_jump(uint32_t instruction)
{
	return instruction >> 26 == 0x05;
}

/* bl */
static inline bool is_direct_call(uint32_t instruction)
{
	return instruction >> 26 == 0x25;
}

/* b.cond, cbz and cbnz */
static inline bool is_conditional_jump(uint32_t instruction)
{
	return (instruction & 0xff000010) == 0x54000000 || (instruction & 0x7e000000) == 0x34000000;
}
