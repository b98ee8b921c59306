/*
 * Clang keeps pseudo probes in 32-bit discriminators, and libdw refuses a whole table of lines for
 * one of over 24 bits. gpuobs needs none, so they are hidden, in this process's memory alone.
 */
#pragma once

#include <elfutils/libdw.h>

/* Before libdw reads the unit's lines. */
void line_program_hide_wide_discriminators(Elf *elf, Dwarf_Die *unit);
