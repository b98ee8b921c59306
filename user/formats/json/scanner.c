#include "formats/json/scanner.h"

#include <strings.h>

#include "base/text.h"

#define EACH_BYTE(value) (0x0101010101010101ULL * (value))

/* The first quote, backslash, control character or byte beyond ASCII. */
static inline const char *after_plain_text(const char *at)
{
	for (;; at += 8) {
		uint64_t word;
		memcpy(&word, at, sizeof(word));
		/* A borrow can only mark bytes after the first that is rightly marked. */
		uint64_t marks = word | (word - EACH_BYTE(' ')) |
				 ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
				 ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1));
		marks &= EACH_BYTE(0x80);
		if (marks)
			return at + __builtin_ctzll(marks) / 8;
	}
}

static inline bool scan_plain_string(struct json_scanner *scanner, struct json_text *text_out)
{
	const char *start = scanner->at + 1, *end = after_plain_text(start);
	if (*end != '"' || scanner->is_tolerant)
		return false;
	*text_out = (struct json_text){ start, (size_t)(end - start) };
	scanner->at = end + 1;
	return true;
}

static struct json_text end_scratch_text(struct json_scanner *scanner, size_t start)
{
	vector_push(&scanner->scratch, '\0');
	return (struct json_text){ scanner->scratch.items + start,
				   scanner->scratch.count - start - 1 };
}

static struct json_text keep_decoded(struct json_scanner *scanner)
{
	size_t start = scanner->scratch.count;
	vector_append(&scanner->scratch, scanner->decoded.items, scanner->decoded.count);
	return end_scratch_text(scanner, start);
}

static inline bool scan_string(struct json_scanner *scanner, enum json_context context,
			       struct json_text *text_out)
{
	if (scan_plain_string(scanner, text_out))
		return true;
	if (!json_decode_string(scanner, context))
		return false;
	*text_out = keep_decoded(scanner);
	return true;
}

static inline bool is_digit(char byte)
{
	return byte >= '0' && byte <= '9';
}

static inline const char *after_digits(const char *at)
{
	while (is_digit(*at))
		at++;
	return at;
}

/* As far as it is one by JSON's grammar. */
static inline const char *after_number(const char *start)
{
	const char *at = start + (*start == '-');
	if (!is_digit(*at))
		return start;
	at = *at == '0' ? at + 1 : after_digits(at);
	if (*at == '.' && is_digit(at[1]))
		at = after_digits(at + 1);
	if (*at == 'e' || *at == 'E') {
		const char *exponent = at + 1 + (at[1] == '-' || at[1] == '+');
		if (is_digit(*exponent))
			at = after_digits(exponent);
	}
	return at;
}

static inline bool ends_word(char byte)
{
	return byte == ',' || byte == '}' || byte == ']' || (unsigned char)byte <= ' ';
}

static enum json_kind kind_of_word(struct json_text word)
{
	if (json_text_is(word, "true") || json_text_is(word, "false"))
		return JSON_BOOL;
	if (json_text_is(word, "null"))
		return JSON_OTHER;
	size_t sign = *word.bytes == '-', size = word.size - sign;
	const char *letters = word.bytes + sign;
	bool is_number = ((size == 3 || size == 8) && !strncasecmp(letters, "infinity", size)) ||
			 (size == 3 && !strncasecmp(letters, "nan", size));
	return is_number ? JSON_NUMBER : JSON_ABSENT;
}

/* Kineto pastes metadata in as it is, be it empty or without quotes. */
static bool mend_word(struct json_scanner *scanner, struct json_value *value_out)
{
	const char *start = scanner->at, *end = start + strcspn(start, ",{}[]\"\n");
	scanner->at = end;
	if (!*end || *end == '{' || *end == '[' || *end == '"')
		return false;
	while (end > start && json_is_blank(end[-1]))
		end--;
	json_note_mend(scanner, end == start ? MEND_NO_VALUE : MEND_BARE_WORD, start);
	if (end == start) {
		*value_out = (struct json_value){ JSON_OTHER, { "null", 4 } };
		return true;
	}
	json_decode_bare(scanner, start, end);
	*value_out = (struct json_value){ JSON_TEXT,
					  { scanner->decoded.items, scanner->decoded.count } };
	return true;
}

/* A value without quotes or brackets. If it gives a string, that is in `decoded`. */
static inline bool scan_word(struct json_scanner *scanner, struct json_value *value_out)
{
	const char *start = scanner->at, *end = after_number(start);
	enum json_kind kind = JSON_NUMBER;
	if (end == start || !ends_word(*end)) {
		while (!ends_word(*end) && end - start < 16)
			end++;
		kind = kind_of_word((struct json_text){ start, (size_t)(end - start) });
	}
	if (kind == JSON_ABSENT)
		return scanner->is_tolerant && mend_word(scanner, value_out);
	*value_out = (struct json_value){ kind, { start, (size_t)(end - start) } };
	scanner->at = end;
	return true;
}

