/* The prober's list of processes and libraries, kept up with the watcher's changes. */
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/probe_plan.h"
#include "capture/prober_state.h"
#include "process/procfs.h"
#include "python/interpreter.h"

static const char leaderless[] = "its main thread has exited, and probes are tied to that";

static struct process *process_of(struct prober *prober, int pid)
{
	struct process *process = hashmap_get(&prober->processes, pid);
	if (!process) {
		process = NEW(struct process);
		process->pid = pid;
		hashmap_put(&prober->processes, pid, process);
	}
	return process;
}

static void drop_library(struct prober *prober, struct process *process, size_t index,
			 uint64_t time_ns)
{
	struct library *library = &process->libraries.items[index];
	gaps_end(prober->options.gaps, &library->gap_id, time_ns);
	gaps_end(prober->options.gaps, &library->devices_gap_id, time_ns);
	vulkan_target_destroy(library->devices, prober->alarms, time_ns);
	prober_remove_probes(prober, library);
	vector_deinit(&library->table_sites);
	module_release(library->module);
	vector_erase(&process->libraries, index, 1);
}

void prober_drop_other_versions(struct prober *prober, struct process *process,
				const struct library *added, uint64_t time_ns)
{
	for (size_t i = process->libraries.count; i--;) {
		const struct library *known = &process->libraries.items[i];
		if (module_is_other_version(known->module, added->module) &&
		    (known->table_sites.count || !added->table_sites.count))
			drop_library(prober, process, i, time_ns);
	}
}

static void want_library(struct prober *prober, const struct change *change, struct module *module)
{
	struct process *process = process_of(prober, change->pid);
	vector_for_each(known, &process->libraries) {
		if (known->module == module && !known->table_sites.count)
			return;
	}
	struct library library = { .module = module_retain(module),
				   .wanted_ns = change->harmless_delay ? 0 : change->time_ns };
	prober_drop_other_versions(prober, process, &library, change->time_ns);
	if (!change->harmless_delay)
		library.gap_id = gaps_open(prober->options.gaps, change->time_ns,
					   (struct gap){ 0, change->pid,
							 change->kind == CHANGE_START
								 ? "attaching to a new process"
								 : "attaching to a new library",
							 module->path, .is_passing = true });
	vector_push(&process->libraries, library);
}

static void go_blind(struct prober *prober, int pid, uint64_t time_ns, const char *reason)
{
	struct process *process = process_of(prober, pid);
	if (process->blind_gap_id)
		return;
	process->blind_gap_id = gaps_begin(prober->options.gaps, time_ns, pid, reason, NULL);
	prober_warn(prober, "calls of pid %d may go unrecorded: %s", pid, reason);
}

static void handle_mapping(struct prober *prober, const struct change *change)
{
	const struct probe_plan *plan = probe_plan_of(change->mapping.module);
	if (plan->unreadable)
		go_blind(prober, change->pid, change->time_ns, plan->unreadable->message);
	if (python_interpreter_in(change->mapping.module))
		python_target_note(&process_of(prober, change->pid)->python, &change->mapping);
	if (prober->options.apis >> API_VULKAN & 1)
		address_space_add(&process_of(prober, change->pid)->space, &change->mapping);
	site_vector sites;
	probe_plan_select(&plan->sites, prober->options.apis, prober->options.entry_only, &sites);
	if (sites.count)
		want_library(prober, change, change->mapping.module);
	vector_deinit(&sites);
}

/* Links would outlive an exec, and put breakpoints into a copy of the file that is read as data. */
static void forget_program(struct prober *prober, struct process *process, uint64_t time_ns)
{
	process->generation += process->libraries.count > 0;
	process->leader_exit_ns = 0;
	process->borrows_memory = false;
	prober_end_duty(prober, process, time_ns);
	python_target_forget(&process->python, prober->options.proven->programs, process->pid);
	gaps_end(prober->options.gaps, &process->blind_gap_id, time_ns);
	while (process->libraries.count)
		drop_library(prober, process, process->libraries.count - 1, time_ns);
	address_space_deinit(&process->space);
}

static void handle_leader_exit(struct prober *prober, const struct change *change)
{
	/* Mostly the other threads follow at once. */
	if (!procfs_is_alive(change->pid))
		return;
	struct process *process = process_of(prober, change->pid);
	process->leader_exit_ns = change->time_ns;
	if (!process->blind_gap_id)
		process->blind_gap_id =
			gaps_open(prober->options.gaps, change->time_ns,
				  (struct gap){ 0, change->pid, leaderless,
						.is_passing = process->libraries.count });
}

void prober_warn_if_leaderless(struct prober *prober, struct process *process)
{
	/* Not at once, because a thread that calls exec ends the main one too. */
	if (process->leader_exit_ns && clock_now_ns() - process->leader_exit_ns > RETRY_PERIOD_NS) {
		prober_warn(prober, "calls of pid %d may go unrecorded: %s", process->pid,
			    leaderless);
		process->leader_exit_ns = 0;
	}
}

void prober_destroy_process(struct prober *prober, struct process *process, uint64_t time_ns)
{
	forget_program(prober, process, time_ns);
	prober_set_followed(prober, process, 0);
	vector_deinit(&process->libraries);
	free(process);
}

static void inherit_libraries(struct prober *prober, const struct change *change)
{
	const struct process *parent = hashmap_get(&prober->processes, change->parent_pid);
	if (!parent)
		return;
	bool borrows_memory = !syscall(SYS_kcmp, change->pid, change->parent_pid, KCMP_VM, 0L, 0L);
	struct process *child = process_of(prober, change->pid);
	child->borrows_memory = borrows_memory;
	prober->has_new_child |= !borrows_memory && parent->libraries.count;
	if (parent->python.mapping.module)
		python_target_note(&child->python, &parent->python.mapping);
	address_space_copy(&child->space, &parent->space);
	vector_for_each(library, &parent->libraries) {
		if (library->state != LIBRARY_REWRITTEN && !library->table_sites.count)
			want_library(prober, change, library->module);
	}
}

static void apply_change(struct prober *prober, const struct change *change)
{
	struct process *process = hashmap_get(&prober->processes, change->pid);
	if (prober->options.following != FOLLOW_NONE &&
	    (change->kind == CHANGE_START || change->kind == CHANGE_EXEC))
		prober_follow_new_program(prober, process_of(prober, change->pid), change);
	if (change->kind == CHANGE_START)
		inherit_libraries(prober, change);
	else if (change->kind == CHANGE_MAP)
		handle_mapping(prober, change);
	else if (change->kind == CHANGE_BLIND)
		go_blind(prober, change->pid, change->time_ns, change->text);
	else if (change->kind == CHANGE_THREAD_EXIT)
		handle_leader_exit(prober, change);
	else if (change->kind == CHANGE_OVERFLOW)
		gaps_add(prober->options.gaps, change->time_ns, clock_now_ns(),
			 "reports of new processes and libraries were lost");
	else if (process && change->kind == CHANGE_SIGHTED)
		gaps_end(prober->options.gaps, &process->blind_gap_id, change->time_ns);
	else if (process && change->kind == CHANGE_EXEC)
		forget_program(prober, process, change->time_ns);
	else if (process && change->kind == CHANGE_EXIT)
		prober_destroy_process(prober, hashmap_remove(&prober->processes, change->pid),
				       change->time_ns);
}

void prober_apply_changes(struct prober *prober)
{
	change_vector changes = { 0 };
	mailbox_collect(&prober->mailbox, &changes);
	vector_for_each(change, &changes) {
		apply_change(prober, change);
		change_deinit(change);
	}
	vector_deinit(&changes);
}
