/*
 * Scans JSON in a window, as it should be and as profilers write it. No library serves here: none
 * goes on after damage or mends a string, and most turn numbers into doubles.
 *
 * A record is scanned strictly first, which is fast and never misreads valid JSON. Only one that
 * fails is scanned again with `is_tolerant`. Both take trailing commas, inf and nan.
 */
#pragma once

#include <stdint.h>

#include "base/vector.h"

enum {
	JSON_MAX_DEPTH = 64,
	/* No decision depends on bytes further ahead than this, but for long runs of blanks. */
	JSON_LOOKAHEAD = 8192,
};

struct json_text {
	const char *bytes;
	size_t size;
};

enum json_kind {
	JSON_ABSENT,
	JSON_TEXT,   /* Decoded: valid UTF-8 without a NUL. */
	JSON_NUMBER, /* As written. Also inf and nan. */
	JSON_BOOL,
	JSON_OTHER, /* An array, an object or null: valid JSON without blanks. */
};

/* Something that is no part of a number follows the text. */
struct json_value {
	enum json_kind kind;
	struct json_text text;
};

enum json_mend {
	MEND_QUOTE,
	MEND_BACKSLASH,
	MEND_CONTROL,
	MEND_ENCODING,
	MEND_COMMA,
	MEND_NO_VALUE,
	MEND_BARE_WORD,
	MEND_REPEATED_KEY,
	MEND_KINDS,
};

/* What may follow a string tells which quote ends it. */
enum json_context { JSON_AS_KEY, JSON_IN_OBJECT, JSON_IN_ARRAY };

struct json_scanner {
	const char *at; /* After a failure, it is as far as it came. */
	bool is_tolerant, is_too_deep;
	/* Whether a record seems to start at this brace. No mended string runs into one. */
	bool (*starts_record)(const char *brace);
	/* Holds the texts that differ from the input. When it grows, the earlier ones are lost. */
	byte_vector scratch;
	byte_vector decoded;
	unsigned int mends; /* A bit for each kind. */
	const char *mended_at[MEND_KINDS];
};

enum json_step { JSON_FAILED, JSON_CLOSED, JSON_GOES_ON };

static inline bool json_is_blank(char byte)
{
	return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static inline const char *json_after_blanks(const char *at)
{
	while ((unsigned char)*at <= ' ' && json_is_blank(*at))
		at++;
	return at;
}

#define json_text_is(text, literal)                                                                \
	((text).size == sizeof(literal) - 1 && !memcmp((text).bytes, literal, sizeof(literal) - 1))

static inline void json_note_mend(struct json_scanner *scanner, enum json_mend mend, const char *at)
{
	if (!(scanner->mends >> mend & 1))
		scanner->mended_at[mend] = at;
	scanner->mends |= 1U << mend;
}

/* After an object's opening brace or a member's value: goes to the next value, or past the end. */
enum json_step json_next_member(struct json_scanner *scanner, bool is_first,
				struct json_text *key_out);
/* At a member's value. */
bool json_scan_value(struct json_scanner *scanner, struct json_value *value_out);
/* Whether a key in quotes and a colon start there. */
bool json_is_key_at(const char *at);

/* For a string at `at` that is not plain ASCII, or any in a tolerant scan. Fills `decoded`. */
bool json_decode_string(struct json_scanner *scanner, enum json_context context);
/* The same for text without quotes or escapes. */
void json_decode_bare(struct json_scanner *scanner, const char *start, const char *end);
