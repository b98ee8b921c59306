/* The texts of NVTX's domains and registered strings, which may be used long after they were made.
 */
#pragma once

#include <wchar.h>

#include "agent/channel.h"

/* Stands for the domain of a domain's own name. */
#define NVTX_NO_DOMAIN ((const void *)-1)

/* Room for one more byte than gpuobs shows, which tells it that the text is cut. */
struct utf8_text {
	char bytes[AGENT_MAX_LABEL_BYTES + 8];
};

/* Returns the text in `buffer`, or NULL for NULL. */
const char *nvtx_text_of_wide(const wchar_t *wide, struct utf8_text *buffer);

/* Returns `handle`, which is another tool's; or if that is NULL, a new one. */
const void *nvtx_texts_keep(const void *domain, const void *handle, const char *text);
/* NULL if it is unknown. */
const char *nvtx_texts_find(const void *domain, const void *handle);
