#include "stuck/look_worker.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

#define STOP_TIMEOUT_NS (200 * NS_PER_MS)
#define LATE_STEP_NS (3600 * NS_PER_S)

struct ending {
	struct worker *worker;
	void (*release)(void *context);
	void *context;
};

static void *finish(void *argument)
{
	struct ending *ending = argument;
	while (!worker_stop(ending->worker, LATE_STEP_NS)) {
	}
	worker_destroy(ending->worker);
	ending->release(ending->context);
	free(ending);
	return NULL;
}

void look_worker_end(struct worker *worker, void (*release)(void *context), void *context)
{
	struct ending *ending = NEW(struct ending);
	*ending = (struct ending){ worker, release, context };
	pthread_t thread;
	if (worker_stop(worker, STOP_TIMEOUT_NS))
		finish(ending);
	else if (pthread_create(&thread, NULL, finish, ending))
		free(ending);
	else
		pthread_detach(thread);
}
