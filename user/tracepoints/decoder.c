#include "tracepoints/decoder.h"

#include <limits.h>

#include "base/text.h"
#include "devices/devfreq.h"
#include "tracepoints/fields.h"

/* Some drivers have a timeline for each process. Later ones go unnamed. */
enum { MAX_TIMELINES = 4096, VERDICT_GPU = 1, VERDICT_OTHER };

struct firing {
	struct decoder *decoder;
	const struct tracepoint *tracepoint;
	const struct tracepoint_record *record;
	struct fired_event event;
	uint64_t time_ns;
	struct kernel_call *call; /* Its function stays NULL if there is none. */
};

void decoder_deinit(struct decoder *decoder)
{
	jobs_deinit(&decoder->jobs);
	hashmap_free_all(&decoder->timelines);
	hashmap_deinit(&decoder->devfreq_verdicts);
}

static const struct timeline *keep_timeline(struct decoder *decoder, const char *driver,
					    const char *name)
{
	driver = driver ? driver : "";
	name = name ? name : "";
	uint64_t key = hash_string(name, hash_string(driver, 0));
	struct timeline *timeline = hashmap_get(&decoder->timelines, key);
	if (timeline || decoder->timelines.count == MAX_TIMELINES)
		return timeline;
	size_t driver_bytes = strlen(driver) + 1, name_bytes = strlen(name) + 1;
	timeline = must_calloc(1, sizeof(*timeline) + driver_bytes + name_bytes);
	timeline->driver = memcpy(timeline + 1, driver, driver_bytes);
	timeline->name = memcpy((char *)(timeline + 1) + driver_bytes, name, name_bytes);
	hashmap_put(&decoder->timelines, key, timeline);
	return timeline;
}

/* Each of these returns false if the event lacks a field that it needs. */

static bool find_device(const struct firing *firing, int *device_out)
{
	uint64_t id;
	if (!fired_number(&firing->event, "gpu_id", &id))
		return false;
	*device_out = registry_add_by_kernel_id(firing->decoder->registry, id);
	return true;
}

static bool put_frequency(const struct firing *firing, int device, uint64_t khz)
{
	registry_put_frequency(firing->decoder->registry, RANK_OF_TRACEPOINTS, firing->time_ns,
			       (struct device_level){ device, 0, khz });
	return true;
}

static bool decode_frequency(const struct firing *firing)
{
	uint64_t khz;
	int device;
	return (fired_number(&firing->event, "state", &khz) ||
		fired_number(&firing->event, "frequency", &khz)) &&
	       find_device(firing, &device) && put_frequency(firing, device, khz);
}

static bool decode_msm_frequency(const struct firing *firing)
{
	uint64_t mhz;
	return fired_number(&firing->event, "freq", &mhz) &&
	       put_frequency(firing, registry_add_by_kernel_id(firing->decoder->registry, 0),
			     mhz * 1000);
}

static bool decode_devfreq(const struct firing *firing)
{
	struct decoder *decoder = firing->decoder;
	AUTO_FREE char *name = fired_text(&firing->event, "dev_name");
	uint64_t hz;
	if (!name || !fired_number(&firing->event, "freq", &hz))
		return false;
	uint64_t key = hash_string(name, 0);
	if (!hashmap_get_number(&decoder->devfreq_verdicts, key))
		hashmap_put_number(&decoder->devfreq_verdicts, key,
				   devfreq_is_gpu(decoder->sysfs, name) ? VERDICT_GPU
									: VERDICT_OTHER);
	return hashmap_get_number(&decoder->devfreq_verdicts, key) != VERDICT_GPU ||
	       put_frequency(firing, registry_add_by_bus(decoder->registry, name, ""), hz / 1000);
}

static bool decode_work_period(const struct firing *firing)
{
	const struct fired_event *event = &firing->event;
	struct work_period period;
	if (!fired_number(event, "uid", &period.uid) ||
	    !fired_number(event, "start_time_ns", &period.start_ns) ||
	    !fired_number(event, "end_time_ns", &period.end_ns) ||
	    !fired_number(event, "total_active_duration_ns", &period.active_ns) ||
	    period.end_ns <= period.start_ns || !find_device(firing, &period.device) ||
	    period.device == NO_DEVICE)
		return false;
	sink_emit(&firing->decoder->sink,
		  (struct event){ EVENT_WORK_PERIOD, firing->time_ns, .work_period = &period });
	return true;
}

static bool decode_memory(const struct firing *firing)
{
	struct registry *registry = firing->decoder->registry;
	struct device_level level;
	uint64_t pid;
	if (!fired_number(&firing->event, "pid", &pid) || pid > INT_MAX ||
	    !fired_number(&firing->event, "size", &level.value) ||
	    !find_device(firing, &level.device))
		return false;
	level.pid = (int)pid;
	bool is_put = (!pid || registry_has_host_pids(registry)) &&
		      registry_put_memory(registry, RANK_OF_TRACEPOINTS, firing->time_ns, level);
	return is_put || !firing->tracepoint->is_asked_for;
}

static int device_at(const struct firing *firing, const char *bus_id, const char *vendor)
{
	struct pci_address address = pci_address(strncmp(bus_id, "PCI:", 4) ? bus_id : bus_id + 4);
	return registry_add_by_bus(firing->decoder->registry, *address.text ? address.text : bus_id,
				   vendor);
}

static bool decode_xid(const struct firing *firing)
{
	AUTO_FREE char *bus_id = fired_text(&firing->event, "dev");
	AUTO_FREE char *message = fired_text(&firing->event, "msg");
	struct device_error error = { .message = message ? message : "" };
	if (!bus_id || !fired_number(&firing->event, "error_code", &error.xid))
		return false;
	error.device = device_at(firing, bus_id, "NVIDIA");
	registry_put_error(firing->decoder->registry, RANK_OF_TRACEPOINTS, firing->time_ns, &error);
	return true;
}

