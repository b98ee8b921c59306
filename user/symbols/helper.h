/* gpuobs's end of a symbol helper process. One thread uses it, and nothing it reads is trusted. */
#pragma once

#include "symbols/debug_files.h"
#include "symbols/lookup.h"

struct helper;

struct error *helper_start(struct helper **helper_out);
/* Kills it. Accepts NULL. */
void helper_destroy(struct helper *helper);

/* If one of these two fails, the next lookup does. */
void helper_open(struct helper *helper, uint64_t file_id, int fd, struct debug_files files);
void helper_close(struct helper *helper, uint64_t file_id);

/*
 * Fills the lookup's places. After an error the helper is of no more use. When `cancel_fd` becomes
 * readable, the code is ECANCELED.
 */
struct error *helper_look_up(struct helper *helper, uint64_t file_id, struct lookup *lookup,
			     int cancel_fd);
