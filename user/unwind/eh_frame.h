/*
 * Finds the entry of .eh_frame that describes an address.
 *
 * It reads just that entry. libdw would load the whole section, which has tens of megabytes in a
 * framework's library, and it puts no bound on what a corrupt one costs.
 */
#pragma once

#include "base/cursor.h"
#include "process/module.h"

enum eh_frame_result { EH_FRAME_FOUND, EH_FRAME_ABSENT, EH_FRAME_UNUSABLE };

/* An FDE with what it takes from its CIE. Addresses are ELF addresses. */
struct eh_frame_entry {
	uint64_t start, end;
	uint64_t code_factor;
	int64_t data_factor;
	uint64_t return_column;
	bool is_signal_frame;
	struct cursor common_program, program;
	uint8_t *common_bytes, *bytes;
};

/* Deinit the entry whatever the result. Any thread may call this. */
enum eh_frame_result eh_frame_find(struct module *module, uint64_t elf_address,
				   struct eh_frame_entry *entry_out);
void eh_frame_entry_deinit(struct eh_frame_entry *entry);
