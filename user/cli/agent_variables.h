/* The variables through which the vendors' libraries load the agent. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/* The agent that was built or installed with this gpuobs, to be freed. */
struct error *agent_find(char **path_out);
/*
 * Appends NAME=VALUE texts. What this process's own environment has in those variables stays in
 * effect beside the agent.
 */
struct error *agent_variables_list(const char *agent_path, text_vector *variables);
/* The same for a command, with the socket on which its agents report. That is to be freed. */
struct error *agent_variables_for_command(text_vector *variables, char **socket_name_out);
