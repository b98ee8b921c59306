#include "flight/deaths.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <signal.h>

#include "base/hashmap.h"
#include "base/log.h"
#include "capture/programs.h"

#ifdef __clang_analyzer__
/* As in capture/programs.c. */
void destroy_skeleton(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton destroy_skeleton
#endif
#include "deaths.skel.h"

enum { IS_WATCHED = 1, WAS_REPORTED = 2, WAS_GONE = 4, HAS_RUNTIME = 8 };

struct deaths {
	struct deaths_bpf *skeleton;
	struct ring_buffer *ring;
	struct hashmap states; /* By pid. */
	death_vector waiting;
	bool has_warned;
};

static int take_one(void *context, void *record, size_t size)
{
	struct deaths *deaths = context;
	if (size == sizeof(struct death))
		vector_push(&deaths->waiting, *(const struct death *)record);
	return 0;
}

struct error *deaths_create(struct deaths **deaths_out)
{
	struct deaths *deaths = NEW(struct deaths);
	struct deaths_bpf *skeleton = deaths->skeleton = deaths_bpf__open_and_load();
	if (skeleton && programs_run(bpf_program__fd(skeleton->progs.find_own_namespace)) &&
	    !deaths_bpf__attach(skeleton))
		deaths->ring = ring_buffer__new(bpf_map__fd(skeleton->maps.deaths), take_one,
						deaths, NULL);
	struct error *err =
		deaths->ring ? NULL : error_errno(errno, "a death by a signal will save no dump");
	if (err)
		deaths_destroy(deaths);
	*deaths_out = err ? NULL : deaths;
	return err;
}

void deaths_destroy(struct deaths *deaths)
{
	if (!deaths)
		return;
	ring_buffer__free(deaths->ring);
	deaths_bpf__destroy(deaths->skeleton);
	hashmap_deinit(&deaths->states);
	vector_deinit(&deaths->waiting);
	free(deaths);
}

void deaths_watch(struct deaths *deaths, int pid, bool has_runtime)
{
	if (deaths)
		hashmap_put_number(&deaths->states, pid,
				   hashmap_get_number(&deaths->states, pid) | IS_WATCHED |
					   (has_runtime ? HAS_RUNTIME : 0));
}

void deaths_take(struct deaths *deaths, uint64_t settled_ns, death_vector *taken)
{
	if (!deaths)
		return;
	ring_buffer__consume(deaths->ring);
	size_t kept = 0;
	vector_for_each(death, &deaths->waiting) {
		uint64_t state = hashmap_get_number(&deaths->states, death->pid);
		/* A worker has its parent's runtime, and may die before it is probed. */
		if (!state && hashmap_get_number(&deaths->states, death->copy_of) & HAS_RUNTIME)
			state = IS_WATCHED;
		if (!state && death->time_ns >= settled_ns)
			deaths->waiting.items[kept++] = *death;
		if (!state || state & WAS_REPORTED)
			continue;
		hashmap_put_number(&deaths->states, death->pid, state | WAS_REPORTED);
		vector_push(taken, *death);
	}
	deaths->waiting.count = kept;
	if (deaths->skeleton->bss->lost_deaths && !deaths->has_warned) {
		deaths->has_warned = true;
		log_warning("thousands of processes were killed at once, so a target's death may "
			    "have been missed");
	}
}

/* In two steps, since the death of one that has just gone may not have been taken yet. */
void deaths_forget_ended(struct deaths *deaths)
{
	if (!deaths)
		return;
	struct hashmap kept = { 0 };
	hashmap_for_each(entry, &deaths->states) {
		bool is_gone = kill((int)entry->key, 0) && errno == ESRCH;
		if (!(entry->number & WAS_GONE))
			hashmap_put_number(&kept, entry->key,
					   entry->number | (is_gone ? WAS_GONE : 0));
	}
	hashmap_deinit(&deaths->states);
	deaths->states = kept;
}
