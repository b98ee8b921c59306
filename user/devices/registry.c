#include "devices/registry.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/hashmap.h"
#include "base/vector.h"

/* The kernel's PROC_PID_INIT_INO. */
#define HOST_PID_NAMESPACE 0xeffffffcU
#define SAME_ERROR_NS NS_PER_S

/* Beside the counters. */
enum { SERIES_FREQUENCY = COUNTER_KINDS, SERIES_MEMORY };
enum { SERIES_PID_SHIFT = 32 };
/* No device ever has its bit, so several agents can name one. */
enum { RANK_OF_AGENTS = 31 };

struct device {
	struct device_identity identity;
	uint32_t ranks; /* A bit for each source that has listed it. */
};

struct registry {
	struct registry_options options;
	bool has_host_pids;
	struct device *devices[MAX_DEVICES];
	struct hashmap by_key;	     /* A device's number plus one, by rank and key. */
	struct hashmap owners;	     /* A rank, by series. */
	struct hashmap traced_since; /* The time of its first tracepoint, by series. */
	struct hashmap named_pids;   /* The hash of what was said of each. */
	struct hashmap ended_pids;   /* A set of those, which are to be forgotten next. */
	struct hashmap traced_xids;  /* The latest time, by device and number. */
};

struct registry *registry_create(const struct registry_options *options)
{
	struct registry *registry = NEW(struct registry);
	registry->options = *options;
	struct stat namespace;
	registry->has_host_pids =
		stat("/proc/self/ns/pid", &namespace) || namespace.st_ino == HOST_PID_NAMESPACE;
	return registry;
}

void registry_destroy(struct registry *registry)
{
	if (!registry)
		return;
	for (int device = 0; device < MAX_DEVICES; device++)
		free(registry->devices[device]);
	hashmap_deinit(&registry->by_key);
	hashmap_deinit(&registry->owners);
	hashmap_deinit(&registry->traced_since);
	hashmap_deinit(&registry->named_pids);
	hashmap_deinit(&registry->ended_pids);
	hashmap_deinit(&registry->traced_xids);
	free(registry);
}

bool registry_has_host_pids(const struct registry *registry)
{
	return registry->has_host_pids;
}

static void announce(const struct registry *registry, int number)
{
	const struct device_identity *identity = &registry->devices[number]->identity;
	struct pci_address address = pci_address(identity->bus_id);
	struct device_info info = { number, identity->name, identity->vendor, identity->uuid,
				    address.text };
	sink_emit(&registry->options.sink, (struct event){ EVENT_DEVICE, .device = &info });
}

static int create_device(struct registry *registry, const struct device_identity *identity,
			 int preferred)
{
	int number = registry->devices[preferred] ? 0 : preferred;
	while (number < MAX_DEVICES && registry->devices[number])
		number++;
	if (number == MAX_DEVICES)
		return NO_DEVICE;
	registry->devices[number] = NEW(struct device);
	registry->devices[number]->identity = *identity;
	announce(registry, number);
	return number;
}

/* Two devices of one back end stay two: both chips of a card can have the same address. */
static int find_match(const struct registry *registry, int rank,
		      const struct device_identity *identity)
{
	for (int number = 0; number < MAX_DEVICES; number++) {
		const struct device *device = registry->devices[number];
		if (device && !(device->ranks >> rank & 1) &&
		    identity_matches(&device->identity, identity))
			return number;
	}
	return NO_DEVICE;
}

static int recall(const struct registry *registry, uint64_t key)
{
	return (int)hashmap_get_number(&registry->by_key, key) - 1;
}

static int remember(struct registry *registry, uint64_t key, int number)
{
	if (number != NO_DEVICE)
		hashmap_put_number(&registry->by_key, key, number + 1);
	return number;
}

int registry_add(struct registry *registry, int rank, const struct device_identity *identity)
{
	uint64_t key = hash_string(identity->key, rank);
	int number = recall(registry, key);
	if (number == NO_DEVICE)
		number = find_match(registry, rank, identity);
	if (number == NO_DEVICE)
		number = create_device(registry, identity, 0);
	else if (identity_complete(&registry->devices[number]->identity, identity))
		announce(registry, number);
	if (number != NO_DEVICE)
		registry->devices[number]->ranks |= 1U << rank;
	return remember(registry, key, number);
}

