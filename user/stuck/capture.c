#include "stuck/capture.h"

#include "base/clock.h"
#include "stuck/one_sample.h"

enum {
	MAX_ROUNDS = 8,
	/* For a thread whose Python frames keep changing. */
	MAX_SAMPLES = 3,
	MAX_STACK_BYTES = 8 << 20,
	/* Of a stack whose extent is unknown: a coroutine's, or one under a signal handler's. */
	BLIND_STACK_BYTES = 256 << 10,
	TRAMPOLINE_PAGE_BYTES = 4096,
};

static uint64_t true_word(const struct task_record *task, uint64_t slot, uint64_t word)
{
	word &= ~task->signature_bits;
	if (!word || word != task->trampoline)
		return word;
	for (size_t i = 0; i < ARRAY_SIZE(task->returns); i++) {
		uint64_t entry_sp = task->returns[i].entry_sp;
		if (HAS_LINK_REGISTER ? slot < entry_sp : slot == entry_sp)
			return task->returns[i].address;
	}
	return 0;
}

/* `top` holds what a sample has from `start` on, which is newer in memory. */
static void copy_range(struct process_view *view, struct thread_capture *thread, uint64_t start,
		       uint64_t end, const byte_vector *top)
{
	uint64_t first = start - start % STACK_BLOCK_BYTES;
	size_t blocks = (end - first + STACK_BLOCK_BYTES - 1) / STACK_BLOCK_BYTES;
	AUTO_FREE uint64_t *words = must_calloc(blocks + 1, STACK_BLOCK_BYTES);
	size_t sampled = top ? MIN(top->count, end - start) : 0;
	if (sampled)
		memcpy((char *)words + (start - first), top->items, sampled);
	process_view_read(view, start + sampled, (char *)words + (start - first) + sampled,
			  end - start - sampled);
	for (size_t block = 0; block < blocks; block++) {
		uint64_t address = first + block * STACK_BLOCK_BYTES;
		uint64_t *kept = must_calloc(STACK_BLOCK_WORDS, 8);
		for (size_t i = 0; i < STACK_BLOCK_WORDS; i++)
			kept[i] = true_word(&thread->task, address + i * 8,
					    words[block * STACK_BLOCK_WORDS + i]);
		free(hashmap_put(&thread->image.blocks, address, kept));
	}
}

static void copy_stack(struct process_view *view, struct thread_capture *thread,
		       const byte_vector *top)
{
	const struct task_record *task = &thread->task;
	struct stack_copy *copy = &thread->copy;
	uint64_t sp = task->registers.sp, own_top = task->stack_top & ~7ULL;
	*copy = (struct stack_copy){ .pc = task->registers.pc, .sp = sp };
	memcpy(copy->registers, task->registers.preserved, sizeof(copy->registers));
	if (HAS_LINK_REGISTER)
		copy->registers[COPIED_REGISTERS - 1] =
			true_word(task, sp - 1, copy->registers[COPIED_REGISTERS - 1]);
	stack_image_deinit(&thread->image);
	thread->has_copy = true;
	thread->seen_ns = clock_now_ns();
	const struct remote_range *range = remote_memory_find(&view->memory, sp);
	if (!range)
		return;

	bool is_own = own_top - sp <= MAX_STACK_BYTES;
	const struct remote_range *own = remote_memory_find(&view->memory, own_top - 1);
	if (!is_own && own) {
		copy->ranges[1].start = own_top - MIN(own_top - own->start, BLIND_STACK_BYTES);
		copy->ranges[1].end = own_top;
		copy_range(view, thread, copy->ranges[1].start, own_top, NULL);
	}
	copy->ranges[0].start = sp;
	copy->ranges[0].end = is_own ? own_top : MIN(range->end, sp + BLIND_STACK_BYTES);
	copy_range(view, thread, sp, copy->ranges[0].end, top);
}

static bool are_same(const struct python_frames *one, const struct python_frames *other)
{
	return one->words.count == other->words.count &&
	       (!one->words.count ||
		!memcmp(one->words.items, other->words.items, one->words.count * sizeof(uint64_t)));
}

/* Python's frames are not in the sample, but belong to it if they are the same before and after. */
static void sample_thread(struct python_reader *python, struct thread_capture *thread)
{
	struct python_frames before = { 0 };
	byte_vector top = { 0 };
	python_reader_walk(python, thread->task.thread_pointer, &before);
	struct error *err = one_sample_take(thread->task.tid, &thread->task.registers, &top);
	if (!err) {
		python_reader_walk(python, thread->task.thread_pointer, &thread->python);
		copy_stack(python->view, thread, &top);
		thread->is_exact = are_same(&before, &thread->python);
	} else if (!thread->failure) {
		thread->failure = must_strdup(err->message);
	}
	error_destroy(err);
	vector_deinit(&top);
	vector_deinit(&before.words);
}

static bool is_on_cpu(const struct task_record *task)
{
	return task->flags & TASK_IS_ON_CPU;
}

/* There, the kernel runs an instruction that a probe has replaced. It has no unwind data. */
static bool is_inside_probe(const struct thread_capture *thread)
{
	return thread->task.trampoline &&
	       thread->copy.pc - thread->task.trampoline < TRAMPOLINE_PAGE_BYTES;
}

/* Returns whether the thread needs another round. */
static bool advance(struct python_reader *python, struct thread_capture *thread,
		    const struct task_record *now, int round)
{
	thread->has_ended = !now;
	if (!now)
		return false;
	if (thread->has_copy && !is_on_cpu(&thread->task) && !is_on_cpu(now) &&
	    now->switches == thread->task.switches && !is_inside_probe(thread)) {
		thread->is_exact = true;
		return false;
	}
	if (round == MAX_ROUNDS)
		return false;
	thread->task = *now;
	if (is_on_cpu(now)) {
		if (!thread->has_copy || round < MAX_SAMPLES)
			sample_thread(python, thread);
		thread->is_exact &= !is_inside_probe(thread);
		return !thread->is_exact;
	}
	copy_stack(python->view, thread, NULL);
	python_reader_walk(python, now->thread_pointer, &thread->python);
	return true;
}

struct error *capture_threads(struct task_lister *lister, int pid, struct python_reader *python,
			      const atomic_bool *stop, capture_vector *threads)
{
	task_vector tasks = { 0 };
	struct error *err = NULL;
	bool goes_on = true;
	for (int round = 0; goes_on && !(err = task_lister_read(lister, pid, &tasks)); round++) {
		for (size_t i = 0; !round && i < tasks.count; i++)
			vector_push(threads, (struct thread_capture){ tasks.items[i] });
		goes_on = false;
		vector_for_each(thread, threads) {
			if (!thread->is_exact && !thread->has_ended && !*stop)
				goes_on |=
					advance(python, thread,
						tasks_find(&tasks, pid, thread->task.tid), round);
		}
	}
	vector_deinit(&tasks);
	return err;
}

void capture_vector_deinit(capture_vector *threads)
{
	vector_for_each(thread, threads) {
		free(thread->failure);
		stack_image_deinit(&thread->image);
		vector_deinit(&thread->python.words);
	}
	vector_deinit(threads);
}
