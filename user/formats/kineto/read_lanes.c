#include "formats/kineto/read_lanes.h"

#include <inttypes.h>

#include "formats/kineto/heap.h"

/* A parent is looked for only on the first lanes, so that thousands of them cost no more. */
enum { SEARCHED_LANES = 16 };

struct open_slice {
	uint64_t end_ns, order;
};

/* Its track's id is its index plus 1. */
struct lane {
	uint32_t place;
	bool is_searched;
	VECTOR(struct open_slice) open;
};

typedef VECTOR(uint32_t) track_vector;

struct place_lanes {
	track_vector tracks, idle_tracks; /* The latter are among those that are not searched. */
};

struct pending_end {
	uint64_t time_ns;
	uint32_t track;
};

struct lanes {
	const struct places *places;
	const struct sink *sink;
	struct place_lanes *of_place;
	VECTOR(struct lane) all;
	VECTOR(struct pending_end) ends;
	uint64_t order;
};

struct lanes *lanes_create(const struct places *places, const struct sink *sink)
{
	struct lanes *lanes = NEW(struct lanes);
	lanes->places = places;
	lanes->sink = sink;
	lanes->of_place = must_calloc(places->items.count + 1, sizeof(*lanes->of_place));
	return lanes;
}

void lanes_destroy(struct lanes *lanes)
{
	for (size_t i = 0; i <= lanes->places->items.count; i++) {
		vector_deinit(&lanes->of_place[i].tracks);
		vector_deinit(&lanes->of_place[i].idle_tracks);
	}
	vector_for_each(lane, &lanes->all)
		vector_deinit(&lane->open);
	vector_deinit(&lanes->all);
	vector_deinit(&lanes->ends);
	free(lanes->of_place);
	free(lanes);
}

static bool is_earlier(struct pending_end a, struct pending_end b)
{
	return a.time_ns < b.time_ns;
}

void lanes_advance(struct lanes *lanes, uint64_t time_ns)
{
	while (lanes->ends.count && lanes->ends.items[0].time_ns <= time_ns) {
		struct pending_end end = lanes->ends.items[0];
		heap_drop_first(&lanes->ends, is_earlier);
		struct lane *lane = &lanes->all.items[end.track - 1];
		if (!--lane->open.count && !lane->is_searched)
			vector_push(&lanes->of_place[lane->place].idle_tracks, end.track);
		struct foreign_slice slice = { end.track, { "" }, { "" } };
		sink_emit(lanes->sink, (struct event){ EVENT_FOREIGN_END, end.time_ns,
						       .foreign_slice = &slice });
	}
}

static uint32_t add_lane(struct lanes *lanes, uint32_t place, uint64_t time_ns)
{
	track_vector *tracks = &lanes->of_place[place].tracks;
	vector_push(&lanes->all, (struct lane){ place, tracks->count < SEARCHED_LANES });
	struct foreign_track track = place_at(lanes->places, place)->track;
	track.id = lanes->all.count;
	track.lane = tracks->count;
	vector_push(tracks, track.id);
	sink_emit(lanes->sink,
		  (struct event){ EVENT_FOREIGN_TRACK, time_ns, .foreign_track = &track });
	return track.id;
}

/*
 * Under the slice that holds it and began last, so that children follow a parent that had to move
 * to another lane. Otherwise on the first free lane, or 0.
 */
static uint32_t find_lane(const struct lanes *lanes, uint32_t place, uint64_t end_ns)
{
	const track_vector *tracks = &lanes->of_place[place].tracks;
	uint32_t free_track = 0, parents_track = 0;
	uint64_t parents_order = 0;
	for (size_t i = 0; i < MIN(tracks->count, SEARCHED_LANES); i++) {
		const struct lane *lane = &lanes->all.items[tracks->items[i] - 1];
		if (!lane->open.count) {
			free_track = free_track ?: tracks->items[i];
			continue;
		}
		const struct open_slice *innermost = &lane->open.items[lane->open.count - 1];
		if (innermost->end_ns >= end_ns && innermost->order > parents_order) {
			parents_track = tracks->items[i];
			parents_order = innermost->order;
		}
	}
	return parents_track ?: free_track;
}

uint32_t lanes_track_at(struct lanes *lanes, uint32_t place, uint64_t time_ns)
{
	return find_lane(lanes, place, time_ns) ?: add_lane(lanes, place, time_ns);
}

uint32_t lanes_open_slice(struct lanes *lanes, uint32_t place, uint64_t time_ns, uint64_t end_ns)
{
	track_vector *idle = &lanes->of_place[place].idle_tracks;
	uint32_t track = find_lane(lanes, place, end_ns);
	if (!track)
		track = idle->count ? idle->items[--idle->count] : add_lane(lanes, place, time_ns);
	struct lane *lane = &lanes->all.items[track - 1];
	vector_push(&lane->open, (struct open_slice){ end_ns, ++lanes->order });
	struct pending_end end = { end_ns, track };
	heap_push(&lanes->ends, end, is_earlier);
	return track;
}

struct error *lanes_check_limits(const struct lanes *lanes, uint64_t time_ns)
{
	if (lanes->all.count > MAX_TRACKS)
		return error_create("at ts %" PRIu64
				    ", overlapping slices need more than the limit of %d tracks",
				    time_ns / 1000, MAX_TRACKS);
	if (lanes->ends.count > MAX_OPEN_SLICES)
		return error_create("at ts %" PRIu64 ", more than the limit of %d slices are open",
				    time_ns / 1000, MAX_OPEN_SLICES);
	return NULL;
}
