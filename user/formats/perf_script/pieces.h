/* Parts of a line of text, which they do not own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A zeroed one is empty. */
struct piece {
	const char *at, *end;
};

/* For "%.*s". */
#define PIECE_ARGS(piece) (int)piece_size(piece), (piece).at ? (piece).at : ""

static inline bool is_blank(char character)
{
	return character == ' ' || character == '\t';
}

static inline struct piece piece_of(const char *text)
{
	return (struct piece){ text, text + strlen(text) };
}

static inline size_t piece_size(struct piece piece)
{
	return (size_t)(piece.end - piece.at);
}

static inline bool piece_is(struct piece piece, const char *text)
{
	return piece_size(piece) == strlen(text) &&
	       (!*text || !memcmp(piece.at, text, strlen(text)));
}

/* NULL if it is not there. */
static inline const char *piece_find(struct piece piece, const char *text)
{
	return piece_size(piece) ? memmem(piece.at, piece_size(piece), text, strlen(text)) : NULL;
}

static inline struct piece piece_trimmed(struct piece piece)
{
	while (piece.at < piece.end && is_blank(*piece.at))
		piece.at++;
	while (piece.at < piece.end && is_blank(piece.end[-1]))
		piece.end--;
	return piece;
}

/* Each of the following moves the piece's start or end past what it takes, if that is there. */
static inline bool piece_take(struct piece *piece, const char *start)
{
	size_t size = strlen(start);
	if (piece_size(*piece) < size || memcmp(piece->at, start, size) != 0)
		return false;
	piece->at += size;
	return true;
}

static inline bool piece_take_end(struct piece *piece, const char *end)
{
	size_t size = strlen(end);
	if (piece_size(*piece) < size || memcmp(piece->end - size, end, size) != 0)
		return false;
	piece->end -= size;
	return true;
}

/* With the blanks before it. Empty at the end. */
static inline struct piece piece_take_word(struct piece *piece)
{
	while (piece->at < piece->end && is_blank(*piece->at))
		piece->at++;
	const char *start = piece->at;
	while (piece->at < piece->end && !is_blank(*piece->at))
		piece->at++;
	return (struct piece){ start, piece->at };
}

static inline unsigned int digit_value(char character)
{
	unsigned int digit = (unsigned char)character - (unsigned int)'0';
	unsigned int letter = ((unsigned char)character | 0x20U) - 'a';
	return digit < 10 ? digit : letter < 6 ? letter + 10 : 16;
}

/* Digits of base 10 or 16 that fit 64 bits. */
static inline bool piece_take_number(struct piece *piece, unsigned int base, uint64_t *number_out)
{
	const char *at = piece->at;
	uint64_t number = 0;
	for (; at < piece->end && digit_value(*at) < base; at++) {
		if (__builtin_mul_overflow(number, base, &number) ||
		    __builtin_add_overflow(number, digit_value(*at), &number))
			return false;
	}
	if (at == piece->at)
		return false;
	piece->at = at;
	*number_out = number;
	return true;
}

/* With or without "0x". */
static inline bool piece_take_hex(struct piece *piece, uint64_t *number_out)
{
	struct piece rest = *piece;
	piece_take(&rest, "0x");
	if (!piece_take_number(&rest, 16, number_out))
		return false;
	*piece = rest;
	return true;
}

/* A pid, a tid or a CPU, which perf gives as -1 where there is none. */
static inline bool piece_take_id(struct piece *piece, int *id_out)
{
	struct piece rest = *piece;
	uint64_t number;
	bool is_negative = piece_take(&rest, "-");
	if (!piece_take_number(&rest, 10, &number) || number > (is_negative ? 1 : INT32_MAX))
		return false;
	*piece = rest;
	*id_out = is_negative ? -1 : (int)number;
	return true;
}
