#include "capture/link_closer.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hashmap.h"
#include "base/log.h"
#include "base/mailbox.h"
#include "base/worker.h"
#include "capture/links.h"

#define RETRY_PERIOD_NS NS_PER_S

struct retired {
	struct module *module;
	int_vector link_fds;
};

struct link_closer {
	struct memory_locks *locks;
	struct worker *worker;
	MAILBOX(struct retired) mailbox;
	VECTOR(struct retired) waiting;
};

/* Returns why something had to stay, or NULL. */
static struct error *close_what_is_safe(struct link_closer *closer, int_vector *safe_fds)
{
	mailbox_collect(&closer->mailbox, &closer->waiting);
	struct error *why_not = NULL;
	struct hashmap safe_modules = { 0 };
	for (size_t i = closer->waiting.count; i--;) {
		struct retired *retired = &closer->waiting.items[i];
		uint64_t key = (uintptr_t)retired->module;
		struct error *err = hashmap_get(&safe_modules, key)
					    ? NULL
					    : memory_locks_check(closer->locks, retired->module);
		if (err) {
			error_destroy(why_not);
			why_not = error_wrap(err, "the probes in %s cannot be removed yet",
					     module_file_name(retired->module));
			continue;
		}
		module_release(hashmap_put(&safe_modules, key, retired->module));
		vector_append(safe_fds, retired->link_fds.items, retired->link_fds.count);
		vector_deinit(&retired->link_fds);
		vector_erase(&closer->waiting, i, 1);
	}
	links_close(safe_fds);
	hashmap_for_each(entry, &safe_modules)
		module_release(entry->value);
	hashmap_deinit(&safe_modules);
	return why_not;
}

static void run_round(void *context)
{
	error_destroy(close_what_is_safe(context, &(int_vector){ 0 }));
}

struct error *link_closer_create(struct memory_locks *locks, struct link_closer **closer_out)
{
	struct link_closer *closer = NEW(struct link_closer);
	closer->locks = locks;
	struct error *err = worker_create(
		&(struct worker_options){ "closer", run_round, closer, RETRY_PERIOD_NS, -1 },
		&closer->worker);
	if (err)
		free(closer);
	*closer_out = err ? NULL : closer;
	return err;
}

static void wait_out_wedge(struct link_closer *closer)
{
	while (closer->waiting.count) {
		clock_sleep(RETRY_PERIOD_NS);
		run_round(closer);
	}
}

static void leave_to_background(struct link_closer *closer, const struct error *why)
{
	int pid = fork();
	if (pid == 0) {
		/* Let go of the terminal and of pipes, whose readers would wait for this process.
		 */
		setsid();
		int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
			dup2(null_fd, fd);
		wait_out_wedge(closer);
		_exit(0);
	}
	log_warning("%s; they record nothing now, and pid %d will remove them when that ends",
		    why->message, pid > 0 ? pid : getpid());
	if (pid < 0)
		wait_out_wedge(closer);
}

void link_closer_finish(struct link_closer *closer, int_vector *harmless_fds)
{
	if (!closer)
		return;
	while (!worker_stop(closer->worker, RETRY_PERIOD_NS)) {
	}
	struct error *why_not = close_what_is_safe(closer, harmless_fds);
	if (why_not)
		leave_to_background(closer, why_not);
	error_destroy(why_not);
}

void link_closer_destroy(struct link_closer *closer)
{
	if (!closer)
		return;
	worker_destroy(closer->worker);
	/* The background process has its own copies of these. */
	vector_for_each(retired, &closer->waiting) {
		links_close(&retired->link_fds);
		module_release(retired->module);
	}
	vector_deinit(&closer->waiting);
	vector_deinit(&closer->mailbox.queue);
	free(closer);
}

void link_closer_add(struct link_closer *closer, struct module *module, int_vector *link_fds)
{
	if (!link_fds->count)
		return;
	mailbox_post(&closer->mailbox, (struct retired){ module_retain(module), *link_fds });
	*link_fds = (int_vector){ 0 };
}