int registry_add_by_agent(struct registry *registry, const struct device_identity *identity)
{
	uint64_t key = hash_string(identity->key, RANK_OF_AGENTS);
	/* CUDA does not say whether a UUID is a GPU's or a MIG instance's. */
	struct device_identity instance = { 0 };
	if (*identity->uuid)
		IDENTITY_SET(instance.uuid, "MIG%s", identity->uuid + strlen("GPU"));
	int number = recall(registry, key);
	if (number == NO_DEVICE)
		number = find_match(registry, RANK_OF_AGENTS, &instance);
	if (number == NO_DEVICE)
		number = find_match(registry, RANK_OF_AGENTS, identity);
	if (number == NO_DEVICE)
		number = create_device(registry, identity, 0);
	return remember(registry, key, number);
}

int registry_add_by_bus(struct registry *registry, const char *bus_id, const char *vendor)
{
	int number = recall(registry, hash_string(bus_id, RANK_OF_TRACEPOINTS));
	if (number != NO_DEVICE)
		return number;
	struct device_identity identity = { 0 };
	IDENTITY_SET(identity.key, "%s", bus_id);
	IDENTITY_SET(identity.bus_id, "%s", bus_id);
	IDENTITY_SET(identity.vendor, "%s", vendor);
	IDENTITY_SET(identity.name, "%s", *pci_address(bus_id).text ? "" : bus_id);
	identity_sanitize(&identity);
	return registry_add(registry, RANK_OF_TRACEPOINTS, &identity);
}

/* A SoC's driver calls its one GPU 0, whatever its card. PCI drivers give the card. */
static int find_by_kernel_id(const struct registry *registry, uint64_t kernel_id)
{
	int found = NO_DEVICE;
	for (int number = 0; number < MAX_DEVICES; number++) {
		if (!registry->devices[number])
			continue;
		const struct device_identity *identity = &registry->devices[number]->identity;
		if (!kernel_id && *identity->bus_id && !*pci_address(identity->bus_id).text)
			return number;
		if (identity->card_plus_one && identity->card_plus_one - 1U == kernel_id)
			found = number;
	}
	return found;
}

int registry_add_by_kernel_id(struct registry *registry, uint64_t kernel_id)
{
	enum { HIGHEST_KEPT_ID = 15 };
	uint64_t key = hash_bytes(&kernel_id, sizeof(kernel_id), 0);
	int number = recall(registry, key);
	if (number == NO_DEVICE)
		number = find_by_kernel_id(registry, kernel_id);
	if (number == NO_DEVICE)
		number = create_device(registry, &(struct device_identity){ 0 },
				       kernel_id <= HIGHEST_KEPT_ID ? (int)kernel_id : 0);
	return remember(registry, key, number);
}

const struct device_identity *registry_identity(const struct registry *registry, int rank,
						int device)
{
	const struct device *found = registry->devices[device];
	return found && (rank == ANY_RANK || found->ranks >> rank & 1) ? &found->identity : NULL;
}

static uint64_t series_key(int device, int series, int pid)
{
	return (uint64_t)pid << SERIES_PID_SHIFT | (uint64_t)device << 16 | series;
}

void registry_forget_sources(struct registry *registry)
{
	hashmap_deinit(&registry->owners);
	hashmap_deinit(&registry->traced_since);
}

/* Drops the entries whose keys, from that bit on, hold one of the pids. */
static void drop_pids(struct hashmap *map, int pid_shift, const struct hashmap *pids)
{
	struct hashmap kept = { 0 };
	hashmap_for_each(entry, map) {
		if (!hashmap_get_number(pids, entry->key >> pid_shift))
			hashmap_put_number(&kept, entry->key, entry->number);
	}
	hashmap_deinit(map);
	*map = kept;
}

void registry_forget_ended(struct registry *registry)
{
	struct hashmap just_ended = { 0 }, long_ended = { 0 };
	hashmap_for_each(entry, &registry->named_pids) {
		struct thread_info info;
		if (registry->options.find_target(registry->options.context, (int)entry->key,
						  &info))
			continue;
		bool is_known = hashmap_get_number(&registry->ended_pids, entry->key);
		hashmap_put_number(is_known ? &long_ended : &just_ended, entry->key, 1);
	}
	drop_pids(&registry->named_pids, 0, &long_ended);
	drop_pids(&registry->owners, SERIES_PID_SHIFT, &long_ended);
	drop_pids(&registry->traced_since, SERIES_PID_SHIFT, &long_ended);
	hashmap_deinit(&long_ended);
	hashmap_deinit(&registry->ended_pids);
	registry->ended_pids = just_ended;
}

bool registry_has_memory(const struct registry *registry, int device, int pid)
{
	return device != NO_DEVICE &&
	       hashmap_get_number(&registry->owners, series_key(device, SERIES_MEMORY, pid));
}

