#include "stuck/rank_processes.h"

/* A file may have any parents, also in a circle. */
enum { MAX_ANCESTORS = 64 };

struct tree {
	struct hashmap by_id, launchers;
};

static uint64_t id_of(const struct stuck_process *process, int pid)
{
	return (uint64_t)process->source << 32 | (uint32_t)pid;
}

static const struct stuck_process *parent_of(const struct tree *tree,
					     const struct stuck_process *process)
{
	return hashmap_get(&tree->by_id, id_of(process, process->parent_pid));
}

static const struct stuck_thread *main_thread(const struct stuck_process *process)
{
	vector_for_each(thread, &process->threads) {
		if (thread->tid == process->pid)
			return thread;
	}
	return process->threads.items;
}

bool thread_waits_for_gpu(const struct stuck_thread *thread)
{
	const char *category = thread->call.category ?: "";
	return !strcmp(category, category_name(CATEGORY_SYNC)) ||
	       !strcmp(category, category_name(CATEGORY_COLLECTIVE)) ||
	       !strcmp(category, category_name(CATEGORY_COPY));
}

const struct stuck_thread *process_waiter(const struct stuck_process *process)
{
	if (stuck_is_in_call(main_thread(process)))
		return main_thread(process);
	vector_for_each(thread, &process->threads) {
		if (thread_waits_for_gpu(thread))
			return thread;
	}
	return NULL;
}

/* Its label lies in memory that could not be read. */
static bool is_unread(const struct stuck_process *process)
{
	return process && process->threads.count && !main_thread(process)->stack &&
	       place_rank(process) < 0;
}

static bool is_rank(const struct tree *tree, const struct stuck_process *process)
{
	return place_rank(process) >= 0 && !hashmap_get(&tree->launchers, (uintptr_t)process) &&
	       !is_unread(parent_of(tree, process));
}

/* The topmost process that has handed its label down to this one. */
static const struct stuck_process *head_of(const struct tree *tree,
					   const struct stuck_process *process, int *depth_out)
{
	const struct stuck_process *parent;
	for (*depth_out = 0; *depth_out < MAX_ANCESTORS && (parent = parent_of(tree, process)) &&
			     is_rank(tree, parent) && place_rank(parent) == place_rank(process);
	     ++*depth_out)
		process = parent;
	return process;
}

static int merit_of(const struct tree *tree, const struct stuck_process *process)
{
	int depth;
	head_of(tree, process, &depth);
	bool may_have_runtime = process->has_runtime || !main_thread(process)->stack;
	return (2 * process->uses_gpu + may_have_runtime) * (MAX_ANCESTORS + 1) - depth;
}

static void find_labelled(const struct stuck_snapshot *snapshot, struct tree *tree,
			  member_vector *ranks)
{
	vector_for_each(process, &snapshot->processes) {
		const struct stuck_process *parent = parent_of(tree, process);
		if (parent && place_rank(process) >= 0 && place_rank(process) != place_rank(parent))
			hashmap_put(&tree->launchers, (uintptr_t)parent, (void *)parent);
	}
	struct hashmap best = { 0 };
	vector_for_each(process, &snapshot->processes) {
		int depth;
		uint64_t head = (uintptr_t)head_of(tree, process, &depth);
		const struct stuck_process *other = hashmap_get(&best, head);
		if (process->threads.count && is_rank(tree, process) &&
		    (!other || merit_of(tree, process) > merit_of(tree, other)))
			hashmap_put(&best, head, process);
	}
	hashmap_for_each(entry, &best)
		vector_push(ranks,
			    (struct stuck_member){ entry->value, main_thread(entry->value) });
	hashmap_deinit(&best);
}

/* A process that is wedged in the driver is the likeliest culprit, so it must not be left out. */
static void add_unread(const struct stuck_snapshot *snapshot, const struct tree *tree,
		       member_vector *ranks)
{
	struct hashmap names = { 0 };
	vector_for_each(rank, ranks)
		hashmap_put_number(&names, hash_string(rank->process->name, 0), 1);
	vector_for_each(process, &snapshot->processes) {
		const struct stuck_process *parent = parent_of(tree, process);
		if (is_unread(process) &&
		    hashmap_get_number(&names, hash_string(process->name, 0)) &&
		    !(parent && is_rank(tree, parent) && parent->has_runtime))
			vector_push(ranks, (struct stuck_member){ process, main_thread(process) });
	}
	hashmap_deinit(&names);
}

static int runtimes_above(const struct tree *tree, const struct stuck_process *process)
{
	int count = 0;
	for (int i = 0; i < MAX_ANCESTORS && (process = parent_of(tree, process)); i++)
		count += process->has_runtime;
	return count;
}

/* Those of one name and one generation with the first that waits. */
static void find_peers(const struct stuck_snapshot *snapshot, const struct tree *tree,
		       member_vector *ranks)
{
	const struct stuck_process *model = NULL;
	vector_for_each(process, &snapshot->processes) {
		if (process->threads.count && process->has_runtime &&
		    (!model || (!process_waiter(model) && process_waiter(process))))
			model = process;
	}
	if (!model || (!process_waiter(model) && snapshot->sources.count == 1))
		return;
	vector_for_each(process, &snapshot->processes) {
		if (process->threads.count &&
		    (process->has_runtime || !main_thread(process)->stack) &&
		    !strcmp(process->name, model->name) &&
		    runtimes_above(tree, process) == runtimes_above(tree, model))
			vector_push(ranks, (struct stuck_member){ process, main_thread(process) });
	}
}

void rank_processes_find(const struct stuck_snapshot *snapshot, member_vector *ranks)
{
	struct tree tree = { 0 };
	vector_for_each(process, &snapshot->processes)
		hashmap_put(&tree.by_id, id_of(process, process->pid), process);
	find_labelled(snapshot, &tree, ranks);
	add_unread(snapshot, &tree, ranks);
	if (!ranks->count)
		find_peers(snapshot, &tree, ranks);
	vector_sort(ranks, place_compare_members);
	hashmap_deinit(&tree.by_id);
	hashmap_deinit(&tree.launchers);
}
