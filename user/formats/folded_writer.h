/* The sink that counts calls by their stacks; or CPU samples, if there is no call. */
#pragma once

#include "formats/output.h"

/* `name` says in a warning what has neither. It is lent. */
struct format_writer folded_writer_create(struct output *output, const char *name);