static void copy_number(const struct firing *firing, const char *field, enum number number)
{
	uint64_t value;
	if (fired_number(&firing->event, field, &value))
		args_set(&firing->call->args, number, value);
}

static bool find_fence(const struct fired_event *event, struct job_sighting *sighting)
{
	uint64_t seqno;
	if (fired_number(event, "fence_context", &sighting->entity) &&
	    fired_number(event, "fence_seqno", &seqno)) {
		sighting->fence = hash_bytes(&seqno, sizeof(seqno), sighting->entity);
		return true;
	}
	fired_number(event, "entity", &sighting->entity);
	return fired_number(event, "fence", &sighting->fence);
}

static bool decode_job(const struct firing *firing)
{
	const struct tracepoint_record *record = firing->record;
	struct jobs *jobs = &firing->decoder->jobs;
	struct job_sighting sighting = { firing->time_ns };
	if (!find_fence(&firing->event, &sighting))
		return false;
	if (firing->tracepoint->role == ROLE_JOB_DONE) {
		jobs_finish(jobs, sighting.fence, firing->time_ns);
		return true;
	}
	/* In Linux 5.15 the name is a bare pointer. */
	AUTO_FREE char *ring = fired_text(&firing->event, "name");
	AUTO_FREE char *bus_id = fired_text(&firing->event, "dev");
	sighting.ring = ring ? ring : "unknown";
	sighting.device = bus_id ? device_at(firing, bus_id, "") : NO_DEVICE;
	/* These drivers have a scheduler for each channel, and one name for all. */
	bool is_shared_name =
		!ring || !strcmp(ring, "nouveau_sched") || !strcmp(ring, "panthor-queue");
	sighting.is_one_ring = !is_shared_name && (bus_id || firing->decoder->has_one_gpu);
	if (firing->tracepoint->role == ROLE_JOB_RUN) {
		uint64_t on_hardware;
		jobs_run(jobs, &sighting,
			 fired_number(&firing->event, "hw_job_count", &on_hardware) &&
				 on_hardware <= 1);
		return true;
	}

	AUTO_FREE char *name = text_valid_utf8(record->process_name);
	uint64_t id =
		jobs_queue(jobs, &sighting, (int)record->header.pid, (int)record->header.tid, name);
	firing->call->function = firing->tracepoint->constant_name;
	firing->call->timeline = keep_timeline(firing->decoder, NULL, ring);
	args_set(&firing->call->args, NUMBER_JOB, id);
	copy_number(firing, "fence_context", NUMBER_FENCE_CONTEXT);
	copy_number(firing, "fence_seqno", NUMBER_FENCE_SEQNO);
	return true;
}

static bool decode_thread_event(const struct firing *firing)
{
	bool is_submit = firing->tracepoint->role == ROLE_DRIVER_SUBMIT;
	AUTO_FREE char *driver = fired_text(&firing->event, "driver");
	AUTO_FREE char *timeline = fired_text(&firing->event, "timeline");
	firing->call->function = is_submit ? firing->tracepoint->constant_name : "dma_fence_wait";
	firing->call->timeline =
		keep_timeline(firing->decoder, is_submit ? "amdgpu" : driver, timeline);
	copy_number(firing, "context", NUMBER_FENCE_CONTEXT);
	copy_number(firing, "seqno", NUMBER_FENCE_SEQNO);
	copy_number(firing, "num_ibs", NUMBER_COUNT);
	return true;
}

static const struct {
	bool (*decode)(const struct firing *firing);
	bool keeps_fields; /* Perfetto shows what it becomes under the same name. */
} roles[] = {
	[ROLE_FREQUENCY] = { decode_frequency, true },
	[ROLE_MSM_FREQUENCY] = { decode_msm_frequency },
	[ROLE_DEVFREQ] = { decode_devfreq },
	[ROLE_WORK_PERIOD] = { decode_work_period, true },
	[ROLE_MEMORY] = { decode_memory, true },
	[ROLE_XID] = { decode_xid },
	[ROLE_JOB_QUEUED] = { decode_job },
	[ROLE_JOB_RUN] = { decode_job },
	[ROLE_JOB_DONE] = { decode_job },
	[ROLE_DRIVER_SUBMIT] = { decode_thread_event },
	[ROLE_WAIT_BEGIN] = { decode_thread_event },
	[ROLE_WAIT_END] = { decode_thread_event },
};

static void emit_whole(const struct firing *firing)
{
	kernel_field_vector fields = fired_fields(&firing->event);
	struct kernel_event event = { firing->tracepoint->format.name, (int)firing->record->cpu,
				      (int)firing->record->header.tid, fields.items, fields.count };
	sink_emit(&firing->decoder->sink,
		  (struct event){ EVENT_KERNEL, firing->time_ns, .kernel_event = &event });
	kernel_fields_deinit(&fields);
}

bool decoder_add(struct decoder *decoder, const struct tracepoint_record *record,
		 struct kernel_call *call_out)
{
	const struct tracepoint *tracepoint =
		&decoder->tracepoints->all.items[record->header.probe];
	*call_out = (struct kernel_call){ tracepoint->role };
	struct firing firing = { decoder,
				 tracepoint,
				 record,
				 { &tracepoint->format, (const uint8_t *)record->words,
				   record->event_bytes },
				 record->header.time_ns,
				 call_out };
	bool is_decoded = tracepoint->role && roles[tracepoint->role].decode(&firing);
	if (!is_decoded || (tracepoint->is_asked_for && !roles[tracepoint->role].keeps_fields))
		emit_whole(&firing);
	return call_out->function;
}
