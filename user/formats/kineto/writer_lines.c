/* The lines of the JSON's events, and the slices that wait for their ends. */
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "formats/kineto/writer_state.h"

enum { MAX_FOLLOWER_BYTES = 1 << 16 };

/* A double would lose the nanoseconds of a large time. */
void json_add_microseconds(byte_vector *out, const char *name, uint64_t time_ns)
{
	json_add_integer(out, name, time_ns / 1000);
	unsigned int rest = time_ns % 1000;
	const char decimals[] = { '.', (char)('0' + rest / 100), (char)('0' + rest / 10 % 10),
				  (char)('0' + rest % 10) };
	if (rest)
		vector_append(out, decimals, sizeof(decimals));
}

void json_add_real(byte_vector *out, const char *name, double value)
{
	json_begin_value(out, name);
	if (!isfinite(value)) {
		/* JSON has no such number. */
		json_append_text(out, isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
		return;
	}
	char text[32];
	for (int digits = 15; digits <= 17; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		if (strtod(text, NULL) == value)
			break;
	}
	text_append_format(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

void line_open(byte_vector *out, const char *phase, const char *category, const char *name,
	       const byte_vector *place, uint64_t time_ns)
{
	vector_append(out, ",\n{", strlen(",\n{"));
	json_add_text(out, "ph", phase);
	json_add_text(out, "cat", category);
	json_begin_value(out, "name");
	json_append_text(out, name);
	vector_push(out, ',');
	vector_append(out, place->items, place->count);
	json_add_microseconds(out, "ts", time_ns);
}

void line_put_flow(byte_vector *out, const char *category, uint64_t id, bool is_last,
		   const byte_vector *place, uint64_t time_ns)
{
	line_open(out, is_last ? "f" : "s", category, category, place, time_ns);
	json_add_integer(out, "id", id);
	json_add_text(out, "bp", is_last ? "e" : NULL);
	json_close_object(out);
}

void place_set(byte_vector *place, int64_t pid, int64_t tid)
{
	place->count = 0;
	json_add_signed(place, "pid", pid);
	json_add_signed(place, "tid", tid);
}

void place_set_named(byte_vector *place, int pid, const char *process, const char *thread)
{
	place->count = 0;
	json_begin_value(place, "pid");
	if (pid > 0)
		json_append_integer(place, pid);
	else
		json_append_text(place, process);
	json_begin_value(place, "tid");
	json_append_text(place, thread);
}

void writer_put_name(struct kineto_writer *writer, const byte_vector *place, const char *what,
		     const char *name)
{
	uint64_t key = hash_string(what, hash_bytes(place->items, place->count, 0));
	uint64_t hash = name && *name ? hash_string(name, 0) | 1 : 0;
	if (!hash || hashmap_get_number(&writer->names, key) == hash)
		return;
	hashmap_put_number(&writer->names, key, hash);
	line_open(&writer->out, "M", NULL, what, place, writer->start_ns);
	json_open_object(&writer->out, "args");
	json_add_text(&writer->out, strcmp(what, "process_labels") != 0 ? "name" : "labels", name);
	vector_append(&writer->out, "}}", 2);
}

struct written_track *track_find(struct hashmap *tracks, uint64_t key)
{
	struct written_track *track = hashmap_get(tracks, key);
	if (!track) {
		track = NEW(struct written_track);
		place_set(&track->place, 0, 0);
		hashmap_put(tracks, key, track);
	}
	return track;
}

void track_destroy(struct written_track *track)
{
	if (!track)
		return;
	for (size_t i = 0; i < track->open.capacity; i++) {
		vector_deinit(&track->open.items[i].line);
		vector_deinit(&track->open.items[i].followers);
	}
	vector_deinit(&track->open);
	vector_deinit(&track->place);
	free(track->name);
	free(track);
}

static void swap_with_next(struct unended_slice *slice)
{
	struct unended_slice first = slice[0];
	slice[0] = slice[1];
	slice[1] = first;
}

struct unended_slice *track_begin(struct written_track *track, const char *category,
				  const char *name, uint64_t start_ns)
{
	size_t old_capacity = track->open.capacity;
	vector_reserve(&track->open, 1);
	memset(track->open.items + old_capacity, 0,
	       (track->open.capacity - old_capacity) * sizeof(*track->open.items));
	/* A parent may be reported after its child. */
	struct unended_slice *slice = &track->open.items[track->open.count++];
	while (slice > track->open.items && slice[-1].start_ns > start_ns)
		swap_with_next(--slice);
	*slice = (struct unended_slice){ start_ns, slice->line, slice->followers };
	slice->line.count = slice->followers.count = 0;
	line_open(&slice->line, "X", category, name, &track->place, start_ns);
	json_open_object(&slice->line, "args");
	return slice;
}

struct unended_slice *track_ending(const struct written_track *track, uint64_t end_ns)
{
	size_t after = track ? track->open.count : 0;
	while (after > 1 && track->open.items[after - 1].start_ns > end_ns)
		after--;
	return after ? &track->open.items[after - 1] : NULL;
}

/* Of slices that start together, readers take the first in the file for the parent. */
void track_end(struct written_track *track, struct unended_slice *slice, uint64_t end_ns,
	       byte_vector *out)
{
	json_close_object(&slice->line);
	json_add_microseconds(&slice->line, "dur", end_ns - MIN(end_ns, slice->start_ns));
	json_close_object(&slice->line);
	if (slice > track->open.items && slice[-1].start_ns == slice->start_ns &&
	    slice[-1].followers.count < MAX_FOLLOWER_BYTES)
		out = &slice[-1].followers;
	vector_append(out, slice->line.items, slice->line.count);
	if (slice->followers.count)
		vector_append(out, slice->followers.items, slice->followers.count);
	for (track->open.count--; slice < track->open.items + track->open.count; slice++)
		swap_with_next(slice);
}
