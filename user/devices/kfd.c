/* What each compute process uses of AMD's GPUs, from the KFD driver's files. */
#include <fcntl.h>

#include "base/file.h"
#include "base/hashmap.h"
#include "devices/backend.h"
#include "devices/kfd_topology.h"
#include "devices/sysfs.h"

/* A GPU that is partitioned has several nodes. */
struct gpu {
	int device;
	struct pci_address address;
	VECTOR(uint32_t) node_ids;
};

struct totals {
	struct rate copying, evicted;
};

struct kfd {
	int processes_fd;
	VECTOR(struct gpu) gpus;
	struct hashmap totals; /* By device and pid. */
};

static const enum counter counters[] = { COUNTER_PROCESS_MEMORY, COUNTER_PROCESS_COMPUTE_UNITS,
					 COUNTER_PROCESS_UTILISATION, COUNTER_PROCESS_EVICTED };

static void add_node(struct kfd *kfd, struct readings *readings, uint32_t id,
		     struct pci_address address)
{
	vector_for_each(gpu, &kfd->gpus) {
		if (!strcmp(gpu->address.text, address.text)) {
			vector_push(&gpu->node_ids, id);
			return;
		}
	}
	struct device_identity identity = { .vendor = "AMD" };
	IDENTITY_SET(identity.key, "%s", address.text);
	IDENTITY_SET(identity.bus_id, "%s", address.text);
	struct gpu gpu = { readings_add_device(readings, &identity), address };
	vector_push(&gpu.node_ids, id);
	vector_push(&kfd->gpus, gpu);
}

static struct error *open_kfd(const struct backend_options *options, struct readings *readings,
			      void **state_out)
{
	struct kfd *kfd = *state_out = NEW(struct kfd);
	AUTO_FREE char *processes = must_format("%s/class/kfd/kfd/proc", options->sysfs);
	kfd->processes_fd = sysfs_folder(AT_FDCWD, processes);
	kfd_node_vector nodes = kfd_list_nodes(options->sysfs);
	vector_for_each(node, &nodes) {
		if (node->id && *node->address.text)
			add_node(kfd, readings, node->id, node->address);
	}
	vector_deinit(&nodes);
	return kfd->gpus.count && kfd->processes_fd >= 0 ? NULL : backend_absent();
}

static double read_over_nodes(const struct readings *readings, enum counter counter, int process_fd,
			      const struct gpu *gpu, const char *prefix, const char *suffix)
{
	double total = NAN;
	vector_for_each(id, &gpu->node_ids) {
		AUTO_FREE char *path = must_format("%s%u%s", prefix, *id, suffix);
		double value =
			readings_want(readings, counter) ? sysfs_number(process_fd, path) : NAN;
		total = isnan(total) ? value : isnan(value) ? total : total + value;
	}
	return total;
}

static void put_share(struct readings *readings, const struct gpu *gpu, enum counter counter,
		      struct process_value share, struct rate *rate)
{
	share.value = clamp_percent(100 * rate_update(rate, share.value, &share.since_ns));
	readings_put_process(readings, gpu->device, counter, share);
}

static void put_process(struct readings *readings, const struct gpu *gpu, int pid, int fd,
			struct totals *totals)
{
	double bytes = read_over_nodes(readings, COUNTER_PROCESS_MEMORY, fd, gpu, "vram_", "");
	readings_put_process(readings, gpu->device, COUNTER_PROCESS_MEMORY,
			     (struct process_value){ pid, bytes });
	double units = read_over_nodes(readings, COUNTER_PROCESS_COMPUTE_UNITS, fd, gpu, "stats_",
				       "/cu_occupancy");
	readings_put_process(readings, gpu->device, COUNTER_PROCESS_COMPUTE_UNITS,
			     (struct process_value){ pid, units });
	double copying_us =
		read_over_nodes(readings, COUNTER_PROCESS_UTILISATION, fd, gpu, "sdma_", "");
	put_share(readings, gpu, COUNTER_PROCESS_UTILISATION,
		  (struct process_value){ pid, copying_us / 1e6, "sdma" }, &totals->copying);
	double evicted_ms = read_over_nodes(readings, COUNTER_PROCESS_EVICTED, fd, gpu, "stats_",
					    "/evicted_ms");
	put_share(readings, gpu, COUNTER_PROCESS_EVICTED,
		  (struct process_value){ pid, evicted_ms / 1e3 }, &totals->evicted);
}

static void sample_processes(void *state, struct readings *readings)
{
	struct kfd *kfd = state;
	int_vector targets = { 0 };
	readings_copy_targets(&targets);
	struct hashmap kept = { 0 };
	glob_t folders = sysfs_glob(file_path_of(kfd->processes_fd).text, "[1-9]*");
	for (size_t i = 0; i < folders.gl_pathc; i++) {
		const char *name = basename(folders.gl_pathv[i]);
		int pid = (int)strtol(name, NULL, 10);
		AUTO_CLOSE int fd =
			int_vector_has(&targets, pid) ? sysfs_folder(kfd->processes_fd, name) : -1;
		for (size_t j = 0; j < kfd->gpus.count && fd >= 0; j++) {
			uint64_t key = (uint64_t)pid << 32 | j;
			struct totals *totals = hashmap_remove(&kfd->totals, key);
			totals = totals ? totals : NEW(struct totals);
			put_process(readings, &kfd->gpus.items[j], pid, fd, totals);
			free(hashmap_put(&kept, key, totals));
		}
	}
	globfree(&folders);
	vector_deinit(&targets);
	hashmap_free_all(&kfd->totals);
	kfd->totals = kept;
	vector_for_each(gpu, &kfd->gpus) {
		for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
			readings_end_processes(readings, gpu->device, counters[i], true);
	}
}

/* Some of these reads wait for a kernel worker, or scan the chip's queues. */
const struct backend kfd_backend = {
	.name = "KFD",
	.glob = "class/kfd/kfd/proc",
	.gives_host_pids = true,
	.open = open_kfd,
	.paces = { { sample_processes, 250 * NS_PER_MS, PROCESS_COUNTERS } },
};
