/*
 * Names a function of an OpenCL driver by its place in the driver's dispatch table. The loader
 * jumps there and leaves no frame, and drivers are stripped.
 */
#pragma once

#include "stuck/process_view.h"

/* A zeroed one has not been searched for yet. */
struct opencl_tables {
	bool is_searched;
	struct hashmap names; /* By a function's address. */
};

void opencl_tables_deinit(struct opencl_tables *tables);
/* Of the function that starts at the address. Constant; NULL if it is in no table. */
const char *opencl_tables_name(struct opencl_tables *tables, struct process_view *view,
			       uint64_t address);
