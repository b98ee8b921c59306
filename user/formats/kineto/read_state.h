/* What the parts of the Kineto reader share. */
#pragma once

#include "formats/kineto/read_flows.h"
#include "formats/kineto/read_places.h"
#include "formats/kineto/reader.h"

struct kineto_trace {
	struct spill_file spill;
	struct sorter *records;
	struct text_table texts;
	struct places places;
	struct flows flows;
	int64_t earliest_ns, latest_ns;

	byte_vector facts; /* As a record's arguments. */
	char *loss;	   /* A warning that stays with the trace; or NULL. */
	char *host, *device_names[MAX_DEVICES];
	uint64_t base_ns;
	struct recording_start start;
};

/* What is needed only until the trace is loaded. */
struct loader {
	struct kineto_trace *trace;
	struct flaws flaws;
	uint64_t order, known_events;
	/* The last slice waits here for the flow events that follow it. */
	bool holds_slice;
	struct sort_key held_key;
	struct record_head held_head;
	byte_vector body, record;
	struct sorter *marks;
};

/* A begin or end event. A begin's category and name follow it, and the arguments of either. */
struct mark {
	uint64_t pair; /* The same in those that can match. */
	bool is_end;
	struct text_position position;
	struct record_head head;
};

void loader_take_event(struct loader *loader, const struct document_item *event);
void loader_release_slice(struct loader *loader);
void loader_add_record(struct loader *loader, struct sort_key key, const struct record_head *head,
		       const byte_vector *body);

void loader_take_counter(struct loader *loader, const struct document_item *event, int64_t time);
void loader_take_memory(struct loader *loader, const struct document_item *event, int64_t time);

/* Makes slices of the marks. */
struct error *loader_pair_marks(struct loader *loader);

/* What is added to each time, so that none is negative. */
static inline uint64_t trace_shift_ns(const struct kineto_trace *trace)
{
	return trace->earliest_ns < 0 ? (uint64_t)-trace->earliest_ns : 0;
}

#define event_argument(event, literal)                                                             \
	({                                                                                         \
		const struct json_value *found = NULL;                                             \
		vector_for_each(candidate, &(event)->members)                                      \
			found = json_text_is(candidate->key, literal) ? &candidate->value : found; \
		found;                                                                             \
	})

#define event_integer(event, literal, integer_out)                                                 \
	({                                                                                         \
		const struct json_value *argument = event_argument(event, literal);                \
		argument &&value_to_integer(argument, integer_out);                                \
	})
