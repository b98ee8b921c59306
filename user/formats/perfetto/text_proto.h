/* Reads protobuf's text format, without a schema. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum text_item_kind { ITEM_OPEN, ITEM_CLOSE, ITEM_STRING, ITEM_WORD };

struct text_item {
	enum text_item_kind kind;
	const char
		*path; /* The field's name after those of its parents, such as "buffers.size_kb". */
	const char *value;
	unsigned int line, column;
};

/* An error, also one from `visit`, starts with "FILE:LINE:COLUMN: ". */
struct error *text_proto_read(const char *path,
			      struct error *(*visit)(void *context, const struct text_item *item),
			      void *context);