/* Goes past the comma before an item, or past `closer`. */
static inline enum json_step next_item(struct json_scanner *scanner, bool is_first, char closer)
{
	const char *first = json_after_blanks(scanner->at), *at = first;
	size_t commas = 0;
	for (; *at == ','; at = json_after_blanks(at + 1))
		commas++;
	scanner->at = at;
	if (*at == closer) {
		scanner->at++;
		return JSON_CLOSED;
	}
	if (commas == !is_first)
		return JSON_GOES_ON;
	if (!scanner->is_tolerant || (!commas && closer == ']'))
		return JSON_FAILED;
	json_note_mend(scanner, MEND_COMMA, first);
	return JSON_GOES_ON;
}

static inline bool pass_colon(struct json_scanner *scanner)
{
	scanner->at = json_after_blanks(scanner->at);
	if (*scanner->at != ':')
		return false;
	scanner->at = json_after_blanks(scanner->at + 1);
	return true;
}

enum json_step json_next_member(struct json_scanner *scanner, bool is_first,
				struct json_text *key_out)
{
	enum json_step step = next_item(scanner, is_first, '}');
	if (step != JSON_GOES_ON)
		return step;
	bool has_key = *scanner->at == '"' && scan_string(scanner, JSON_AS_KEY, key_out) &&
		       pass_colon(scanner);
	return has_key ? JSON_GOES_ON : JSON_FAILED;
}

static void copy_quoted(byte_vector *out, struct json_text text)
{
	vector_push(out, '"');
	for (const char *at = text.bytes; at < text.bytes + text.size; at++) {
		if (*at == '"' || *at == '\\')
			vector_push(out, '\\');
		if ((unsigned char)*at < ' ')
			text_append_format(out, "\\u%04x", *at);
		else
			vector_push(out, *at);
	}
	vector_push(out, '"');
}

static bool copy_string(struct json_scanner *scanner, enum json_context context)
{
	struct json_text text;
	if (scan_plain_string(scanner, &text)) {
		vector_append(&scanner->scratch, text.bytes - 1, text.size + 2);
		return true;
	}
	if (!json_decode_string(scanner, context))
		return false;
	copy_quoted(&scanner->scratch,
		    (struct json_text){ scanner->decoded.items, scanner->decoded.count });
	return true;
}

static bool copy_word(struct json_scanner *scanner)
{
	struct json_value word;
	if (!scan_word(scanner, &word))
		return false;
	/* Only a string can hold inf and nan in valid JSON. */
	if (word.kind == JSON_TEXT ||
	    (word.kind == JSON_NUMBER && !is_digit(word.text.bytes[word.text.size - 1])))
		copy_quoted(&scanner->scratch, word.text);
	else
		vector_append(&scanner->scratch, word.text.bytes, word.text.size);
	return true;
}

static bool copy_scalar(struct json_scanner *scanner, char closer)
{
	if (*scanner->at != '"')
		return copy_word(scanner);
	return copy_string(scanner, closer == ']' ? JSON_IN_ARRAY : JSON_IN_OBJECT);
}

static bool copy_key(struct json_scanner *scanner)
{
	if (*scanner->at != '"' || !copy_string(scanner, JSON_AS_KEY) || !pass_colon(scanner))
		return false;
	vector_push(&scanner->scratch, ':');
	return true;
}

static bool copy_nested(struct json_scanner *scanner)
{
	char closers[JSON_MAX_DEPTH];
	size_t depth = 0;
	for (;;) {
		char first = *scanner->at;
		bool is_first = first == '[' || first == '{';
		if (is_first && depth == JSON_MAX_DEPTH) {
			scanner->is_too_deep = true;
			return false;
		}
		if (is_first) {
			closers[depth++] = first == '[' ? ']' : '}';
			vector_push(&scanner->scratch, *scanner->at++);
		} else if (!depth || !copy_scalar(scanner, closers[depth - 1])) {
			return false;
		}

		enum json_step step;
		while ((step = next_item(scanner, is_first, closers[depth - 1])) == JSON_CLOSED) {
			vector_push(&scanner->scratch, closers[--depth]);
			is_first = false;
			if (!depth)
				return true;
		}
		if (!is_first)
			vector_push(&scanner->scratch, ',');
		if (step == JSON_FAILED || (closers[depth - 1] == '}' && !copy_key(scanner)))
			return false;
	}
}

bool json_scan_value(struct json_scanner *scanner, struct json_value *value_out)
{
	char first = *scanner->at;
	if (first == '"') {
		value_out->kind = JSON_TEXT;
		return scan_string(scanner, JSON_IN_OBJECT, &value_out->text);
	}
	if (first == '[' || first == '{') {
		size_t start = scanner->scratch.count;
		if (!copy_nested(scanner))
			return false;
		*value_out = (struct json_value){ JSON_OTHER, end_scratch_text(scanner, start) };
		return true;
	}
	if (!scan_word(scanner, value_out))
		return false;
	if (value_out->kind == JSON_TEXT)
		value_out->text = keep_decoded(scanner);
	return true;
}
