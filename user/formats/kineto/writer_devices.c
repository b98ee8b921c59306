/* Writes counters, errors of devices, and what the recording missed. */
#include <inttypes.h>

#include "formats/kineto/writer_state.h"
#include "formats/perfetto/span_tracks.h"

static struct written_device *device_of(struct kineto_writer *writer, int device)
{
	if (!writer->devices[device])
		writer->devices[device] = NEW(struct written_device);
	return writer->devices[device];
}

void writer_name_device(struct kineto_writer *writer, int device)
{
	struct written_device *known =
		device >= 0 && device < MAX_DEVICES ? device_of(writer, device) : NULL;
	if (!known || known->is_named)
		return;
	known->is_named = true;
	byte_vector place = { 0 };
	place_set(&place, device, 0);
	AUTO_FREE char *label = must_format("GPU %d", device);
	writer_put_name(writer, &place, "process_labels", label);
	vector_deinit(&place);
}

static void put_counter(struct kineto_writer *writer, int pid, const char *name, enum unit unit,
			uint64_t time_ns, double value)
{
	place_set(&writer->place, pid, 0);
	line_open(&writer->out, "C", NULL, name, &writer->place, time_ns);
	json_open_object(&writer->out, "args");
	json_add_number(&writer->out, unit ? unit_name(unit) : "value", value);
	vector_append(&writer->out, "}}", 2);
}

static void put_counters(struct kineto_writer *writer, const struct counter_values *values,
			 uint64_t time_ns)
{
	writer_name_device(writer, values->device);
	for (size_t i = 0; i < values->count; i++) {
		const struct counter_value *item = &values->items[i];
		const struct counter_spec *spec = counter_spec(item->counter);
		put_counter(writer, values->device, spec->name, spec->unit, time_ns, item->value);
		if (item->counter == COUNTER_MEMORY_TOTAL &&
		    counter_is_plausible(item->counter, item->value))
			device_of(writer, values->device)->memory_bytes = (uint64_t)item->value;
	}
}

static void put_process_counter(struct kineto_writer *writer, const struct process_counter *sample,
				uint64_t time_ns)
{
	const struct counter_spec *spec = counter_spec(sample->counter);
	AUTO_FREE char *name = must_format("GPU %d %s%s%s", sample->device, spec->name,
					   *sample->engine ? " " : "", sample->engine);
	put_counter(writer, sample->pid, name, spec->unit, time_ns, sample->value);
}

static void put_level(struct kineto_writer *writer, const struct event *event)
{
	const struct device_level *level = event->level;
	bool is_memory = event->kind == EVENT_MEMORY;
	enum counter counter = !is_memory   ? COUNTER_CLOCK
			       : level->pid ? COUNTER_PROCESS_MEMORY
					    : COUNTER_MEMORY_USED;
	double value = (double)level->value / (is_memory ? 1 : 1000);
	if (level->pid)
		put_process_counter(
			writer,
			&(struct process_counter){ level->device, level->pid, counter, "", value },
			event->time_ns);
	else
		put_counter(writer, level->device, is_memory ? "GPU Memory" : "gpufreq",
			    counter_spec(counter)->unit, event->time_ns, value);
}

static void put_error(struct kineto_writer *writer, const struct device_error *error,
		      uint64_t time_ns)
{
	AUTO_FREE char *name = must_format("Xid %" PRIu64, error->xid);
	place_set(&writer->place, error->device, 0);
	line_open(&writer->out, "i", "device_error", name, &writer->place, time_ns);
	json_add_text(&writer->out, "s", "p");
	json_open_object(&writer->out, "args");
	json_add_text(&writer->out, "message", error->message);
	vector_append(&writer->out, "}}", 2);
}

/* Readers leave the category "Trace" out of their figures, and viewers show it. */
static void begin_gap(struct kineto_writer *writer, const struct gap *gap, uint64_t time_ns)
{
	struct written_track *track = track_find(&writer->gaps, gap->id);
	place_set_named(&track->place, 0, "gpuobs", gap_category(gap->subject));
	AUTO_FREE char *name = must_format("not observed: %s", gap->reason);
	byte_vector *line = &track_begin(track, "Trace", name, time_ns)->line;
	json_add_text(line, "library", gap->library);
	json_add_text(line, "paused", gap->paused);
	if (gap->pid)
		json_add_signed(line, "pid", gap->pid);
	writer->hiding_gaps += gap->subject == GAP_OF_DEVICE_TIMES || gap->paused;
}

static void end_gap(struct kineto_writer *writer, uint64_t id, uint64_t time_ns)
{
	struct written_track *track = hashmap_remove(&writer->gaps, id);
	struct unended_slice *slice = track_ending(track, time_ns);
	if (slice)
		track_end(track, slice, time_ns, &writer->out);
	track_destroy(track);
}

static void put_bytes(struct kineto_writer *writer, const struct track_bytes *bytes,
		      uint64_t time_ns)
{
	const struct written_track *track = hashmap_get(&writer->own_tracks, bytes->tid);
	if (track && track->name)
		put_counter(writer, track->pid, track->name, UNIT_BYTES, time_ns,
			    (double)bytes->bytes);
}

void writer_put_device_event(struct kineto_writer *writer, const struct event *event)
{
	switch (event->kind) {
	case EVENT_DEVICE:
		free(device_of(writer, event->device->device)->name);
		device_of(writer, event->device->device)->name = must_strdup(event->device->name);
		break;
	case EVENT_COUNTERS:
		put_counters(writer, event->counters, event->time_ns);
		break;
	case EVENT_PROCESS_COUNTER:
		put_process_counter(writer, event->process_counter, event->time_ns);
		break;
	case EVENT_FREQUENCY:
	case EVENT_MEMORY:
		put_level(writer, event);
		break;
	case EVENT_BYTES:
		put_bytes(writer, event->bytes, event->time_ns);
		break;
	case EVENT_DEVICE_ERROR:
		put_error(writer, event->device_error, event->time_ns);
		break;
	case EVENT_GAP_BEGIN:
		begin_gap(writer, event->gap, event->time_ns);
		break;
	case EVENT_GAP_END:
		end_gap(writer, event->gap->id, event->time_ns);
		break;
	default:
		break;
	}
}
