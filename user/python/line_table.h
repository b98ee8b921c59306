/* CPython's three encodings of which line an instruction came from. */
#pragma once

#include "base/cursor.h"

/* `position` counts code units of two bytes. Returns 0 for an instruction without a line. */
int python_line_at(unsigned int minor_version, struct cursor table, int first_line,
		   uint32_t position);
