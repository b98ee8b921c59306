/* Plays the pieces of a plan as one trace: each cut to its range, and several as its parts. */
#pragma once

#include "convert/plan.h"

struct error *merge_play(const struct plan *plan, const struct sink *sink);
