#include "formats/perfetto/foreign_tracks.h"

#include <inttypes.h>
#include <limits.h>

#include "formats/perfetto/records.h"

enum { NAMED = 1, NAMELESS };

#define OWNER(pid, is_recorded) ((uint64_t)(uint32_t)(pid) << 2 | (is_recorded) << 1 | 1)

void foreign_tracks_deinit(struct foreign_tracks *tracks)
{
	hashmap_deinit(&tracks->uuids);
	hashmap_deinit(&tracks->thread_uuids);
	hashmap_deinit(&tracks->owners);
	hashmap_deinit(&tracks->processes);
}

static uint64_t thread_key(int pid, int64_t tid)
{
	const int64_t ids[] = { pid, tid };
	return hash_bytes(ids, sizeof(ids), 0);
}

void foreign_tracks_note(struct foreign_tracks *tracks, const struct event *event)
{
	const struct thread_info *thread = event->thread;
	if (event->kind == EVENT_THREAD_END) {
		hashmap_remove(&tracks->owners, thread->tid);
		return;
	}
	hashmap_put_number(&tracks->processes, thread->pid, NAMED);
	if (event->kind == EVENT_PROCESS)
		return;
	uint64_t owner = hashmap_get_number(&tracks->owners, thread->tid);
	/* A descriptor cannot move to another process. */
	if (owner == OWNER(owner >> 2, false) && owner != OWNER(thread->pid, false))
		trace_writer_add(tracks->writer, &(struct event){ EVENT_THREAD_END, event->time_ns,
								  .thread = thread });
	hashmap_put_number(&tracks->owners, thread->tid, OWNER(thread->pid, true));
	hashmap_put_number(&tracks->thread_uuids, thread_key(thread->pid, thread->tid),
			   trace_writer_thread_uuid(tracks->writer, thread->tid));
}

static struct open_packet open_descriptor(struct foreign_sequence *sequence, uint64_t time_ns,
					  uint64_t uuid)
{
	struct open_packet open = { foreign_packet_open(sequence, time_ns) };
	open.payload = proto_begin(sequence->out, PACKET_TRACK_DESCRIPTOR);
	proto_number(sequence->out, TRACK_UUID, uuid);
	return open;
}

static uint64_t describe_process(struct foreign_tracks *tracks, struct foreign_sequence *sequence,
				 uint64_t time_ns, const struct foreign_track *track)
{
	uint64_t uuid = PROCESS_TRACK_UUID(track->pid);
	uint64_t known = hashmap_get_number(&tracks->processes, track->pid);
	if (known == NAMED || (known && !*track->process_name))
		return uuid;
	hashmap_put_number(&tracks->processes, track->pid, *track->process_name ? NAMED : NAMELESS);
	byte_vector *out = sequence->out;
	struct open_packet open = open_descriptor(sequence, time_ns, uuid);
	size_t process = proto_begin(out, TRACK_PROCESS);
	proto_number(out, PROCESS_PID, track->pid);
	if (*track->process_name)
		proto_string(out, PROCESS_NAME, track->process_name);
	proto_end(out, process);
	packet_close(out, open);
	return uuid;
}

static uint64_t describe_thread(struct foreign_tracks *tracks, struct foreign_sequence *sequence,
				uint64_t time_ns, const struct foreign_track *track)
{
	uint64_t key = thread_key(track->pid, track->tid);
	uint64_t uuid = hashmap_get_number(&tracks->thread_uuids, key);
	if (uuid)
		return uuid;
	/* Calls that come later find the same descriptor. */
	bool is_free = track->tid > 0 && track->tid <= INT_MAX &&
		       !hashmap_get_number(&tracks->owners, track->tid);
	uuid = is_free ? trace_writer_thread_uuid(tracks->writer, (int)track->tid)
		       : ++*sequence->last_id;
	hashmap_put_number(&tracks->thread_uuids, key, uuid);
	if (is_free)
		hashmap_put_number(&tracks->owners, track->tid, OWNER(track->pid, false));

	byte_vector *out = sequence->out;
	struct open_packet open = open_descriptor(sequence, time_ns, uuid);
	size_t thread = proto_begin(out, TRACK_THREAD);
	proto_number(out, THREAD_PID, track->pid);
	proto_number(out, THREAD_TID, track->tid);
	if (*track->name)
		proto_string(out, THREAD_NAME, track->name);
	proto_end(out, thread);
	packet_close(out, open);
	return uuid;
}

