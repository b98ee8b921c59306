/* What machine code says without a full decoder. Each CPU's folder has a code.c. */
#pragma once

#include "process/module.h"

/*
 * Whether neither a call nor a system call ends at that address, which must be in or just after a
 * segment. A damaged stack or a wrong guess leads to other data, function pointers among it.
 */
bool code_cannot_follow_call(const struct module *module, uint64_t elf_address);

/*
 * If `code + at` looks like a jump that can leave a large function, returns how far from there it
 * leads, and otherwise 0.
 */
int64_t code_long_jump_at(const uint8_t *code, size_t size, size_t at);
