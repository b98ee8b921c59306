/*
 * A queue can get profiling only when it is created, so every queue gets it, also while the agent
 * is dormant. A program that did not ask for it is answered as if it were off.
 */
#include <pthread.h>
#include <string.h>

#include "agent/opencl_layer.h"

enum { QUEUE_PLACES = 1 << 12, PROBED_PLACES = 32, MAX_PROPERTY_WORDS = 15 };

/* An entry stays after the last release, for the queue's events, until its place is needed. */
struct queue {
	_Atomic word handle;
	_Atomic int references; /* The program's. */
	_Atomic bool hides_profiling;
	bool has_own_list; /* The driver was given another list of properties than this. */
	uint8_t property_words;
	uint64_t properties[MAX_PROPERTY_WORDS];
};

static struct queue queues[QUEUE_PLACES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool hides_any;
/* An extension can create queues behind the layers, also at the address of a released one. */
static _Atomic bool has_unseen_queues;

static struct queue *place_of(word handle, size_t attempt)
{
	return &queues[((handle * 0x9e3779b97f4a7c15ULL >> 40) + attempt) % QUEUE_PLACES];
}

static struct queue *find(word handle)
{
	for (size_t attempt = 0; handle && attempt < PROBED_PLACES; attempt++) {
		struct queue *queue = place_of(handle, attempt);
		word there = queue->handle;
		if (there == handle || !there)
			return there ? queue : NULL;
	}
	return NULL;
}

static const struct queue *find_hiding(word handle)
{
	const struct queue *queue = find(handle);
	return queue && queue->hides_profiling && (queue->references > 0 || !has_unseen_queues)
		       ? queue
		       : NULL;
}

static struct queue *choose_place(word handle)
{
	struct queue *released = NULL;
	for (size_t attempt = 0; attempt < PROBED_PLACES; attempt++) {
		struct queue *queue = place_of(handle, attempt);
		if (queue->handle == handle || !queue->handle)
			return queue;
		if (!released && queue->references <= 0)
			released = queue;
	}
	return released;
}

/* Returns NULL if there is no room. */
static struct queue *claim(word handle)
{
	pthread_mutex_lock(&lock);
	struct queue *queue = choose_place(handle);
	if (queue) {
		queue->references = 1;
		queue->handle = handle;
	}
	pthread_mutex_unlock(&lock);
	return queue;
}

static int32_t release_queue(word handle)
{
	struct queue *queue = find(handle);
	if (queue && queue->references > 0)
		queue->references--;
	return NEXT(ReleaseCommandQueue, release_queue)(handle);
}

static int32_t retain_queue(word handle)
{
	struct queue *queue = find(handle);
	if (queue)
		queue->references++;
	return NEXT(RetainCommandQueue, retain_queue)(handle);
}

/* For a queue that is just as the program asked. */
static word keep_plain(word handle)
{
	struct queue *queue = find(handle);
	if (queue)
		queue->hides_profiling = false;
	return handle;
}

/* Without room to remember it, the queue is given back, and NULL returned. */
static struct queue *keep_hiding(word handle, int32_t *status_out)
{
	struct queue *queue = handle ? claim(handle) : NULL;
	if (!queue) {
		if (handle)
			NEXT(ReleaseCommandQueue, release_queue)(handle);
		return NULL;
	}
	queue->has_own_list = false;
	queue->hides_profiling = hides_any = true;
	if (status_out)
		*status_out = OCL_SUCCESS;
	return queue;
}

static bool gets_profiling(uint64_t flags)
{
	return !(flags & (OCL_QUEUE_PROFILING_ENABLE | OCL_QUEUE_ON_DEVICE));
}

static word create_queue(word context, word device, uint64_t flags, int32_t *status_out)
{
	__typeof__(&create_queue) create = NEXT(CreateCommandQueue, create_queue);
	if (gets_profiling(flags)) {
		word handle = create(context, device, flags | OCL_QUEUE_PROFILING_ENABLE, NULL);
		if (keep_hiding(handle, status_out))
			return handle;
	}
	return keep_plain(create(context, device, flags, status_out));
}

/* Returns false if the list is to stay as it is. */
static bool add_profiling(const uint64_t *asked, uint64_t changed[MAX_PROPERTY_WORDS + 2],
			  size_t *asked_words_out)
{
	size_t count = 0;
	bool has_flags = false;
	for (; asked && asked[count]; count += 2) {
		bool is_flags = asked[count] == OCL_QUEUE_PROPERTIES;
		if (count + 3 > MAX_PROPERTY_WORDS ||
		    (is_flags && !gets_profiling(asked[count + 1])))
			return false;
		changed[count] = asked[count];
		changed[count + 1] = asked[count + 1] | (is_flags ? OCL_QUEUE_PROFILING_ENABLE : 0);
		has_flags = has_flags || is_flags;
	}
	*asked_words_out = asked ? count + 1 : 0;
	if (!has_flags) {
		changed[count++] = OCL_QUEUE_PROPERTIES;
		changed[count++] = OCL_QUEUE_PROFILING_ENABLE;
	}
	changed[count] = 0;
	return true;
}

static word create_queue_with(word context, word device, const uint64_t *asked, int32_t *status_out)
{
	__typeof__(&create_queue_with) create =
		NEXT(CreateCommandQueueWithProperties, create_queue_with);
	uint64_t changed[MAX_PROPERTY_WORDS + 2];
	size_t asked_words;
	if (add_profiling(asked, changed, &asked_words)) {
		word handle = create(context, device, changed, NULL);
		struct queue *queue = keep_hiding(handle, status_out);
		if (queue) {
			queue->has_own_list = true;
			queue->property_words = asked_words;
			if (asked)
				memcpy(queue->properties, asked, asked_words * sizeof(*asked));
			return handle;
		}
	}
	return keep_plain(create(context, device, asked, status_out));
}

static int32_t get_queue_info(word handle, uint32_t what, size_t size, void *value,
			      size_t *size_out)
{
	const struct queue *queue =
		what == OCL_QUEUE_PROPERTIES || what == OCL_QUEUE_PROPERTIES_ARRAY
			? find_hiding(handle)
			: NULL;
	if (queue && what == OCL_QUEUE_PROPERTIES_ARRAY && queue->has_own_list) {
		/* A driver before OpenCL 3 refuses the question. */
		int32_t status =
			opencl_ask(AT_GetCommandQueueInfo, handle, what, 0, NULL, &(size_t){ 0 });
		return status ? status
			      : opencl_answer(queue->properties,
					      queue->property_words * sizeof(uint64_t), size, value,
					      size_out);
	}
	int32_t status = opencl_ask(AT_GetCommandQueueInfo, handle, what, size, value, size_out);
	if (queue && what == OCL_QUEUE_PROPERTIES && !status && value)
		*(uint64_t *)value &= ~(uint64_t)OCL_QUEUE_PROFILING_ENABLE;
	return status;
}

/* Of OpenCL 1.0. From the first change on, profiling is the program's own. */
static int32_t set_queue_property(word handle, uint64_t flags, uint32_t enables, uint64_t *old_out)
{
	bool was_hiding = find_hiding(handle);
	int32_t status =
		NEXT(SetCommandQueueProperty, set_queue_property)(handle, flags, enables, old_out);
	if (was_hiding && !status && old_out)
		*old_out &= ~(uint64_t)OCL_QUEUE_PROFILING_ENABLE;
	if (!status && flags & OCL_QUEUE_PROFILING_ENABLE)
		keep_plain(handle);
	return status;
}

static int32_t get_profiling_info(word event, uint32_t what, size_t size, void *value,
				  size_t *size_out)
{
	word queue;
	if (hides_any &&
	    !opencl_ask(AT_GetEventInfo, event, OCL_EVENT_COMMAND_QUEUE, sizeof(queue), &queue,
			NULL) &&
	    find_hiding(queue))
		return OCL_PROFILING_INFO_NOT_AVAILABLE;
	return opencl_ask(AT_GetEventProfilingInfo, event, what, size, value, size_out);
}

static void *note_extension(const char *name, void *function)
{
	if (function && strstr(name, "CommandQueue"))
		has_unseen_queues = true;
	return function;
}

static void *get_extension(const char *name)
{
	return note_extension(name, NEXT(GetExtensionFunctionAddress, get_extension)(name));
}

static void *get_extension_of(word platform, const char *name)
{
	return note_extension(name, NEXT(GetExtensionFunctionAddressForPlatform,
					 get_extension_of)(platform, name));
}

static void unlock_in_child(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void opencl_queues_install(void **table)
{
	pthread_atfork(NULL, NULL, unlock_in_child);
	table[AT_CreateCommandQueue] = create_queue;
	table[AT_CreateCommandQueueWithProperties] = create_queue_with;
	table[AT_RetainCommandQueue] = retain_queue;
	table[AT_ReleaseCommandQueue] = release_queue;
	table[AT_GetCommandQueueInfo] = get_queue_info;
	table[AT_SetCommandQueueProperty] = set_queue_property;
	table[AT_GetEventProfilingInfo] = get_profiling_info;
	table[AT_GetExtensionFunctionAddress] = get_extension;
	table[AT_GetExtensionFunctionAddressForPlatform] = get_extension_of;
}
