#include "capture/prober.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hashmap.h"
#include "base/log.h"
#include "base/worker.h"
#include "capture/probe_plan.h"
#include "capture/python_target.h"
#include "capture/rewrite_watch.h"
#include "capture/vulkan_target.h"
#include "process/procfs.h"
#include "python/interpreter.h"
#include "runtimes/catalog.h"

#define RETRY_PERIOD_NS (500 * NS_PER_MS)
#define EXEC_GRACE_NS (5 * NS_PER_MS)
#define STOP_TIMEOUT_NS (5 * NS_PER_S)

enum { MAX_WARNINGS = 10 };

static const char leaderless[] = "its main thread has exited, and probes are tied to that";

enum library_state {
	LIBRARY_WANTED,
	LIBRARY_SKIPPED, /* It is tried again. */
	LIBRARY_FAILED,
	LIBRARY_REWRITTEN,
	LIBRARY_PROBED,
};

struct library {
	struct module *module;
	enum library_state state;
	int watch_id;
	int_vector link_fds;
	uint64_t gap_id;
	uint64_t wanted_ns; /* Since when calls may be missing, or 0. */
	/* If there are none, its symbols give the sites. A file can have an entry of each kind. */
	site_vector table_sites;
	/* These are a Vulkan loader's. */
	struct vulkan_target *devices;
	uint16_t alarm_generation;
	uint64_t devices_gap_id;
};

struct process {
	int pid;
	struct address_space space; /* Only if Vulkan is wanted. */
	VECTOR(struct library) libraries;
	struct python_target python;
	uint64_t blind_gap_id;
	uint16_t generation;
	uint64_t leader_exit_ns;
	bool was_probed;
	bool borrows_memory; /* A vfork child, which is about to call exec and no GPU function. */
};

struct prober {
	struct prober_options options;
	struct worker *worker;
	change_mailbox mailbox;
	struct rewrite_watch rewrites;
	struct alarms *alarms; /* NULL until the first Vulkan loader. */
	uint16_t alarm_generation;
	int wake_fd; /* Readable after a rewrite or an alarm. */
	struct hashmap processes;
	uint64_t retry_due_ns;
	bool has_new_child;
	atomic_bool has_mail;
	atomic_uint probed_apis, probed_processes, problems;
};

PRINTF_LIKE(2) static void warn(struct prober *prober, const char *format, ...);
static void warn(struct prober *prober, const char *format, ...)
{
	char text[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	unsigned int count = ++prober->problems;
	if (count <= MAX_WARNINGS)
		log_warning("%s%s", text,
			    count == MAX_WARNINGS ? " (further ones are only in the trace)" : "");
}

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

static void restart_gap(struct prober *prober, int pid, struct library *library, uint64_t time_ns,
			const char *reason)
{
	gaps_end(prober->options.gaps, &library->gap_id, time_ns);
	library->gap_id =
		gaps_begin(prober->options.gaps, time_ns, pid, reason, library->module->path);
}

static void remove_probes(struct prober *prober, struct library *library)
{
	link_closer_add(prober->options.closer, library->module, &library->link_fds);
	rewrite_watch_remove(&prober->rewrites, library->watch_id);
	library->watch_id = 0;
}

static void drop_library(struct prober *prober, struct process *process, size_t index,
			 uint64_t time_ns)
{
	struct library *library = &process->libraries.items[index];
	gaps_end(prober->options.gaps, &library->gap_id, time_ns);
	gaps_end(prober->options.gaps, &library->devices_gap_id, time_ns);
	vulkan_target_destroy(library->devices, prober->alarms, time_ns);
	remove_probes(prober, library);
	vector_deinit(&library->table_sites);
	module_release(library->module);
	vector_erase(&process->libraries, index, 1);
}

/* Those that the added entry takes the place of. */
static void drop_other_versions(struct prober *prober, struct process *process,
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
	drop_other_versions(prober, process, &library, change->time_ns);
	if (!change->harmless_delay)
		restart_gap(prober, change->pid, &library, change->time_ns,
			    change->kind == CHANGE_START ? "attaching to a new process"
							 : "attaching to a new library");
	vector_push(&process->libraries, library);
}

static void go_blind(struct prober *prober, int pid, uint64_t time_ns, const char *reason)
{
	struct process *process = process_of(prober, pid);
	if (process->blind_gap_id)
		return;
	process->blind_gap_id = gaps_begin(prober->options.gaps, time_ns, pid, reason, NULL);
	warn(prober, "calls of pid %d may go unrecorded: %s", pid, reason);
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
		process->blind_gap_id = gaps_begin(prober->options.gaps, change->time_ns,
						   change->pid, leaderless, NULL);
}

static void destroy_process(struct prober *prober, struct process *process, uint64_t time_ns)
{
	forget_program(prober, process, time_ns);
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
		destroy_process(prober, hashmap_remove(&prober->processes, change->pid),
				change->time_ns);
}

static bool must_avoid_returns(struct prober *prober, int pid)
{
	if (prober->options.entry_only)
		return true;
	if (prober->options.proven->returns_survive_seccomp || !procfs_has_seccomp_filter(pid))
		return false;
	warn(prober,
	     "pid %d gets no durations: on this kernel, its seccomp filter could kill it at a "
	     "return probe; a newer kernel cures that",
	     pid);
	return true;
}

static void wake_on(const struct prober *prober, int fd)
{
	epoll_ctl(prober->wake_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN });
}

