/* Tells BPF where one process's interpreter is. The prober does that before it attaches. */
#pragma once

#include "capture/programs.h"
#include "process/address_space.h"

/* A zeroed one has no interpreter. */
struct python_target {
	struct mapping mapping;
	bool is_published;
};

/* Call this with the mapping of a module that has an interpreter. */
void python_target_note(struct python_target *target, const struct mapping *mapping);
/* Does nothing the second time. Warns, once for each file, if the version is unknown. */
void python_target_publish(struct python_target *target, const struct programs *programs, int pid);
void python_target_forget(struct python_target *target, const struct programs *programs, int pid);
