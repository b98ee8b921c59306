#include "python/line_table.h"

#include <limits.h>

enum {
	NO_LINE_STEP = -128,
	/* The kinds of entry from 3.11. Those below the first stay on the line. */
	KIND_SAME_LINE = 10,
	KIND_NO_COLUMNS = 13,
	KIND_LONG = 14,
	KIND_NO_LINE = 15,
	STARTS_ENTRY = 0x80,
	VARINT_CONTINUES = 0x40,
};

/* Each pair says where the next line starts. */
static int64_t line_in_3_9(struct cursor table, int64_t line, uint64_t offset)
{
	for (uint64_t start = 0; cursor_left(&table) >= 2;) {
		start += cursor_unsigned(&table, 1);
		if (start > offset)
			break;
		line += cursor_signed(&table, 1);
	}
	return line;
}

/* Each pair has a range's length and its line. */
static int64_t line_in_3_10(struct cursor table, int64_t line, uint64_t offset)
{
	for (uint64_t end = 0; cursor_left(&table) >= 2;) {
		end += cursor_unsigned(&table, 1);
		int64_t step = cursor_signed(&table, 1);
		line += step == NO_LINE_STEP ? 0 : step;
		if (end > offset)
			return step == NO_LINE_STEP ? 0 : line;
	}
	return 0;
}

static int64_t read_line_step(struct cursor *table)
{
	uint64_t value = 0, byte = VARINT_CONTINUES;
	for (unsigned int shift = 0; shift < 36 && byte & VARINT_CONTINUES; shift += 6) {
		byte = cursor_unsigned(table, 1);
		value |= (byte & (VARINT_CONTINUES - 1)) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

static int64_t line_in_locations(struct cursor table, int64_t line, uint64_t position)
{
	for (uint64_t end = 0; cursor_left(&table);) {
		uint64_t head = cursor_unsigned(&table, 1), kind = head >> 3 & 0xf;
		if (!(head & STARTS_ENTRY))
			continue;
		if (kind == KIND_NO_COLUMNS || kind == KIND_LONG)
			line += read_line_step(&table);
		else if (kind >= KIND_SAME_LINE && kind != KIND_NO_LINE)
			line += (int64_t)kind - KIND_SAME_LINE;
		end += (head & 7) + 1;
		if (end > position)
			return kind == KIND_NO_LINE ? 0 : line;
	}
	return 0;
}

int python_line_at(unsigned int minor_version, struct cursor table, int first_line,
		   uint32_t position)
{
	int64_t line = minor_version == 9    ? line_in_3_9(table, first_line, position * 2ULL)
		       : minor_version == 10 ? line_in_3_10(table, first_line, position * 2ULL)
					     : line_in_locations(table, first_line, position);
	return line > 0 && line <= INT_MAX ? (int)line : 0;
}
