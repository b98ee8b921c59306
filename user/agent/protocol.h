/*
 * What the agent and gpuobs agree on.
 *
 * The agent makes one sealed memfd for its process: a header, and a ring that any of its threads
 * may write. gpuobs wakes it by granting a lease, and keeps renewing that. When the lease runs out,
 * the agent is dormant, whatever has become of gpuobs. Times are the process's CLOCK_BOOTTIME.
 *
 * A service keeps its agent across upgrades of gpuobs, so any change here needs a new version.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define AGENT_LIBRARY "libgpuobs-agent.so"
#define AGENT_MEMORY_NAME "gpuobs-agent"
#define AGENT_MAGIC 0x746e6761736f7067ULL
#define AGENT_LEASE_NS 2000000000ULL

/* An abstract socket of the gpuobs that started the process, which takes the memfd. */
#define AGENT_SOCKET_VARIABLE "GPUOBS_AGENT_SOCKET"
/* What the user had in the vendors' variables, which hold one path each. */
#define AGENT_NEXT_CUDA_VARIABLE "GPUOBS_NEXT_CUDA_INJECTION"
#define AGENT_NEXT_NVTX_VARIABLE "GPUOBS_NEXT_NVTX_INJECTION"

enum {
	AGENT_PROTOCOL_VERSION = 1,
	AGENT_HEADER_BYTES = 64 << 10, /* Whole pages, of any size. */
	AGENT_SLOTS = 1 << 18,
	AGENT_SLOT_BYTES = 56,
	AGENT_MAX_NAME_BYTES = 16 << 10,
	AGENT_MAX_LABEL_BYTES = 1 << 10,
	AGENT_MAX_AWAITED_EVENTS = 256,
	AGENT_MAX_RECORD_BYTES = AGENT_MAX_NAME_BYTES + 64,
	/* The session of an agent that woke itself, because a gpuobs was about to come. */
	AGENT_FIRST_SESSION = 1,
};

enum agent_hook {
	AGENT_CUDA,
	AGENT_OPENCL,
	AGENT_NVTX,
	AGENT_SECOND_LOADER, /* Of OpenCL. It is refused. */
	AGENT_HOOKS,
};

enum agent_cuda_state {
	AGENT_CUDA_DORMANT,
	AGENT_CUDA_TRACING,
	AGENT_CUDA_NO_DRIVER,
	AGENT_CUDA_NO_CUPTI,
	AGENT_CUDA_UNKNOWN_VERSION, /* The detail is the version. */
	AGENT_CUDA_HELD,
	AGENT_CUDA_FAILED, /* The detail is CUPTI's result. */
	AGENT_CUDA_NO_THREAD,
	AGENT_CUDA_STATES,
};

/* A cache line for each party that writes often. */
struct agent_header {
	uint64_t magic;
	uint32_t version;
	uint32_t pid; /* This and all tids are as the process itself knows them. */
	uint64_t created_ns;
	_Atomic uint32_t hooks; /* A bit for each that a vendor's library has entered. */
	_Atomic uint32_t cuda_state, cuda_detail;
	_Atomic uint32_t cuda_session; /* The latest that CUPTI has been switched for. */
	char padding_1[24];

	_Atomic uint64_t awake_until_ns; /* 0 while it is dormant. */
	_Atomic uint32_t session; /* A futex. It changes when gpuobs comes, and when it goes. */
	_Atomic uint32_t wanted_hooks;
	char padding_2[48];

	_Atomic uint64_t tail; /* In slots, as is the head. Both only grow. */
	char padding_3[56];
	_Atomic uint64_t head;
	char padding_4[56];

	_Atomic uint64_t lost; /* Records that did not fit, or that CUPTI dropped. */
	_Atomic uint32_t lapses;
	char padding_5[52];
};

/* A record takes slots in a row. Once it is whole, the first gets its position plus one. */
struct agent_slot {
	_Atomic uint64_t stamp;
	char bytes[AGENT_SLOT_BYTES];
};

#define AGENT_MEMORY_BYTES (AGENT_HEADER_BYTES + AGENT_SLOTS * sizeof(struct agent_slot))

static inline struct agent_slot *agent_slot_at(struct agent_header *header, uint64_t position)
{
	return (struct agent_slot *)((char *)header + AGENT_HEADER_BYTES) + position % AGENT_SLOTS;
}