static struct error *attach_alarms(struct prober *prober, int pid, struct library *loader)
{
	const struct programs *programs = prober->options.proven->programs;
	if (!prober->alarms) {
		struct error *err = alarms_create(programs->method, prober->options.is_command,
						  &prober->alarms);
		if (err)
			return err;
		wake_on(prober, alarms_fd(prober->alarms));
		memory_locks_set_witness(prober->options.locks, alarms_lock_seen_free_ns,
					 prober->alarms);
	}
	loader->alarm_generation = ++prober->alarm_generation % ALARM_GENERATIONS;
	site_vector sites = { 0 };
	probe_plan_place_alarms(loader->module, &sites);
	struct error *err =
		links_attach_program(programs, alarms_program_fd(prober->alarms),
				     (struct link_owner){ pid, loader->alarm_generation },
				     loader->module->fd, &sites, &loader->link_fds);
	vector_deinit(&sites);
	return err;
}

/* The exports are probed in any case, but a program need not call them. */
static void watch_devices(struct prober *prober, struct process *process, struct library *library)
{
	struct vulkan_file *file = probe_plan_vulkan(library->module);
	if (!(prober->options.apis >> API_VULKAN & 1) || !vulkan_file_is_loader(file) ||
	    library->table_sites.count)
		return;
	struct error *err = NULL;
	if (vulkan_file_layout(file, library->module)) {
		err = attach_alarms(prober, process->pid, library);
		library->devices = vulkan_target_create(&(struct vulkan_target_options){
			process->pid, library->module, &process->space, prober->options.gaps,
			library->wanted_ns });
	} else if (strstr(module_file_name(library->module), "vulkan")) {
		err = error_create("%s", file->unknown_layout->message);
	}
	if (err && err->code != ESRCH) {
		library->devices_gap_id =
			gaps_begin(prober->options.gaps, clock_now_ns(), process->pid, err->message,
				   library->module->path);
		warn(prober, "pid %d may have only its calls of %s's exports recorded: %s",
		     process->pid, library->module->path, err->message);
	}
	error_destroy(err);
}

static struct error *attach(struct prober *prober, struct process *process, struct library *library)
{
	site_vector sites;
	probe_plan_select(library->table_sites.count ? &library->table_sites
						     : &probe_plan_of(library->module)->sites,
			  prober->options.apis, must_avoid_returns(prober, process->pid), &sites);
	library->watch_id = rewrite_watch_add(&prober->rewrites, library->module);
	struct error *err = links_attach(prober->options.proven->programs,
					 (struct link_owner){ process->pid, process->generation },
					 library->module->fd, &sites, &library->link_fds);
	if (!err) {
		vector_for_each(site, &sites)
			prober->probed_apis |= 1U << catalog_probe(site->probe)->runtime->api;
		prober->probed_processes += !process->was_probed;
		process->was_probed = true;
		watch_devices(prober, process, library);
	}
	vector_deinit(&sites);
	return err;
}

