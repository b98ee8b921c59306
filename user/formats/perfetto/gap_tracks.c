#include "formats/perfetto/gap_tracks.h"

#include "formats/perfetto/fields.h"

void gap_tracks_deinit(struct gap_tracks *tracks)
{
	vector_deinit(&tracks->lanes);
}

/* Apart from the uuids of threads and processes. */
static uint64_t uuid_of(const struct gap_tracks *tracks, const struct gap_lane *lane)
{
	return 2ULL << 32 | (uint64_t)(lane - tracks->lanes.items);
}

static struct gap_lane *free_lane(struct gap_tracks *tracks, uint64_t time_ns, byte_vector *out)
{
	vector_for_each(lane, &tracks->lanes) {
		if (!lane->open_gap_id && lane->last_ns < time_ns)
			return lane;
	}
	vector_push(&tracks->lanes, (struct gap_lane){ 0 });
	struct gap_lane *lane = &tracks->lanes.items[tracks->lanes.count - 1];

	size_t packet = proto_begin(out, TRACE_PACKET);
	size_t descriptor = proto_begin(out, PACKET_TRACK_DESCRIPTOR);
	proto_number(out, TRACK_UUID, uuid_of(tracks, lane));
	proto_string(out, TRACK_NAME, "gpuobs");
	proto_end(out, descriptor);
	proto_end(out, packet);
	return lane;
}

static size_t begin_annotation(byte_vector *out, const char *name)
{
	size_t annotation = proto_begin(out, TRACK_EVENT_ANNOTATION);
	proto_string(out, ANNOTATION_NAME, name);
	return annotation;
}

static void annotate_text(byte_vector *out, const char *name, const char *text)
{
	size_t annotation = begin_annotation(out, name);
	proto_string(out, ANNOTATION_STRING, text);
	proto_end(out, annotation);
}

static void describe_gap(const struct gap *gap, byte_vector *out)
{
	AUTO_FREE char *name = must_format("not observed: %s", gap->reason);
	proto_string(out, TRACK_EVENT_CATEGORY, "gap");
	proto_string(out, TRACK_EVENT_NAME, name);
	annotate_text(out, "reason", gap->reason);
	if (gap->library)
		annotate_text(out, "library", gap->library);
	if (gap->pid) {
		size_t annotation = begin_annotation(out, "pid");
		proto_number(out, ANNOTATION_INT, gap->pid);
		proto_end(out, annotation);
	}
}

/* A begin with a gap, an end without. */
static void put_event(const struct gap_tracks *tracks, const struct gap_lane *lane,
		      const struct gap *gap, byte_vector *out)
{
	size_t packet = proto_begin(out, TRACE_PACKET);
	proto_number(out, PACKET_TIMESTAMP, lane->last_ns);
	proto_number(out, PACKET_SEQUENCE_ID, PLAIN_SEQUENCE_ID);
	size_t event = proto_begin(out, PACKET_TRACK_EVENT);
	proto_number(out, TRACK_EVENT_TYPE, gap ? TYPE_SLICE_BEGIN : TYPE_SLICE_END);
	proto_number(out, TRACK_EVENT_TRACK_UUID, uuid_of(tracks, lane));
	if (gap)
		describe_gap(gap, out);
	proto_end(out, event);
	proto_end(out, packet);
}

void gap_tracks_put_begin(struct gap_tracks *tracks, uint64_t time_ns, const struct gap *gap,
			  byte_vector *out)
{
	struct gap_lane *lane = free_lane(tracks, time_ns, out);
	*lane = (struct gap_lane){ gap->id, time_ns };
	put_event(tracks, lane, gap, out);
}

void gap_tracks_put_end(struct gap_tracks *tracks, uint64_t time_ns, uint64_t gap_id,
			byte_vector *out)
{
	vector_for_each(lane, &tracks->lanes) {
		if (lane->open_gap_id != gap_id)
			continue;
		*lane = (struct gap_lane){ 0, MAX(time_ns, lane->last_ns) };
		put_event(tracks, lane, NULL, out);
	}
}
