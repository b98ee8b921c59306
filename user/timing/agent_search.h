/*
 * Looks for an agent's memory among a process's mappings. That takes the process's memory lock, so
 * each search has a thread of its own, which is left behind if the process is wedged.
 */
#pragma once

#include "base/error.h"

struct agent_search;

/* NULL if too many are under way. */
struct agent_search *agent_search_start(int pid);
/* Accepts NULL. */
void agent_search_destroy(struct agent_search *search);

enum { SEARCH_GOES_ON = -1 };
/* Gives SEARCH_GOES_ON; or 0 with a descriptor; or ENOENT if there is none; or another errno. */
int agent_search_take(struct agent_search *search, int *fd_out);