static void probe_library(struct prober *prober, struct process *process, struct library *library)
{
	uint64_t start_ns = clock_now_ns();
	struct error *err = link_closer_check(prober->options.closer, library->module);
	if (!err)
		err = memory_locks_check(prober->options.locks, library->module);
	enum library_state state = LIBRARY_SKIPPED;
	if (!err) {
		link_closer_set_paused(prober->options.closer, true);
		err = attach(prober, process, library);
		link_closer_set_paused(prober->options.closer, false);
		state = err ? LIBRARY_FAILED : LIBRARY_PROBED;
	}

	if (!err) {
		gaps_end(prober->options.gaps, &library->gap_id, clock_now_ns());
	} else if (state != library->state && err->code != ESRCH) {
		restart_gap(prober, process->pid, library, start_ns, err->message);
		library->wanted_ns = library->wanted_ns ? library->wanted_ns : start_ns;
		warn(prober, "skipping %s in pid %d: %s; %s", library->module->path, process->pid,
		     err->message,
		     state == LIBRARY_SKIPPED ? "it is probed when that ends"
					      : "see `gpuobs doctor`");
	}
	if (state == LIBRARY_FAILED)
		remove_probes(prober, library);
	library->state = state;
	error_destroy(err);
}

static bool has_site(const site_vector *sites, uint64_t file_offset)
{
	vector_for_each(site, sites) {
		if (site->file_offset == file_offset)
			return true;
	}
	return false;
}

struct table_probing {
	struct prober *prober;
	struct process *process;
};

static bool probe_table_sites(void *context, const struct file_sites *file)
{
	const struct table_probing *probing = context;
	struct process *process = probing->process;
	struct library added = { .module = file->module };
	vector_for_each(site, &file->sites) {
		bool is_known = has_site(&probe_plan_of(file->module)->sites, site->file_offset);
		vector_for_each(library, &process->libraries)
			is_known = is_known || (library->module == file->module &&
						has_site(&library->table_sites, site->file_offset));
		if (!is_known)
			vector_push(&added.table_sites, *site);
	}
	if (!added.table_sites.count)
		return false;
	module_retain(added.module);
	drop_other_versions(probing->prober, process, &added, clock_now_ns());
	probe_library(probing->prober, process, &added);
	vector_push(&process->libraries, added);
	return true;
}

static void probe_devices(struct prober *prober, struct process *process)
{
	/* An update changes the list of libraries. */
	VECTOR(struct vulkan_target *) targets = { 0 };
	vector_for_each(library, &process->libraries) {
		if (library->devices)
			vector_push(&targets, library->devices);
	}
	vector_for_each(target, &targets) {
		struct error *err =
			vulkan_target_update(*target, prober->alarms, probe_table_sites,
					     &(struct table_probing){ prober, process });
		if (err)
			warn(prober, "calls of pid %d may go unrecorded: %s", process->pid,
			     err->message);
		error_destroy(err);
	}
	vector_deinit(&targets);
}

static struct vulkan_target *target_of(const struct prober *prober, const struct device_key *key)
{
	const struct process *process = hashmap_get(&prober->processes, key->pid);
	for (size_t i = 0; process && i < process->libraries.count; i++) {
		const struct library *library = &process->libraries.items[i];
		if (library->devices && library->alarm_generation == key->generation)
			return library->devices;
	}
	return NULL;
}

static void take_alarms(struct prober *prober)
{
	if (!prober->alarms)
		return;
	alarm_vector alarms = { 0 };
	uint64_t lost_since_ns = alarms_take(prober->alarms, &alarms);
	vector_for_each(alarm, &alarms) {
		struct vulkan_target *target = target_of(prober, &alarm->key);
		if (target)
			vulkan_target_add_alarm(target, alarm);
		else
			vulkan_target_dismiss_alarm(prober->alarms, alarm, prober->options.gaps);
	}
	vector_deinit(&alarms);
	if (!lost_since_ns)
		return;
	hashmap_for_each(entry, &prober->processes) {
		vector_for_each(library, &((struct process *)entry->value)->libraries) {
			if (library->devices)
				vulkan_target_suspect(library->devices, lost_since_ns);
		}
	}
}

static void probe_process(struct prober *prober, struct process *process, bool is_retry)
{
	/* Not at once, because a thread that calls exec ends the main one too. */
	if (process->leader_exit_ns && clock_now_ns() - process->leader_exit_ns > RETRY_PERIOD_NS) {
		warn(prober, "calls of pid %d may go unrecorded: %s", process->pid, leaderless);
		process->leader_exit_ns = 0;
	}
	/* A process without a runtime can still submit jobs. */
	const struct programs *programs = prober->options.proven->programs;
	if (process->libraries.count || programs->tracepoint_stack_fd >= 0)
		python_target_publish(&process->python, programs, process->pid);
	vector_for_each(library, &process->libraries) {
		bool is_due = library->state == LIBRARY_WANTED
				      ? is_retry || !process->borrows_memory
				      : is_retry && library->state == LIBRARY_SKIPPED;
		if (is_due)
			probe_library(prober, process, library);
	}
	probe_devices(prober, process);
}

