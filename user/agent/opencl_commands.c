/*
 * Times OpenCL's commands by a callback on each one's event. That needs no reference to the event,
 * no thread, and no later call of the program.
 *
 * An exit does not wait for callbacks: the driver would go on with its work while its libraries are
 * torn down, which crashes PoCL.
 */
#include <stdlib.h>

#include "agent/opencl_layer.h"

enum { MAX_ARGUMENTS = 14, SHORT_NAME_BYTES = 512 };

/* Positions count from 1, and 0 is none. The event is the last, or else before the status. */
struct command_row {
	uint8_t place, argument_count;
	uint8_t kind, direction;
	uint8_t bytes_at, region_at, kernel_at;
	uint8_t dimensions_at; /* Then come the offset, the global size and the local one. */
	bool returns_address;
};

static _Atomic uint64_t submitted;

static uint64_t time_of(word event, uint32_t what)
{
	uint64_t time_ns;
	return opencl_ask(AT_GetEventProfilingInfo, event, what, sizeof(time_ns), &time_ns, NULL)
		       ? 0
		       : time_ns;
}

static void on_complete(word event, int32_t status, void *id)
{
	struct agent_done done = { .id = (word)id, .time_ns = channel_time_if_awake(AGENT_OPENCL) };
	if (done.time_ns && status == OCL_COMPLETE) {
		done.queued_ns = time_of(event, OCL_PROFILING_COMMAND_QUEUED);
		done.start_ns = time_of(event, OCL_PROFILING_COMMAND_START);
		done.end_ns = time_of(event, OCL_PROFILING_COMMAND_END);
	}
	if (done.time_ns)
		channel_send(AGENT_RECORD_DONE, &done.record, sizeof(done), NULL, 0);
}

static uint64_t name_of(word kernel)
{
	char short_name[SHORT_NAME_BYTES];
	size_t size = 0;
	if (opencl_ask(AT_GetKernelInfo, kernel, OCL_KERNEL_FUNCTION_NAME, 0, NULL, &size) || !size)
		return 0;
	char *name = size <= sizeof(short_name) ? short_name : malloc(size);
	uint64_t id = 0;
	if (name &&
	    !opencl_ask(AT_GetKernelInfo, kernel, OCL_KERNEL_FUNCTION_NAME, size, name, NULL)) {
		name[size - 1] = '\0';
		id = channel_name(name);
	}
	if (name != short_name)
		free(name);
	return id;
}

static void describe_kernel(const struct command_row *row, const word *args,
			    struct agent_work *work)
{
	work->name = name_of(args[row->kernel_at - 1]);
	const word *range = row->dimensions_at ? &args[row->dimensions_at - 1] : NULL;
	uint32_t dimensions = range ? (uint32_t)range[0] : 0;
	const size_t *global = range ? (const size_t *)range[2] : NULL;
	const size_t *local = range ? (const size_t *)range[3] : NULL;
	for (uint32_t i = 0; i < 3; i++) {
		work->grid[i] = i >= dimensions ? 1 : global ? global[i] : 0;
		work->block[i] = i >= dimensions ? 1 : local ? local[i] : 0;
	}
}

/* Only after a success, which vouches for the handles and pointers. */
static void describe(const struct command_row *row, const word *args, struct agent_work *work)
{
	*work = (struct agent_work){ ++submitted, .stream = args[0], .hook = AGENT_OPENCL,
				     .kind = row->kind, .direction = row->direction };
	word device;
	if (!opencl_ask(AT_GetCommandQueueInfo, args[0], OCL_QUEUE_DEVICE, sizeof(device), &device,
			NULL)) {
		opencl_device_introduce(device);
		work->device = device;
	}
	if (row->kernel_at)
		describe_kernel(row, args, work);
	if (row->bytes_at)
		work->bytes = args[row->bytes_at - 1];
	const size_t *region = row->region_at ? (const size_t *)args[row->region_at - 1] : NULL;
	if (region)
		work->bytes = region[0] * region[1] * region[2];
}

