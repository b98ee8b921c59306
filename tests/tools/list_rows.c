/* Prints each row of the probe tables as a line of JSON. Positions count from 1. */
#include <stdio.h>

#include "runtimes/catalog.h"

static void print_positions(const struct row *row)
{
	static const char *const names[FIELD_KINDS] = {
		[FIELD_KERNEL] = "kernel",   [FIELD_STREAM] = "stream",
		[FIELD_ADDRESS] = "address", [FIELD_EVENT] = "event",
		[FIELD_GRAPH] = "graph",     [FIELD_NAME] = "name",
		[FIELD_HANDLES] = "handles", [FIELD_COUNT] = "count",
		[FIELD_ORDINAL] = "ordinal", [FIELD_OBJECT] = "object",
		[FIELD_BLOCK_X] = "x",	     [FIELD_BLOCK_Y] = "y",
		[FIELD_BLOCK_Z] = "z",	     [FIELD_COMMUNICATOR] = "communicator",
	};
	printf("{\"out\": %d", row->out);
	for (int field = 0; field < FIELD_KINDS; field++) {
		if (names[field] && row_has(row, field))
			printf(", \"%s\": %d", names[field], row->fields[field].slot + 1);
	}
	putchar('}');
}

int main(void)
{
	for (size_t id = 0; catalog_probe(id); id++) {
		const struct probe *probe = catalog_probe(id);
		const struct row *row = probe->row;
		if (probe->per_thread_stream)
			continue;
		printf("{\"table\": \"%s\", \"function\": \"%s\", \"symbol\": \"%s\", "
		       "\"category\": \"%s\", \"positions\": ",
		       probe->runtime->title, row->function,
		       row->symbol ? row->symbol : row->function,
		       row_is_silent(row) ? "" : category_name(row->category));
		print_positions(row);
		puts("}");
	}
}
