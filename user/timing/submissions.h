/* What one process has handed to its devices, from the call until the work has been reported. */
#pragma once

#include "agent/protocol.h"
#include "base/hashmap.h"
#include "event/event.h"

/* Shared by counting references. */
struct submission {
	unsigned int references;
	uint64_t id; /* Of its work in the trace. The next is for the part that ends a wait. */
	uint64_t time_ns;
	uint64_t due_ns;	/* By when its work had ended, if it is overdue. */
	uint64_t event, stream; /* Handles. CUDA's stream is known once it has met its call. */
	int tid;		/* 0 until then. */
	bool has_call, has_stream, has_parts;
	struct agent_work work;
	struct kernel *kernel; /* Or NULL. */
	struct submission_list *list;
	struct submission *older, *newer;
};

struct submission_list {
	struct submission *oldest, *newest;
	size_t count;
};

/* A zeroed one is empty. It must not be moved. */
struct submissions {
	struct hashmap by_id;
	struct submission_list expected;
	struct submission_list overdue;	  /* A wait has shown that it is over. */
	struct submission_list lingering; /* More parts may come, but nothing waits for them. */
	uint64_t overflows;
};

struct submission *submission_retain(struct submission *submission);
/* Accepts NULL. */
void submission_release(struct submission *submission);

void submissions_deinit(struct submissions *submissions);
/* Both lend their result until the next change. This is NULL if there is none. */
struct submission *submissions_find(const struct submissions *submissions, enum agent_hook hook,
				    uint64_t agents_id);
struct submission *submissions_add(struct submissions *submissions, const struct agent_work *work);

/* Its work has come, or will not. */
void submissions_remove(struct submissions *submissions, struct submission *submission);
void submissions_let_linger(struct submissions *submissions, struct submission *submission);
/* Only for one that is expected. */
void submissions_doubt(struct submissions *submissions, struct submission *submission,
		       uint64_t due_ns);
