/*
 * Flow events and correlations. A flow's key has its kind above its id. Launches are kind 0, so the
 * key of a flow from a call to its kernel is their correlation, and serves as the id of the work.
 */
#pragma once

#include "formats/kineto/read_records.h"

enum { FLOW_ID_BITS = 49, FLOW_KINDS = 256 };

/* When it has outgrown its memory, it claims to hold everything. */
struct key_set {
	struct hashmap pages;
	bool is_full;
};

struct flows {
	struct hashmap kind_numbers;
	const char *categories[FLOW_KINDS];
	struct key_set starts, ends, works;
	/* Flow events that do not come right after their slices, and later their bindings. */
	struct sorter *loose, *bindings;
	uint64_t loose_count;
};

struct loose_flow {
	struct flow_point point;
	char phase;
	bool binds_to_next;
	uint32_t place;
	struct text_position position;
};

void flows_init(struct flows *flows, struct spill_file *file);
void flows_deinit(struct flows *flows);

/* Never 0. */
uint64_t flows_correlation_key(const struct json_value *correlation);
uint64_t flows_key(struct flows *flows, const struct document_item *event);

static inline bool flow_is_launch(uint64_t key)
{
	return !(key >> FLOW_ID_BITS);
}

void flows_note_work(struct flows *flows, uint64_t key);
/* The flow event is that record's from now on. False if such a record cannot have it. */
bool flows_note_bound(struct flows *flows, const struct loose_flow *flow, enum record_kind kind);
void flows_add_loose(struct flows *flows, int64_t time, const struct loose_flow *flow);
/* Fills `bindings` with a flow_point for each loose flow, under the key of its record. */
void flows_bind_loose(struct flows *flows, struct sorter *records, size_t place_count,
		      struct flaws *flaws);
void flows_warn_of_halves(const struct flows *flows, struct input *input);

bool flows_has_work(const struct flows *flows, uint64_t key);
bool flows_has_both_ends(const struct flows *flows, uint64_t key);