/* A source that does not see a process's work says 0, so a 0 takes no series from another. */
static bool claim(struct registry *registry, int rank, uint64_t key, bool is_blank)
{
	uint64_t owner = hashmap_get_number(&registry->owners, key);
	if (!is_blank && (!owner || (uint64_t)rank < owner))
		hashmap_put_number(&registry->owners, key, owner = rank);
	return !owner || owner == (uint64_t)rank;
}

/* Polled values arrive later than traced ones, and those from before the first still count. */
static bool claim_level(struct registry *registry, int rank, uint64_t time_ns, int series,
			struct device_level level)
{
	uint64_t key = series_key(level.device, series, level.pid);
	uint64_t traced_ns = hashmap_get_number(&registry->traced_since, key);
	if (rank != RANK_OF_TRACEPOINTS)
		return (!traced_ns || time_ns < traced_ns) &&
		       claim(registry, rank, key, level.pid && !level.value);
	if (!traced_ns)
		hashmap_put_number(&registry->traced_since, key, time_ns);
	return true;
}

/* A target that has exited still gets its last value, which is 0. */
static bool name_target(struct registry *registry, int pid, uint64_t time_ns, bool is_zero)
{
	struct thread_info info = { 0 };
	uint64_t named = hashmap_get_number(&registry->named_pids, pid);
	if (!registry->options.find_target(registry->options.context, pid, &info))
		return named && is_zero;
	uint64_t hash = hash_string(info.process_name, labels_hash(info.labels)) | 1;
	if (hash != named) {
		hashmap_put_number(&registry->named_pids, pid, hash);
		sink_emit(&registry->options.sink,
			  (struct event){ EVENT_PROCESS, time_ns - 1, .thread = &info });
	}
	return true;
}

void registry_put_counters(struct registry *registry, int rank, uint64_t time_ns,
			   const struct counter_values *values)
{
	struct counter_values own;
	own.device = values->device;
	own.count = 0;
	for (size_t i = 0; i < values->count; i++) {
		if (claim(registry, rank, series_key(values->device, values->items[i].counter, 0),
			  false))
			own.items[own.count++] = values->items[i];
	}
	if (own.count)
		sink_emit(&registry->options.sink,
			  (struct event){ EVENT_COUNTERS, time_ns, .counters = &own });
}

void registry_put_process(struct registry *registry, int rank, uint64_t time_ns,
			  const struct process_counter *sample)
{
	uint32_t series =
		hash_string(sample->engine, series_key(sample->device, sample->counter, 0));
	if (name_target(registry, sample->pid, time_ns, sample->value == 0) &&
	    claim(registry, rank, series_key(0, 0, sample->pid) | series, sample->value == 0))
		sink_emit(&registry->options.sink, (struct event){ EVENT_PROCESS_COUNTER, time_ns,
								   .process_counter = sample });
}

void registry_put_frequency(struct registry *registry, int rank, uint64_t time_ns,
			    struct device_level level)
{
	if (level.device != NO_DEVICE &&
	    claim_level(registry, rank, time_ns, SERIES_FREQUENCY, level))
		sink_emit(&registry->options.sink,
			  (struct event){ EVENT_FREQUENCY, time_ns, .level = &level });
}

bool registry_put_memory(struct registry *registry, int rank, uint64_t time_ns,
			 struct device_level level)
{
	if (level.device == NO_DEVICE ||
	    (level.pid && !name_target(registry, level.pid, time_ns, !level.value)) ||
	    !claim_level(registry, rank, time_ns, SERIES_MEMORY, level))
		return false;
	sink_emit(&registry->options.sink,
		  (struct event){ EVENT_MEMORY, time_ns, .level = &level });
	return true;
}

void registry_put_error(struct registry *registry, int rank, uint64_t time_ns,
			const struct device_error *error)
{
	if (error->device == NO_DEVICE)
		return;
	/* NVML reports what the tracepoint has, a moment later and without the message. */
	uint64_t key = (uint64_t)error->device << 32 | (uint32_t)error->xid;
	uint64_t traced_ns = hashmap_get_number(&registry->traced_xids, key);
	if (rank == RANK_OF_TRACEPOINTS)
		hashmap_put_number(&registry->traced_xids, key, time_ns);
	else if (traced_ns && time_ns < traced_ns + SAME_ERROR_NS)
		return;
	sink_emit(&registry->options.sink,
		  (struct event){ EVENT_DEVICE_ERROR, time_ns, .device_error = error });
}
