/* The ends of one sample's branches, on their way to being named frames. */
#pragma once

#include "stacks/points.h"

struct branch_ends;

/* Asks for their names. NULL if there are no branches. */
struct branch_ends *branch_ends_create(struct points *points, const struct address_space *space,
				       const struct branch *branches, size_t count);
/* Both accept NULL. */
void branch_ends_destroy(struct branch_ends *ends);
bool branch_ends_are_named(struct branch_ends *ends);
/* Lends the branches, with frames that have the names known by now. */
const struct branch *branch_ends_branches(struct branch_ends *ends);
