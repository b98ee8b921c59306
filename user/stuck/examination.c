#include "stuck/examination.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "stuck/sleeps.h"

/* A thread that sleeps all through this time is taken to be blocked. */
#define BLOCKED_NS (400 * NS_PER_MS)
#define LONGEST_NS (20 * NS_PER_S)
#define STOP_CHECK_NS (20 * NS_PER_MS)

struct run {
	struct examination *examination;
	const atomic_bool *stop; /* Only for the thread that waits. */
	atomic_int tid;
	atomic_bool is_over; /* Whoever finds it set is the last, and cleans up. */
	sem_t done;
};

static void forget_threads(struct examination *examination)
{
	vector_for_each(thread, &examination->threads) {
		free(thread->kernel_function);
		free(thread->file);
	}
	vector_deinit(&examination->threads);
	capture_vector_deinit(&examination->captures);
}

void examination_destroy(struct examination *examination)
{
	forget_threads(examination);
	python_codes_deinit(&examination->codes);
	description_deinit(&examination->description);
	error_destroy(examination->failure);
	points_release(examination->points);
	task_lister_release(examination->lister);
	free(examination);
}

/* An extension may bring a second interpreter along, so the one that runs is preferred. */
static const struct mapping *find_interpreter(struct examination *examination,
					      const struct process_view *view)
{
	vector_for_each(thread, &examination->threads) {
		for (size_t i = thread->native.depth; i--;) {
			const struct point *point = thread->native.points[i];
			if (point_runs_bytecode(point))
				return address_space_find(&view->space, point->address);
			if (point->module && !point_interpreter(point) &&
			    !examination->unknown_python)
				examination->unknown_python = python_interpreter_in(point->module);
		}
	}
	vector_for_each(mapping, &view->space.mappings) {
		const struct python_interpreter *python = python_interpreter_in(mapping->module);
		if (python && python->is_supported)
			return mapping;
	}
	return NULL;
}

static struct error *examine_threads(struct examination *examination, struct call_finder *finder,
				     const struct mapping *interpreter)
{
	struct python_reader python = { finder->view, .codes = &examination->codes };
	if (interpreter)
		python_reader_start(&python, interpreter);
	forget_threads(examination);
	struct error *err = capture_threads(examination->lister, examination->pid, &python,
					    &examination->is_stopped, &examination->captures);
	python_reader_deinit(&python);
	vector_for_each(capture, &examination->captures) {
		if (examination->is_stopped)
			break;
		struct examined_thread thread = { .kernel_function =
							  sleep_kernel_function(&capture->task),
						  .file = sleep_file(&capture->task) };
		if (capture->has_copy)
			call_finder_examine(finder, capture, &thread.native, &thread.call);
		stack_image_deinit(&capture->image);
		vector_push(&examination->threads, thread);
	}
	return err;
}

static struct error *examine_view(struct examination *examination, struct process_view *view)
{
	examination->has_runtime = process_view_has_runtime(view);
	if (examination->needs_runtime && !examination->has_runtime)
		return NULL;
	struct error *err = process_view_open_memory(view);
	if (err)
		return err;
	/* Symbols are read only where frames lead, so the first pass may be what finds Python. */
	struct call_finder finder = { view, examination->points };
	const struct mapping *guessed = find_interpreter(examination, view);
	err = examine_threads(examination, &finder, guessed);
	const struct mapping *found = find_interpreter(examination, view);
	if (!err && found && (!guessed || found->module != guessed->module))
		err = examine_threads(examination, &finder, found);
	opencl_tables_deinit(&finder.opencl);
	if (examination->omits_description || examination->is_stopped)
		return err;

	description_read_cgroup(&examination->description, examination->pid);
	description_read_memory(&examination->description, examination->live_tid, &view->space);
	description_read_root(&examination->description, examination->live_tid);
	return err;
}

static void *run_thread(void *argument)
{
	struct run *run = argument;
	struct examination *examination = run->examination;
	run->tid = gettid();
	pthread_setname_np(pthread_self(), "gpuobs-look");
	struct process_view view;
	examination->failure = process_view_open(&view, examination->files, examination->live_tid)
				       ?: examine_view(examination, &view);
	process_view_close(&view);
	if (!atomic_exchange(&run->is_over, true)) {
		sem_post(&run->done);
		return NULL;
	}
	struct gpu_files *files = examination->files;
	examination_destroy(examination);
	gpu_files_deinit(files);
	free(files);
	free(run);
	return NULL;
}

static bool is_runnable(int tid)
{
	AUTO_FREE char *path = must_format("/proc/self/task/%d/stat", tid);
	AUTO_FREE char *text = file_read_all(path, PATH_MAX, NULL);
	return !tid || (text && strstr(text, ") R "));
}

static bool is_done_within(struct run *run, uint64_t timeout_ns)
{
	for (uint64_t end_ns = clock_now_ns() + timeout_ns; clock_now_ns() < end_ns;) {
		if (run->stop && *run->stop)
			run->examination->is_stopped = true;
		struct timespec deadline = clock_deadline(STOP_CHECK_NS);
		if (!sem_clockwait(&run->done, CLOCK_MONOTONIC, &deadline))
			return true;
	}
	return false;
}

/* A slow disk or a busy machine is no reason to give up. */
static bool wait_while_it_works(struct run *run, pthread_t thread)
{
	clockid_t clock;
	bool has_clock = !pthread_getcpuclockid(thread, &clock);
	uint64_t used_ns = 0;
	for (uint64_t waited_ns = 0; waited_ns < LONGEST_NS; waited_ns += BLOCKED_NS) {
		if (is_done_within(run, waited_ns ? BLOCKED_NS : BLOCKED_NS / 4))
			return true;
		uint64_t before_ns = used_ns;
		used_ns = has_clock ? clock_read_ns(clock) : 0;
		if (waited_ns && used_ns == before_ns && !is_runnable(run->tid))
			break;
	}
	return false;
}

bool examination_run(struct examination *examination, const atomic_bool *stop)
{
	struct run *run = NEW(struct run);
	run->examination = examination;
	run->stop = stop;
	sem_init(&run->done, 0, 0);
	pthread_t thread;
	int code = pthread_create(&thread, NULL, run_thread, run);
	if (code) {
		examination->failure = error_errno(code, "cannot start a thread to look at it");
	} else if (!wait_while_it_works(run, thread) && !atomic_exchange(&run->is_over, true)) {
		pthread_detach(thread);
		return false;
	} else {
		pthread_join(thread, NULL);
	}
	free(run);
	return true;
}
