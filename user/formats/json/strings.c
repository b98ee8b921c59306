/* The strings that need more than a look: where a damaged one ends, and what its bytes mean. */
#include <ctype.h>

#include "base/text.h"
#include "formats/json/scanner.h"

enum {
	LONGEST_KEY = 256,
	/* So many NULs in a row are a hole that a crash has left in the file. */
	HOLE_SIZE = 8,
};

bool json_is_key_at(const char *at)
{
	if (*at != '"')
		return false;
	const char *end = at + 1;
	while (*end != '"' && (unsigned char)*end >= ' ' && end - at < LONGEST_KEY)
		end++;
	return *end == '"' && *json_after_blanks(end + 1) == ':';
}

static bool is_among(char byte, const char *choices)
{
	return byte && strchr(choices, byte);
}

/* Whether JSON can go on like this after a string. */
static bool may_follow(const char *after, enum json_context context)
{
	const char *next = json_after_blanks(after);
	if (context == JSON_AS_KEY)
		return *next == ':';
	char closer = context == JSON_IN_ARRAY ? ']' : '}';
	bool is_parted = next != after;
	for (; *next == ','; next = json_after_blanks(next + 1))
		is_parted = true;
	if (*next == closer) {
		next = json_after_blanks(next + 1);
		return !*next || is_among(*next, ",{}]") || json_is_key_at(next);
	}
	if (context == JSON_IN_OBJECT)
		return is_parted && json_is_key_at(next);
	return *json_after_blanks(after) == ',' &&
	       (is_among(*next, "\"[{-0123456789") || !strncmp(next, "true", 4) ||
		!strncmp(next, "false", 5) || !strncmp(next, "null", 4));
}

/* A Windows path can end in a backslash, which seems to escape the closing quote. */
static bool is_before_next_member(const char *after)
{
	return *after == ',' && json_is_key_at(json_after_blanks(after + 1));
}

static bool is_at_hole(const char *at)
{
	static const char hole[HOLE_SIZE];
	return !*at && !memcmp(at, hole, sizeof(hole));
}

static bool is_at_next_record(const struct json_scanner *scanner, const char *brace)
{
	const char *before = brace - 1;
	while (json_is_blank(*before) && *before != '\n')
		before--;
	bool is_apart = *before == '\n' || (*before == ',' && before[-1] == '}');
	return is_apart && scanner->starts_record(brace);
}

/* Both return the closing quote, or NULL with `at` where the search has ended. */
static const char *find_end(struct json_scanner *scanner)
{
	const char *at = scanner->at + 1;
	while (*at != '"' && (unsigned char)*at >= ' ')
		at += *at == '\\' && at[1] ? 2 : 1;
	scanner->at = at;
	return *at == '"' ? at : NULL;
}

/*
 * The first quote after which JSON can go on. What holds quotes is mostly code or JSON itself, so a
 * later one on that line is better if it closes the string's brackets.
 */
static const char *guess_end(struct json_scanner *scanner, enum json_context context)
{
	const char *at = scanner->at + 1, *first_choice = NULL, *first_quote = NULL;
	long open_brackets = 0;
	for (; !is_at_hole(at) && (*at != '{' || !is_at_next_record(scanner, at)); at++) {
		if ((*at == '\n' && (first_choice || context == JSON_AS_KEY)) ||
		    (first_choice && at - first_choice > JSON_LOOKAHEAD / 8))
			break;
		open_brackets += (*at == '(' || *at == '[' || *at == '{') -
				 (*at == ')' || *at == ']' || *at == '}');
		if (*at == '\\' && is_among(at[1], "\\\"")) {
			if (*++at == '"' && context == JSON_IN_OBJECT &&
			    is_before_next_member(at + 1))
				return at;
		} else if (*at == '"') {
			if (may_follow(at + 1, context)) {
				if (!first_quote || open_brackets <= 0)
					return at;
				first_choice = first_choice ?: at;
			}
			first_quote = first_quote ?: at;
		}
	}
	scanner->at = at;
	return first_choice;
}

/* Of a "\uXXXX" that ends by `end`; or -1. */
static long code_unit_at(const char *at, const char *end)
{
	if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
		return -1;
	char digits[5] = { 0 };
	for (int i = 0; i < 4; i++) {
		digits[i] = at[2 + i];
		if (!isxdigit((unsigned char)digits[i]))
			return -1;
	}
	return strtol(digits, NULL, 16);
}

static const char escape_letters[] = "\"\\/bfnrt", escaped_bytes[] = "\"\\/\b\f\n\r\t";

static const char *find_false_escape(const char *at, const char *end)
{
	for (; at < end && (at = memchr(at, '\\', end - at)); at += 2) {
		if (at + 1 == end ||
		    (!is_among(at[1], escape_letters) && code_unit_at(at, end) < 0))
			return at;
	}
	return NULL;
}

static void append_character(byte_vector *out, uint32_t code)
{
	static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	vector_push(out, (char)(leads[more] | code >> 6 * more));
	while (more--)
		vector_push(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

/* Returns what follows the escape. */
static const char *decode_escape(struct json_scanner *scanner, const char *at, const char *end)
{
	if (at[1] != 'u') {
		vector_push(&scanner->decoded,
			    escaped_bytes[strchr(escape_letters, at[1]) - escape_letters]);
		return at + 2;
	}
	long code = code_unit_at(at, end), low = code_unit_at(at + 6, end);
	if (code >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10) {
		append_character(&scanner->decoded,
				 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)));
		return at + 12;
	}
	if (!code || (code >= 0xd800 && code <= 0xdfff)) {
		json_note_mend(scanner, MEND_ENCODING, at);
		vector_append(&scanner->decoded, at, 6);
	} else {
		append_character(&scanner->decoded, code);
	}
	return at + 6;
}

static void decode(struct json_scanner *scanner, const char *at, const char *end, bool has_escapes)
{
	byte_vector *out = &scanner->decoded;
	const char *first_wide = NULL;
	out->count = 0;
	vector_reserve(out, 1);
	while (at < end) {
		if (*at == '\\' && has_escapes) {
			at = decode_escape(scanner, at, end);
			continue;
		}
		if (*at == '"')
			json_note_mend(scanner, MEND_QUOTE, at);
		else if ((unsigned char)*at < ' ')
			json_note_mend(scanner, *at ? MEND_CONTROL : MEND_ENCODING, at);
		else if (*at & 0x80)
			first_wide = first_wide ?: at;
		if (*at)
			vector_push(out, *at);
		else
			vector_append(out, "\\x00", 4);
		at++;
	}
	if (!first_wide)
		return;
	vector_push(out, '\0');
	AUTO_FREE char *valid = text_valid_utf8(out->items);
	size_t size = strlen(valid);
	if (size != out->count - 1)
		json_note_mend(scanner, MEND_ENCODING, first_wide);
	out->count = 0;
	vector_append(out, valid, size);
}

bool json_decode_string(struct json_scanner *scanner, enum json_context context)
{
	const char *start = scanner->at + 1;
	const char *end = scanner->is_tolerant ? guess_end(scanner, context) : find_end(scanner);
	if (!end)
		return false;
	/* One false escape shows that nothing was escaped: C:\temp\x holds no tab. */
	const char *false_escape = find_false_escape(start, end);
	if (false_escape)
		json_note_mend(scanner, MEND_BACKSLASH, false_escape);
	decode(scanner, start, end, !false_escape);
	scanner->at = end + 1;
	return true;
}

void json_decode_bare(struct json_scanner *scanner, const char *start, const char *end)
{
	decode(scanner, start, end, false);
}
