#pragma once

#include "runtimes/decode.h"

/* Adds the operation, the type, the reduction and the size in bytes. */
void decode_collective(const struct row *row, const struct field_values *fields,
		       struct call_args *args);
