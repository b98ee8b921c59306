/* What the files of the timed_opencl workload share. */
#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "workloads/step_runner.h"

extern cl_device_id device;
extern cl_context context;
extern cl_program program;

cl_command_queue create_queue(cl_command_queue_properties flags);
/* Each of its work-items takes as many turns as its second argument says. */
cl_kernel create_kernel(const char *name, cl_uint turns);

/* These are in timed_opencl_checks.c. */
void enqueue_every_command(const char *value);
void print_what_it_sees(const char *value);
void churn_queues(const char *value);
