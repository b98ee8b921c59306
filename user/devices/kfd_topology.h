/* The GPUs that AMD's compute driver lists, which a GPU that is partitioned does several times. */
#pragma once

#include <stdint.h>

#include "base/vector.h"
#include "devices/identity.h"

struct kfd_node {
	uint32_t id; /* 0 if the node may not be read, and then nothing else is known. */
	struct pci_address address;
	int render_minor;
	uint64_t unique_id; /* Or 0. */
};
typedef VECTOR(struct kfd_node) kfd_node_vector;

/* In the driver's order. */
kfd_node_vector kfd_list_nodes(const char *sysfs);
