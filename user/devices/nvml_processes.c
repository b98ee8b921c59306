#include "devices/nvml_processes.h"

#include "base/clock.h"

#define LOAD_LIFETIME_NS (2 * NS_PER_S)

enum { MAX_PROCESSES = 4096 };

void nvml_put_process_memory(struct readings *readings, int device, nvml_handle handle)
{
	if (!readings_want(readings, COUNTER_PROCESS_MEMORY))
		return;
	/* Not _v3, whose entries had another size in some drivers. The buffer has room to spare. */
	__typeof__(nvml_api.DeviceGetComputeRunningProcesses_v2)
		const lists[] = { nvml_api.DeviceGetComputeRunningProcesses_v2,
				  nvml_api.DeviceGetGraphicsRunningProcesses_v2,
				  nvml_api.DeviceGetMPSComputeRunningProcesses_v2 };
	static struct nvml_process processes[2 * MAX_PROCESSES];
	bool is_complete = true;
	for (size_t list = 0; list < ARRAY_SIZE(lists); list++) {
		uint32_t count = MAX_PROCESSES;
		bool is_read = lists[list] && !lists[list](handle, &count, processes) &&
			       count <= MAX_PROCESSES;
		is_complete = is_complete && (is_read || list);
		for (uint32_t i = 0; is_read && i < count; i++) {
			uint64_t bytes = processes[i].bytes;
			readings_put_process(readings, device, COUNTER_PROCESS_MEMORY,
					     (struct process_value){
						     (int)processes[i].pid,
						     bytes == UINT64_MAX ? NAN : (double)bytes });
			processes[i] = (struct nvml_process){ 0 };
		}
	}
	readings_end_processes(readings, device, COUNTER_PROCESS_MEMORY, is_complete);
}

static int compare_loads(const void *left, const void *right)
{
	const struct nvml_process_load *a = left, *b = right;
	return COMPARE(b->time_us, a->time_us);
}

void nvml_put_process_load(struct readings *readings, struct nvml_gpu *gpu)
{
	static struct nvml_process_load loads[MAX_PROCESSES];
	uint32_t count = MAX_PROCESSES;
	int result =
		CALL(DeviceGetProcessUtilization, gpu->handle, loads, &count, gpu->last_load_us);
	/* Either all are idle, or the driver has not taken its next sample yet. */
	if (result == NVML_NOT_FOUND && clock_now_ns() - gpu->last_load_ns < LOAD_LIFETIME_NS)
		return;
	count = result || count > MAX_PROCESSES ? 0 : count;
	qsort(loads, count, sizeof(*loads), compare_loads);
	for (uint32_t i = 0; i < count; i++)
		readings_put_process(readings, gpu->device, COUNTER_PROCESS_UTILISATION,
				     (struct process_value){ (int)loads[i].pid, loads[i].sm });
	if (count) {
		gpu->last_load_us = loads[0].time_us;
		gpu->last_load_ns = clock_now_ns();
	}
	readings_end_processes(readings, gpu->device, COUNTER_PROCESS_UTILISATION,
			       !result || result == NVML_NOT_FOUND);
}
