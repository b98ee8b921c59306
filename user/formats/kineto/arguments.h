/* Finds values among the arguments and facts of a Kineto trace. */
#pragma once

#include "event/foreign.h"

/* Both return NULL if there is none. */
const struct foreign_arg *foreign_find(const struct foreign_args *args, const char *name);
const char *foreign_text(const struct foreign_args *args, const char *name);

/* Both leave the result alone if there is none. ROCm writes some numbers as texts. */
bool foreign_count(const struct foreign_args *args, const char *name, uint64_t *count_out);
bool foreign_rank(const struct foreign_args *facts, int64_t *rank_out);
