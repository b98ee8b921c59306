/* Turns what a probe recorded into the arguments of a call. */
#pragma once

#include "runtimes/catalog.h"

/* The handles of the default streams. */
enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };

struct field_values {
	uint64_t known; /* A bit for each field. */
	uint64_t values[FIELD_KINDS];
};

static inline bool fields_have(const struct field_values *fields, enum field field)
{
	return fields->known >> field & 1;
}

/* For handles and pointers, where 0 is no valid value. */
static inline uint64_t fields_handle(const struct field_values *fields, enum field field)
{
	return fields_have(fields, field) ? fields->values[field] : 0;
}

/* What a probe copied from the target. A size of 0 says that it could not be read. */
struct payload {
	char *bytes; /* Followed by a NUL. */
	size_t size;
	bool is_cut;
};

static inline size_t payload_handle_count(const struct payload *payload)
{
	return payload->size / sizeof(uint64_t);
}

static inline uint64_t payload_handle(const struct payload *payload, size_t index)
{
	return ((const uint64_t *)payload->bytes)[index];
}

void decode_fields(const struct probe *probe, const struct entry_record *record,
		   struct field_values *fields_out);
void decode_lower_fields(const struct probe *probe, const struct lower_layer *lower,
			 struct field_values *fields_out);
void decode_args(const struct probe *probe, const struct field_values *fields,
		 struct call_args *args_out);
/* Gives the result, and as the address whatever object the call made. */
void decode_return(const struct probe *probe, const struct return_record *record,
		   struct call_args *args_out);
/* Moves a new graph or communicator from the address to the number of its own. */
void decode_new_object(const struct probe *probe, struct call_args *args);