static void watch(word event, struct agent_submit *submit)
{
	int32_t (*set_callback)(word, int32_t, __typeof__(&on_complete), void *) =
		opencl_next[AT_SetEventCallback];
	void *id = (void *)(word)submit->work.id;
	if (channel_send(AGENT_RECORD_SUBMIT, &submit->record, sizeof(*submit), NULL, 0) &&
	    set_callback(event, OCL_COMPLETE, on_complete, id))
		on_complete(event, OCL_INVALID_VALUE, id);
}

#define WORDS_5(X) X(0), X(1), X(2), X(3), X(4)
#define WORDS_6(X) WORDS_5(X), X(5)
#define WORDS_7(X) WORDS_6(X), X(6)
#define WORDS_8(X) WORDS_7(X), X(7)
#define WORDS_9(X) WORDS_8(X), X(8)
#define WORDS_10(X) WORDS_9(X), X(9)
#define WORDS_11(X) WORDS_10(X), X(10)
#define WORDS_12(X) WORDS_11(X), X(11)
#define WORDS_13(X) WORDS_12(X), X(12)
#define WORDS_14(X) WORDS_13(X), X(13)
#define AS_PARAMETER(index) word word_##index
#define AS_ARGUMENT(index) word_##index
#define FROM_ARRAY(index) args[index]

static word pass_on(const struct command_row *row, const word args[MAX_ARGUMENTS])
{
	/* The caller owns the stack words, so a function that takes fewer ignores the rest. */
	word (*next)(WORDS_14(AS_PARAMETER)) = opencl_next[row->place];
	return next(WORDS_14(FROM_ARRAY));
}

static word time_command(const struct command_row *row, word args[MAX_ARGUMENTS])
{
	struct agent_submit submit;
	submit.time_ns = channel_time_if_awake(AGENT_OPENCL);
	if (!submit.time_ns)
		return pass_on(row, args);

	word *event_argument = &args[row->argument_count - 1 - row->returns_address];
	word *event_out = (word *)*event_argument, event = 0;
	*event_argument = (word)&event;
	word result = pass_on(row, args);
	*event_argument = (word)event_out;
	if (!event)
		return result;
	if (event_out)
		*event_out = event;
	if (row->returns_address ? !result : (int32_t)result != OCL_SUCCESS)
		return result;

	submit.event = event_out ? event : 0;
	describe(row, args, &submit.work);
	watch(event, &submit);
	if (!event_out)
		((int32_t(*)(word))opencl_next[AT_ReleaseEvent])(event);
	return result;
}

/* Two functions, so that the dormant way is a test and a jump. */
#define DEFINE_HOOK(name, place, count, ...)                                                       \
	__attribute__((noinline)) static word time_##name(WORDS_##count(AS_PARAMETER))             \
	{                                                                                          \
		static const struct command_row row = { place, count, __VA_ARGS__ };               \
		return time_command(&row, (word[MAX_ARGUMENTS]){ WORDS_##count(AS_ARGUMENT) });    \
	}                                                                                          \
	static word hook_##name(WORDS_##count(AS_PARAMETER))                                       \
	{                                                                                          \
		return (channel_is_dormant() ? NEXT(name, hook_##name)                             \
					     : time_##name)(WORDS_##count(AS_ARGUMENT));           \
	}
OPENCL_COMMANDS(DEFINE_HOOK)

static int32_t wait_for_events(uint32_t count, const word *events)
{
	if (!channel_is_dormant() && events && count <= AGENT_MAX_AWAITED_EVENTS) {
		struct agent_wait wait = { .time_ns = channel_time_if_awake(AGENT_OPENCL) };
		if (wait.time_ns)
			channel_send(AGENT_RECORD_WAIT, &wait.record, sizeof(wait), events,
				     count * sizeof(*events));
	}
	return NEXT(WaitForEvents, wait_for_events)(count, events);
}

void opencl_commands_install(void **table)
{
#define INSTALL_HOOK(name, place, ...) table[place] = hook_##name;
	OPENCL_COMMANDS(INSTALL_HOOK)
	table[AT_WaitForEvents] = wait_for_events;
}
