/* Lists the runtimes that processes have loaded, and those installed in the usual places. */
#pragma once

#include "base/vector.h"

struct runtime_user {
	int pid;
	char *name;
};

struct found_runtime {
	char *titles, *path;
	size_t functions, stepped_functions;
	VECTOR(struct runtime_user) users;
};

typedef VECTOR(struct found_runtime) runtime_vector;

/* It only reads, and leaves out `skipped_pids`. */
void runtime_survey(const int_vector *skipped_pids, runtime_vector *runtimes);
void runtime_vector_deinit(runtime_vector *runtimes);
