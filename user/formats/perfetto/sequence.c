#include "formats/perfetto/sequence.h"

void sequence_restart(struct sequence *sequence, uint64_t time_ns, byte_vector *out)
{
	/* A sequence's snapshots must not go back. */
	sequence->clock_ns = MAX(sequence->clock_ns, time_ns);

	size_t packet = proto_begin(out, TRACE_PACKET);
	proto_number(out, PACKET_SEQUENCE_ID, sequence->id);
	proto_number(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
	size_t defaults = proto_begin(out, PACKET_DEFAULTS);
	proto_number(out, DEFAULTS_CLOCK_ID, CLOCK_ID_OF_SEQUENCE);
	size_t event_defaults = proto_begin(out, DEFAULTS_TRACK_EVENT);
	proto_number(out, TRACK_EVENT_TRACK_UUID, sequence->id);
	proto_end(out, event_defaults);
	if (sequence->has_samples) {
		size_t sample_defaults = proto_begin(out, DEFAULTS_PERF_SAMPLE);
		size_t timebase = proto_begin(out, PERF_DEFAULTS_TIMEBASE);
		proto_number(out, TIMEBASE_COUNTER, TIMEBASE_CPU_CLOCK);
		proto_end(out, timebase);
		proto_end(out, sample_defaults);
	}
	proto_end(out, defaults);

	size_t snapshot = proto_begin(out, PACKET_CLOCK_SNAPSHOT);
	for (int is_own = 0; is_own < 2; is_own++) {
		size_t clock = proto_begin(out, SNAPSHOT_CLOCK);
		proto_number(out, CLOCK_ID, is_own ? CLOCK_ID_OF_SEQUENCE : CLOCK_ID_BOOTTIME);
		proto_number(out, CLOCK_TIMESTAMP, sequence->clock_ns);
		proto_number(out, CLOCK_IS_INCREMENTAL, is_own);
		proto_end(out, clock);
	}
	proto_end(out, snapshot);
	proto_end(out, packet);
}
