#include "capture/gaps.h"

#include "base/text.h"

static void deinit_note(struct gap_note *note)
{
	free(note->reason);
	free(note->library);
}

void gaps_deinit(struct gaps *gaps)
{
	vector_for_each(note, &gaps->mailbox.queue)
		deinit_note(note);
	vector_deinit(&gaps->mailbox.queue);
}

uint64_t gaps_begin(struct gaps *gaps, uint64_t time_ns, int pid, const char *reason,
		    const char *library)
{
	struct gap_note note = { ++gaps->last_id, time_ns, pid, text_valid_utf8(reason),
				 library ? text_valid_utf8(library) : NULL };
	mailbox_post(&gaps->mailbox, note);
	return note.id;
}

void gaps_end(struct gaps *gaps, uint64_t *id, uint64_t time_ns)
{
	if (*id)
		mailbox_post(&gaps->mailbox, (struct gap_note){ *id, time_ns });
	*id = 0;
}

void gaps_add(struct gaps *gaps, uint64_t start_ns, uint64_t end_ns, const char *reason)
{
	uint64_t id = gaps_begin(gaps, start_ns, 0, reason, NULL);
	gaps_end(gaps, &id, end_ns);
}

void gaps_emit(struct gaps *gaps, const struct sink *sink, uint64_t start_ns, uint64_t end_ns)
{
	VECTOR(struct gap_note) notes = { 0 };
	mailbox_collect(&gaps->mailbox, &notes);
	vector_for_each(note, &notes) {
		struct gap gap = { note->id, note->pid, note->reason, note->library };
		sink_emit(sink,
			  (struct event){ note->reason ? EVENT_GAP_BEGIN : EVENT_GAP_END,
					  MIN(MAX(note->time_ns, start_ns), end_ns), .gap = &gap });
		deinit_note(note);
	}
	vector_deinit(&notes);
}
