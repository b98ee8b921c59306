/* Splits a trace's JSON into its events and its other top-level values, and gets past damage. */
#pragma once

#include "formats/kineto/read_flaws.h"

enum { MAX_ITEM_BYTES = 16 << 20, MAX_NAME_BYTES = 256 << 10, MAX_ARGUMENTS = 65536 };

enum field {
	FIELD_PHASE,
	FIELD_CATEGORY,
	FIELD_NAME,
	FIELD_PID,
	FIELD_TID,
	FIELD_TIME,
	FIELD_DURATION,
	FIELD_ID,
	FIELD_BINDING,
	FIELD_SCOPE,
	FIELD_KINDS,
};

struct json_member {
	struct json_text key;
	struct json_value value;
};

struct document_item {
	bool is_event;
	struct text_position position;
	struct json_value fields[FIELD_KINDS]; /* One that is null is absent, with an empty text. */
	/* An event's "args" and its unknown members, or the one top-level member. */
	VECTOR(struct json_member) members;
};

struct document;

/* Both must outlive it. */
struct document *document_create(struct input *input, struct flaws *flaws);
void document_destroy(struct document *document);
/* Lends the next item until the next call. That is NULL at the end. */
struct error *document_next(struct document *document, const struct document_item **item_out);
/* Whether it has come to an array of events. */
bool document_has_event_list(const struct document *document);