static inline uint64_t agent_slots_for(uint64_t bytes)
{
	return (bytes + AGENT_SLOT_BYTES - 1) / AGENT_SLOT_BYTES;
}

enum agent_record_kind {
	AGENT_RECORD_NAME,
	AGENT_RECORD_DEVICE,
	AGENT_RECORD_SUBMIT,
	AGENT_RECORD_DONE,
	AGENT_RECORD_RAN,
	AGENT_RECORD_WAIT,
	AGENT_RECORD_RANGE,
	AGENT_RECORD_FAILED,
	AGENT_RECORD_KINDS,
};

struct agent_record {
	uint16_t kind;
	uint16_t size; /* With what follows the structure. A text there has no NUL. */
	uint32_t tid;
};

/* A text follows. It comes before the first use of its id in each session. */
struct agent_name {
	struct agent_record record;
	uint64_t id;
};

/* What is unknown is zeros. */
struct agent_device {
	struct agent_record record;
	uint64_t id; /* CUDA's ordinal, or OpenCL's handle. */
	uint32_t hook, pci_vendor;
	uint8_t uuid[16];
	char name[96], pci_address[24];
};

enum agent_work_kind {
	AGENT_WORK_KERNEL,
	AGENT_WORK_COPY,
	AGENT_WORK_FILL,
	AGENT_WORK_MAP,
	AGENT_WORK_UNMAP,
	AGENT_WORK_MIGRATE,
	AGENT_WORK_GRAPH, /* Or any other launch of several kernels. */
	AGENT_WORK_KINDS,
};

enum agent_direction {
	AGENT_NO_DIRECTION,
	AGENT_HOST_TO_HOST,
	AGENT_HOST_TO_DEVICE,
	AGENT_DEVICE_TO_HOST,
	AGENT_DEVICE_TO_DEVICE,
	AGENT_PEER,
	AGENT_DIRECTIONS,
};

/* A name, size or shape that is unknown is zeros. */
struct agent_work {
	uint64_t id; /* Of its submission: CUPTI's correlation id, or a count. */
	uint64_t name, device;
	uint64_t stream; /* CUPTI's number, or OpenCL's handle. */
	uint64_t bytes;
	uint64_t grid[3]; /* In blocks for CUDA, and in work-items for OpenCL. */
	uint32_t block[3];
	uint8_t hook, kind, direction, is_in_graph;
};

/* From inside the call. CUDA's have only an id, a kind and a name, and may come for each layer. */
struct agent_submit {
	struct agent_record record;
	uint64_t time_ns; /* Before the driver saw the call. */
	uint64_t event;	  /* OpenCL's, if the program has it. */
	struct agent_work work;
};

/* An OpenCL command has ended. Its three times are on the device's clock, or 0. */
struct agent_done {
	struct agent_record record;
	uint64_t id, time_ns;
	uint64_t queued_ns, start_ns, end_ns;
};

/* CUDA work has ended. CUPTI has brought the times to the host's clock. */
struct agent_ran {
	struct agent_record record;
	uint64_t start_ns, end_ns;
	struct agent_work work;
};

/* The call of a CUDA submission has failed. No probe may have seen its result. */
struct agent_failed {
	struct agent_record record;
	uint64_t id;
};

/* From inside clWaitForEvents. Their handles follow. */
struct agent_wait {
	struct agent_record record;
	uint64_t time_ns;
};

enum agent_range_action {
	AGENT_PUSH,
	AGENT_POP,
	AGENT_START,
	AGENT_END,
	AGENT_MARK,
	AGENT_RANGE_ACTIONS,
};

/* Its message follows. */
struct agent_range {
	struct agent_record record;
	uint64_t time_ns;
	uint64_t object; /* The id of a started range, or else the domain's handle. */
	uint64_t domain_name;
	uint32_t action;
	uint32_t breaks; /* It changes when records may have gone missing. */
};

_Static_assert(sizeof(struct agent_header) == 320 && sizeof(struct agent_slot) == 64 &&
		       sizeof(struct agent_device) == 160 && sizeof(struct agent_submit) == 104 &&
		       sizeof(struct agent_done) == 48 && sizeof(struct agent_range) == 40,
	       "a change of layout needs a new AGENT_PROTOCOL_VERSION");
