/* The texts of a trace that is being read, for one thread. */
#pragma once

#include "formats/perfetto/proto.h"

/* Valid UTF-8 of a limited length, to be freed. */
char *read_text(struct proto_span bytes);
/* The one copy of that text, which lasts as long as the program. */
const char *read_constant(const char *text);
/* There is no room for more, so that read_constant has given "?" for some. */
extern bool read_constants_are_full;
