/*
 * What the agent wrote on a thread of the target. Each note waits until the thread's probe records
 * have reached its time, since only then is it known which call it was written in.
 */
#pragma once

#include "timing/waits.h"

enum note_kind { NOTE_SUBMISSION, NOTE_WAIT, NOTE_RANGE };

struct range_note {
	enum agent_range_action action;
	uint32_t breaks;
	uint64_t object;
	const char *domain; /* Constant; or NULL. */
	char *label;	    /* Or NULL. */
};

/* It owns what it points to. */
struct note {
	uint64_t time_ns;
	enum note_kind kind;
	union {
		struct submission *submission;
		struct wait *wait;
		struct range_note range;
	};
};

struct note_queue {
	VECTOR(struct note) notes;
	size_t first;
	int tid; /* As gpuobs numbers it; 0 while that is unknown. */
	bool has_ranges;
};

/* One process's. A zeroed one is empty. Threads are known by their ids in the process. */
struct notes {
	struct hashmap queues;
	struct note_queue started; /* Starts and ends of ranges, which may be on any thread. */
	uint32_t started_breaks;
	size_t bytes;
	uint64_t overflows;
};

void note_release(struct note *note);
void notes_deinit(struct notes *notes);

/* Takes the note over. */
void notes_add(struct notes *notes, uint32_t own_tid, struct note note);
/* Returns false if none is due by then. The caller releases the note. */
bool notes_take(struct notes *notes, uint32_t own_tid, uint64_t until_ns, struct note *note_out);

/* Takes over one that has been past its thread. */
void notes_add_started(struct notes *notes, struct note note);
void notes_sort_started(struct notes *notes);
/* As notes_take, once they are sorted. */
bool notes_take_started(struct notes *notes, uint64_t until_ns, struct note *note_out);

/* From a probe, which knows both ids. */
void notes_identify(struct notes *notes, uint32_t own_tid, int tid);
/* For the threads that have only ranges, and so meet no probe. */
void notes_identify_by_listing(struct notes *notes, int pid, uint32_t own_pid, bool is_nested);
/* Forgets the threads that have no notes: the one with that tid, or with 0 those without one. */
void notes_forget(struct notes *notes, int tid);