/* Kineto writes "thread 12 (python)", and the viewer adds the number again. */
static char *shown_thread_name(const struct foreign_track *track)
{
	AUTO_FREE char *start = must_format("thread %" PRId64 " (", track->tid);
	size_t skipped = strlen(start), size = strlen(track->name);
	if (size > skipped + 1 && !strncmp(track->name, start, skipped) &&
	    track->name[size - 1] == ')')
		return must_format("%.*s", (int)(size - skipped - 1), track->name + skipped);
	return must_strdup(size ? track->name : "thread");
}

/* The viewer merges siblings of one name, so only lanes may share it. */
static char *shown_name(const struct foreign_track *track, bool is_under_thread)
{
	if (is_under_thread)
		return shown_thread_name(track);
	if (track->kind == TRACK_OF_THREAD)
		return must_format("%s %" PRId64, *track->name ? track->name : "thread",
				   track->tid);
	/* Waits for an event or a whole device have the stream -1. */
	if (track->kind == TRACK_OF_STREAM && (uint32_t)track->stream == UINT32_MAX)
		return must_format("GPU %d waits", track->device);
	if (track->kind == TRACK_OF_STREAM)
		return must_format("GPU %d stream %" PRIu64 " annotations", track->device,
				   track->stream);
	if (track->pid <= 0 && *track->process_name && *track->name)
		return must_format("%s: %s", track->process_name, track->name);
	return must_strdup(*track->name		  ? track->name
			   : *track->process_name ? track->process_name
						  : "profiler");
}

static void put_record(const struct foreign_track *track, byte_vector *out)
{
	struct open_record record = record_open(out, (int)RECORD_OF_FOREIGN_TRACK);
	proto_number(out, OWNER_KIND, track->kind);
	proto_number(out, OWNER_PID, track->pid);
	proto_number(out, OWNER_TID, track->tid);
	proto_number(out, OWNER_DEVICE, track->device);
	proto_number(out, OWNER_STREAM, track->stream);
	proto_number(out, OWNER_LANE, track->lane);
	proto_string(out, OWNER_NAME, track->name);
	proto_string(out, OWNER_PROCESS_NAME, track->process_name);
	proto_number(out, OWNER_COUNTS_BYTES, track->counts_bytes);
	record_close(out, record);
}

void foreign_tracks_describe(struct foreign_tracks *tracks, struct foreign_sequence *sequence,
			     uint64_t time_ns, const struct foreign_track *track)
{
	uint64_t parent = track->pid > 0 ? describe_process(tracks, sequence, time_ns, track) : 0;
	/* To Perfetto, thread 0 is the kernel's idle task. */
	bool is_under_thread = parent && track->kind == TRACK_OF_THREAD && track->tid;
	if (is_under_thread)
		parent = describe_thread(tracks, sequence, time_ns, track);
	uint64_t uuid = ++*sequence->last_id;
	hashmap_put_number(&tracks->uuids, track->id, uuid);

	byte_vector *out = sequence->out;
	struct open_packet open = open_descriptor(sequence, time_ns, uuid);
	AUTO_FREE char *name = shown_name(track, is_under_thread);
	proto_string(out, TRACK_NAME, name);
	if (parent)
		proto_number(out, TRACK_PARENT_UUID, parent);
	if (track->kind == TRACK_OF_COUNTER) {
		size_t counter = proto_begin(out, TRACK_COUNTER);
		if (track->counts_bytes)
			proto_number(out, TRACK_COUNTER_UNIT, COUNTER_UNIT_BYTES);
		proto_end(out, counter);
	}
	proto_end(out, open.payload);
	put_record(track, out);
	foreign_packet_close(sequence, open.packet, time_ns);
}
