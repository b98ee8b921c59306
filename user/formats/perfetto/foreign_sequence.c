#include "formats/perfetto/foreign_sequence.h"

#include "formats/perfetto/records.h"

enum {
	/* These bound the memory of the writer and of a reader, even if no text comes twice. */
	MAX_INTERNED = 1 << 17,
	MAX_INTERNED_BYTES = 16 << 20,
	LEAST_LARGE_NUMBER = 1 << 10,
};

static void restart(struct foreign_sequence *sequence, uint64_t time_ns)
{
	byte_vector *out = sequence->out;
	if (sequence->base.id)
		record_put_track_end(sequence->base.id, time_ns, out);
	interning_deinit(&sequence->base.interning);
	sequence->base = (struct sequence){ ++*sequence->last_id };
	sequence->interned_bytes = 0;

	size_t packet = proto_begin(out, TRACE_PACKET);
	proto_number(out, PACKET_SEQUENCE_ID, sequence->base.id);
	record_close(out, record_open(out, (int)RECORD_OF_FOREIGN_SEQUENCE));
	proto_end(out, packet);
	sequence_restart(&sequence->base, time_ns, out);
}

size_t foreign_packet_open(struct foreign_sequence *sequence, uint64_t time_ns)
{
	if (!sequence->base.id || sequence->base.interning.ids.count > MAX_INTERNED ||
	    sequence->interned_bytes > MAX_INTERNED_BYTES)
		restart(sequence, time_ns);
	size_t packet = proto_begin(sequence->out, TRACE_PACKET);
	proto_number(sequence->out, PACKET_SEQUENCE_ID, sequence->base.id);
	return packet;
}

void foreign_packet_close(struct foreign_sequence *sequence, size_t packet, uint64_t time_ns)
{
	/* A step back wraps around, in Perfetto too. */
	uint64_t delta = time_ns - sequence->base.clock_ns;
	sequence->base.clock_ns = time_ns;
	byte_vector *out = sequence->out;
	proto_number(out, PACKET_TIMESTAMP, delta);
	/* A padded varint: packets that change their size less often compress better. */
	if (delta < 0x80) {
		out->items[out->count - 1] |= (char)0x80;
		out->items[out->count++] = 0;
	}
	byte_vector *added = &sequence->base.interning.added;
	if (added->count)
		proto_bytes(out, PACKET_INTERNED_DATA, added->items, added->count);
	sequence->interned_bytes += added->count;
	added->count = 0;
	proto_end(out, packet);
}

static uint64_t intern_arg_name(struct interning *interning, const struct foreign_arg *arg,
				bool is_of_work)
{
	unsigned int table = is_of_work ? INTERNED_COMPUTE_ARG_NAMES : INTERNED_ANNOTATION_NAMES;
	uint64_t key = arg->name.hash + arg->kind;
	uint64_t id = interning_find(interning, table, key);
	if (id)
		return id;
	size_t entry;
	id = interning_begin(interning, table, key, &entry);
	AUTO_FREE char *name =
		must_format("%s%s", is_of_work ? ARGUMENT_PREFIX : "", arg->name.text);
	proto_string(&interning->added, ENTRY_TEXT, name);
	proto_number(&interning->added, ENTRY_VALUE_KIND, arg->kind);
	proto_end(&interning->added, entry);
	return id;
}

/* By hand, with one check for room. */
static void put_arg(struct foreign_sequence *sequence, const struct foreign_arg *arg,
		    bool is_of_work)
{
	static const uint8_t value_fields[][2] = {
		[VALUE_INTEGER] = { ANNOTATION_INT, COMPUTE_ARG_INT },
		[VALUE_UNSIGNED] = { ANNOTATION_UINT, COMPUTE_ARG_UINT },
		[VALUE_REAL] = { ANNOTATION_DOUBLE, COMPUTE_ARG_DOUBLE },
		[VALUE_BOOL] = { ANNOTATION_BOOL, COMPUTE_ARG_INT },
		[VALUE_TEXT] = { ANNOTATION_STRING_IID, COMPUTE_ARG_STRING_IID },
		[VALUE_JSON] = { ANNOTATION_STRING_IID, COMPUTE_ARG_STRING_IID },
	};
	uint64_t name_id = intern_arg_name(&sequence->base.interning, arg, is_of_work);
	uint64_t value = arg->kind >= VALUE_TEXT
				 ? foreign_intern(sequence, INTERNED_ANNOTATION_STRINGS, &arg->text)
				 : arg->unsigned_integer;
	unsigned int field = value_fields[arg->kind][is_of_work];

	byte_vector *out = sequence->out;
	vector_reserve(out, (size_t)4 * MAX_VARINT_BYTES);
	char *start = out->items + out->count;
	start[0] = (char)((is_of_work ? LAUNCH_ARG : TRACK_EVENT_ANNOTATION) << 3 | WIRE_BYTES);
	start[2] = ANNOTATION_NAME_IID << 3 | WIRE_VARINT;
	char *end = proto_put_varint(start + 3, name_id);
	if (arg->kind == VALUE_REAL)
		end = mempcpy(proto_put_varint(end, field << 3 | WIRE_FIXED64), &value,
			      sizeof(value));
	else
		end = proto_put_varint(proto_put_varint(end, field << 3 | WIRE_VARINT), value);
	start[1] = (char)(end - start - 2);
	out->count += (size_t)(end - start);
}

static bool is_large_number(const struct foreign_arg *arg)
{
	return arg->kind == VALUE_INTEGER && arg->integer >= LEAST_LARGE_NUMBER;
}

void foreign_put_args(struct foreign_sequence *sequence, struct foreign_args args, bool is_of_work)
{
	for (int is_large = 0; is_large < 2; is_large++) {
		for (size_t i = 0; i < args.count; i++) {
			if (is_large_number(&args.items[i]) == is_large)
				put_arg(sequence, &args.items[i], is_of_work);
		}
	}
}
