#include "formats/perfetto/span_tracks.h"

struct lane {
	uint64_t uuid;
	uint64_t last_ns;
	bool is_open;
	struct lane *next;
};

void span_tracks_deinit(struct span_tracks *tracks)
{
	hashmap_for_each(entry, &tracks->first_lanes) {
		for (struct lane *lane = entry->value, *next; lane; lane = next) {
			next = lane->next;
			free(lane);
		}
	}
	hashmap_deinit(&tracks->first_lanes);
	hashmap_deinit(&tracks->open_gaps);
	hashmap_deinit(&tracks->open_jobs);
}

static struct lane *take_lane(struct span_tracks *tracks, const char *name, uint64_t time_ns,
			      byte_vector *out)
{
	uint64_t key = hash_string(name, 0);
	struct lane *lane = hashmap_get(&tracks->first_lanes, key), *last = NULL;
	for (; lane && (lane->is_open || lane->last_ns > time_ns); lane = lane->next)
		last = lane;
	if (!lane) {
		lane = NEW(struct lane);
		lane->uuid = LANE_TRACK_UUID(tracks->lane_count++);
		if (last)
			last->next = lane;
		else
			hashmap_put(&tracks->first_lanes, key, lane);
		packet_close(out, packet_open_track(out, lane->uuid, name));
	}
	lane->is_open = true;
	lane->last_ns = time_ns;
	return lane;
}

static void end_slice(struct lane *lane, uint64_t time_ns, const char *incomplete, byte_vector *out)
{
	if (!lane)
		return;
	lane->is_open = false;
	lane->last_ns = MAX(time_ns, lane->last_ns);
	struct open_packet open = packet_open_event(out, lane->last_ns, lane->uuid, TYPE_SLICE_END);
	if (incomplete)
		plain_annotate_text(out, "incomplete", incomplete);
	packet_close(out, open);
}

const char *gap_category(enum gap_subject subject)
{
	static const char *const categories[] = { [GAP_OF_CALLS] = "gap",
						  [GAP_OF_COUNTERS] = "counter_gap",
						  [GAP_OF_DEVICE_TIMES] = "device_gap",
						  [GAP_OF_THREAD_STATES] = "host_gap" };
	return categories[subject];
}

void span_tracks_begin_gap(struct span_tracks *tracks, uint64_t time_ns, const struct gap *gap,
			   byte_vector *out)
{
	struct lane *lane = take_lane(tracks, "gpuobs", time_ns, out);
	hashmap_put(&tracks->open_gaps, gap->id, lane);

	AUTO_FREE char *name = must_format("not observed: %s", gap->reason);
	struct open_packet open = packet_open_event(out, time_ns, lane->uuid, TYPE_SLICE_BEGIN);
	proto_string(out, TRACK_EVENT_CATEGORY, gap_category(gap->subject));
	proto_string(out, TRACK_EVENT_NAME, name);
	plain_annotate_text(out, "reason", gap->reason);
	if (gap->library)
		plain_annotate_text(out, "library", gap->library);
	if (gap->paused)
		plain_annotate_text(out, "paused", gap->paused);
	if (gap->pid)
		plain_annotate_number(out, "pid", gap->pid);
	packet_close(out, open);
}

void span_tracks_end_gap(struct span_tracks *tracks, uint64_t time_ns, uint64_t gap_id,
			 byte_vector *out)
{
	end_slice(hashmap_remove(&tracks->open_gaps, gap_id), time_ns, NULL, out);
}

void span_tracks_put_warning(struct span_tracks *tracks, uint64_t time_ns, const char *text,
			     byte_vector *out)
{
	struct lane *lane = take_lane(tracks, "gpuobs", time_ns, out);
	lane->is_open = false;
	struct open_packet open = packet_open_event(out, time_ns, lane->uuid, TYPE_INSTANT);
	proto_string(out, TRACK_EVENT_CATEGORY, "warning");
	proto_string(out, TRACK_EVENT_NAME, text);
	packet_close(out, open);
}

void span_tracks_begin_job(struct span_tracks *tracks, uint64_t time_ns, const struct job_span *job,
			   byte_vector *out)
{
	const char *stage = job->is_running ? "running" : "queued";
	AUTO_FREE char *track =
		job->device == NO_DEVICE
			? must_format("GPU ring %s: %s", job->ring, stage)
			: must_format("GPU %d ring %s: %s", job->device, job->ring, stage);
	struct lane *lane = take_lane(tracks, track, time_ns, out);
	hashmap_put(&tracks->open_jobs, job->span, lane);

	struct open_packet open = packet_open_event(out, time_ns, lane->uuid, TYPE_SLICE_BEGIN);
	proto_string(out, TRACK_EVENT_CATEGORY, job->is_running ? "job_running" : "job_queued");
	proto_string(out, TRACK_EVENT_NAME, *job->process_name ? job->process_name : "job");
	proto_fixed64(out, job->is_running ? TRACK_EVENT_FLOW_END : TRACK_EVENT_FLOW, job->job);
	plain_annotate_number(out, "job", job->job);
	plain_annotate_text(out, "ring", job->ring);
	if (job->device != NO_DEVICE)
		plain_annotate_number(out, "device", job->device);
	if (job->pid) {
		plain_annotate_number(out, "pid", job->pid);
		plain_annotate_number(out, "tid", job->tid);
	}
	if (job->is_running)
		plain_annotate_number(out, "start_estimated", job->is_start_estimated);
	packet_close(out, open);
}

void span_tracks_end_job(struct span_tracks *tracks, uint64_t time_ns, const struct job_span *job,
			 byte_vector *out)
{
	end_slice(hashmap_remove(&tracks->open_jobs, job->span), time_ns, job->incomplete, out);
}
