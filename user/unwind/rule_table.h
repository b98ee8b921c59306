/* Puts one process's unwind rules where BPF finds them. Only the event thread calls this. */
#pragma once

#include "base/hashmap.h"
#include "bpf/stacks.h"

struct rule_table {
	volatile struct rule_bucket *buckets; /* Shared by all processes. */
	struct hashmap published;	      /* From each key to its return address. */
};

/* Takes the process's rules out again. The table can be used further. */
void rule_table_clear(struct rule_table *table);
void rule_table_put(struct rule_table *table, uint64_t salt, uint64_t return_address,
		    union frame_rule rule);
/* For the code in that range, which has been replaced. */
void rule_table_remove_range(struct rule_table *table, uint64_t start, uint64_t end);
