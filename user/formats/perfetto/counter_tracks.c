#include "formats/perfetto/counter_tracks.h"

struct device_series {
	struct series {
		uint32_t id; /* 0 before the first sample. No two devices may share one. */
		uint64_t last_ns;
		double last_value;
	} of[DEVICE_COUNTER_KINDS];
};

static const struct {
	unsigned int numerator, denominator;
} measures[UNIT_KINDS] = {
	[UNIT_PERCENT] = { MEASURE_PERCENT },
	[UNIT_BYTES] = { MEASURE_BYTE },
	[UNIT_BYTES_PER_S] = { MEASURE_BYTE, MEASURE_SECOND },
	[UNIT_MHZ] = { MEASURE_MEGAHERTZ },
	[UNIT_WATTS] = { MEASURE_WATT },
	[UNIT_JOULES] = { MEASURE_JOULE },
	[UNIT_CELSIUS] = { MEASURE_CELSIUS },
	[UNIT_VOLTS] = { MEASURE_VOLT },
	[UNIT_RPM] = { 0, MEASURE_MINUTE },
};

void counter_tracks_deinit(struct counter_tracks *tracks)
{
	for (int device = 0; device < MAX_DEVICES; device++)
		free(tracks->devices[device]);
	hashmap_deinit(&tracks->process_tracks);
}

static void put_spec(uint32_t id, const struct counter_spec *spec, byte_vector *out)
{
	size_t message = proto_begin(out, DESCRIPTOR_SPEC);
	proto_number(out, SPEC_ID, id);
	proto_string(out, SPEC_NAME, spec->name);
	proto_string(out, SPEC_DESCRIPTION, spec->description);
	if (measures[spec->unit].numerator)
		proto_number(out, SPEC_NUMERATOR, measures[spec->unit].numerator);
	if (measures[spec->unit].denominator)
		proto_number(out, SPEC_DENOMINATOR, measures[spec->unit].denominator);
	proto_number(out, SPEC_DIRECTION, DIRECTION_FORWARD);
	proto_end(out, message);
}

static void put_sample(const struct series *series, byte_vector *out)
{
	size_t sample = proto_begin(out, GPU_COUNTERS_SAMPLE);
	proto_number(out, SAMPLE_ID, series->id);
	int64_t whole = (int64_t)series->last_value;
	if ((double)whole == series->last_value)
		proto_number(out, SAMPLE_INT, whole);
	else
		proto_double(out, SAMPLE_DOUBLE, series->last_value);
	proto_end(out, sample);
}

/* Writes the last values of a set of counters, and before them the specs of those that are new. */
static void put_packet(const struct counter_tracks *tracks, int device, uint64_t time_ns,
		       uint64_t counters, uint64_t new_counters, byte_vector *out)
{
	if (!counters)
		return;
	const struct series *series = tracks->devices[device]->of;
	struct open_packet open = packet_open_at(out, time_ns, PACKET_GPU_COUNTERS);
	proto_number(out, GPU_COUNTERS_GPU_ID, device);
	if (new_counters) {
		size_t descriptor = proto_begin(out, GPU_COUNTERS_DESCRIPTOR);
		for (int counter = 0; new_counters >> counter; counter++) {
			if (new_counters & COUNTER_BIT(counter))
				put_spec(series[counter].id, counter_spec(counter), out);
		}
		proto_end(out, descriptor);
	}
	for (int counter = 0; counters >> counter; counter++) {
		if (counters & COUNTER_BIT(counter))
			put_sample(&series[counter], out);
	}
	packet_close(out, open);
}

void counter_tracks_put(struct counter_tracks *tracks, uint64_t time_ns,
			const struct counter_values *values, byte_vector *out)
{
	if (!tracks->devices[values->device])
		tracks->devices[values->device] = NEW(struct device_series);
	struct series *all = tracks->devices[values->device]->of;
	const struct counter_value *end = values->items + values->count;

	uint64_t changed = 0, given = 0, added = 0;
	for (const struct counter_value *item = values->items; item < end; item++) {
		const struct series *series = &all[item->counter];
		if (series->id && series->last_value != item->value && series->last_ns < time_ns)
			changed |= COUNTER_BIT(item->counter);
	}
	put_packet(tracks, values->device, time_ns - 1, changed, 0, out);

	for (const struct counter_value *item = values->items; item < end; item++) {
		struct series *series = &all[item->counter];
		if (!series->id) {
			series->id = ++tracks->series_count;
			added |= COUNTER_BIT(item->counter);
		}
		given |= COUNTER_BIT(item->counter);
		series->last_ns = time_ns;
		series->last_value = item->value;
	}
	put_packet(tracks, values->device, time_ns, given, added, out);
}

void counter_tracks_close(const struct counter_tracks *tracks, uint64_t time_ns, byte_vector *out)
{
	for (int device = 0; device < MAX_DEVICES; device++) {
		const struct device_series *all = tracks->devices[device];
		uint64_t counters = 0, end_ns = time_ns;
		for (int counter = 0; all && counter < DEVICE_COUNTER_KINDS; counter++) {
			counters |= all->of[counter].id ? COUNTER_BIT(counter) : 0;
			end_ns = MAX(end_ns, all->of[counter].last_ns + 1);
		}
		put_packet(tracks, device, end_ns, counters, 0, out);
	}
}

static uint64_t track_of(struct counter_tracks *tracks, const struct process_counter *sample,
			 byte_vector *out)
{
	const int numbers[] = { sample->device, sample->pid, sample->counter };
	uint64_t key = hash_string(sample->engine, hash_bytes(numbers, sizeof(numbers), 0));
	uint64_t uuid = hashmap_get_number(&tracks->process_tracks, key);
	if (uuid)
		return uuid;
	uuid = COUNTER_TRACK_UUID(tracks->process_tracks.count);
	hashmap_put_number(&tracks->process_tracks, key, uuid);

	const struct counter_spec *spec = counter_spec(sample->counter);
	AUTO_FREE char *name = must_format("GPU %d %s%s%s", sample->device, spec->name,
					   *sample->engine ? " " : "", sample->engine);
	struct open_packet open = packet_open_track(out, uuid, name);
	proto_number(out, TRACK_PARENT_UUID, PROCESS_TRACK_UUID(sample->pid));
	size_t counter = proto_begin(out, TRACK_COUNTER);
	if (spec->unit)
		proto_string(out, TRACK_COUNTER_UNIT_NAME, unit_name(spec->unit));
	proto_end(out, counter);
	packet_close(out, open);
	return uuid;
}

void counter_tracks_put_process(struct counter_tracks *tracks, uint64_t time_ns,
				const struct process_counter *sample, byte_vector *out)
{
	uint64_t uuid = track_of(tracks, sample, out);
	struct open_packet open = packet_open_event(out, time_ns, uuid, TYPE_COUNTER);
	proto_double(out, TRACK_EVENT_DOUBLE_VALUE, sample->value);
	packet_close(out, open);
}