static void leave_rewritten_files(struct prober *prober)
{
	int_vector ids = { 0 };
	rewrite_watch_take(&prober->rewrites, &ids);
	if (!ids.count)
		return;
	hashmap_for_each(entry, &prober->processes) {
		struct process *process = entry->value;
		vector_for_each(library, &process->libraries) {
			if (!int_vector_has(&ids, library->watch_id))
				continue;
			remove_probes(prober, library);
			library->state = LIBRARY_REWRITTEN;
			restart_gap(prober, process->pid, library, clock_now_ns(),
				    "the library was overwritten");
		}
	}
	vector_deinit(&ids);
}

static void apply_changes(struct prober *prober)
{
	change_vector changes = { 0 };
	mailbox_collect(&prober->mailbox, &changes);
	vector_for_each(change, &changes) {
		apply_change(prober, change);
		change_deinit(change);
	}
	vector_deinit(&changes);
}

static void run_round(void *context)
{
	struct prober *prober = context;
	leave_rewritten_files(prober);
	/* All changes first, so that nothing is attached to what has gone already. */
	apply_changes(prober);
	/* Most children call exec at once, and single links made for them are slow to remove. */
	if (prober->has_new_child && prober->options.proven->programs->method == ATTACH_SINGLE) {
		clock_sleep(EXEC_GRACE_NS);
		apply_changes(prober);
	}
	prober->has_new_child = false;
	take_alarms(prober);

	bool is_retry = clock_now_ns() >= prober->retry_due_ns;
	hashmap_for_each(entry, &prober->processes)
		probe_process(prober, entry->value, is_retry);
	if (is_retry)
		prober->retry_due_ns = clock_now_ns() + RETRY_PERIOD_NS;
}

struct error *prober_create(const struct prober_options *options, struct prober **prober_out)
{
	struct prober *prober = NEW(struct prober);
	prober->options = *options;
	rewrite_watch_init(&prober->rewrites);
	prober->wake_fd = epoll_create1(EPOLL_CLOEXEC);
	wake_on(prober, prober->rewrites.fd);
	struct error *err =
		worker_create(&(struct worker_options){ "prober", run_round, prober,
							RETRY_PERIOD_NS, prober->wake_fd },
			      &prober->worker);
	if (err)
		prober_destroy(prober);
	*prober_out = err ? NULL : prober;
	return err;
}

bool prober_stop(struct prober *prober)
{
	if (!worker_stop(prober->worker, STOP_TIMEOUT_NS))
		return false;
	/* The last changes may still open or close a gap. */
	apply_changes(prober);
	take_alarms(prober);
	hashmap_for_each(entry, &prober->processes)
		destroy_process(prober, entry->value, clock_now_ns());
	hashmap_deinit(&prober->processes);
	alarms_stop_holding(prober->alarms);
	return true;
}

void prober_destroy(struct prober *prober)
{
	if (!prober)
		return;
	worker_destroy(prober->worker);
	rewrite_watch_deinit(&prober->rewrites);
	alarms_destroy(prober->alarms);
	close_indirect(&prober->wake_fd);
	change_mailbox_deinit(&prober->mailbox);
	free(prober);
}

void prober_post(struct prober *prober, const struct change *change)
{
	if (change->kind == CHANGE_COMMAND_LINE || change->kind == CHANGE_RENAME ||
	    change->kind == CHANGE_TRAPPED ||
	    (change->kind == CHANGE_MAP && !change->mapping.module) ||
	    (change->kind == CHANGE_THREAD_EXIT && change->tid != change->pid))
		return;
	change_post_copy(&prober->mailbox, change);
	prober->has_mail = true;
}

void prober_wake(struct prober *prober)
{
	if (atomic_exchange(&prober->has_mail, false))
		worker_wake(prober->worker);
}

bool prober_sync(struct prober *prober, uint64_t timeout_ns)
{
	return worker_sync(prober->worker, timeout_ns);
}

struct probing_status prober_status(const struct prober *prober)
{
	return (struct probing_status){ prober->probed_apis, prober->probed_processes,
					prober->problems };
}
