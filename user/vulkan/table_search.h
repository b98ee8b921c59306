/*
 * Copies the device dispatch tables out of a running process.
 *
 * It scans no heap. The loader's data leads to its instances, those to a record for each driver,
 * and those to the tables. Each step takes any pointer whose target looks right, so no offset is
 * needed. Beside the loader's data, it reads only anonymous private pages that are in use.
 *
 * The reads wait for the process's memory lock, so they run on a thread that can be abandoned.
 */
#pragma once

#include "process/address_space.h"

struct table_search;

typedef VECTOR(uint64_t) word_vector;

/* An executable mapping as /proc showed it. */
struct mapped_code {
	uint64_t start, end, file_offset, inode;
	uint64_t name_hash;
};

struct found_tables {
	struct error *error; /* There may be tables even so. */
	word_vector slots;   /* One table after the other. */
	VECTOR(struct mapped_code) code;
	bool has_instance; /* One was found that has a driver. */
	bool has_lost_one; /* One of the known addresses holds no table any more. */
};

/* Also looks at the `known` addresses. Returns NULL if no thread can be started. */
struct table_search *table_search_start(int pid, const struct mapping *loader, size_t slot_count,
					const word_vector *known);
/* Returns NULL if it has not ended in time. The result belongs to the search. */
const struct found_tables *table_search_wait(struct table_search *search, uint64_t timeout_ns);
/* Accepts NULL, and one that has not ended. */
void table_search_release(struct table_search *search);

/* Whether the process had that mapping's code at the address during the search. */
bool found_tables_confirm(const struct found_tables *found, const struct mapping *mapping,
			  uint64_t address);
/* NULL if the address is in no executable mapping. */
const struct mapped_code *found_tables_code_at(const struct found_tables *found, uint64_t address);
