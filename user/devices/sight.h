/*
 * All that decides which devices one API shows to a process: its variables, the device files that
 * it has, and those that its driver keeps open.
 */
#pragma once

#include "devices/kfd_topology.h"
#include "process/environment.h"
#include "runtimes/row.h"

enum sight_variable {
	CUDA_VISIBLE_DEVICES,
	CUDA_DEVICE_ORDER,
	CUDA_MPS_PIPE_DIRECTORY,
	NVIDIA_VISIBLE_DEVICES,
	HIP_VISIBLE_DEVICES,
	ROCR_VISIBLE_DEVICES,
	ASCEND_RT_VISIBLE_DEVICES,
	ZE_AFFINITY_MASK,
	SIGHT_VARIABLES
};

/* A zeroed one is of a process that could not be looked at. */
struct sight {
	bool is_taken, has_variables;
	bool has_own_dev; /* Its /dev is not gpuobs's. */
	struct variable variables[SIGHT_VARIABLES];
	/* Of the vendor's device files. */
	int_vector minors, open_minors;

	/* Each of these is for one API. */
	size_t gpus_of_machine; /* NVIDIA's. */
	size_t mig_files;	/* A MIG instance needs two. */
	kfd_node_vector kfd_nodes;
	VECTOR(struct pci_address) open_intel_gpus;
	bool may_use_mps, is_batch_job, has_open_npu;
};

/* Opens no device. It takes the process's memory lock, and so may block for good. */
void sight_take(int pid, const struct address_space *space, enum api api, const char *sysfs,
		struct sight *sight);
void sight_deinit(struct sight *sight);

static inline const char *sight_value(const struct sight *sight, enum sight_variable variable)
{
	return sight->variables[variable].value;
}
