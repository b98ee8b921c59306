#include "devices/inquiry.h"

#include <pthread.h>
#include <semaphore.h>

#include "base/clock.h"

/* A hung driver may wedge a process for each GPU. */
enum { MAX_UNDER_WAY = 16 };

struct inquiry {
	atomic_int references;
	sem_t done;
	bool is_done; /* The owner's. */

	int pid;
	enum api api;
	char *sysfs;
	struct address_space space;
	struct sight sight;
};

/* A thread may outlive everything that could own this. */
static atomic_int under_way;

void inquiry_destroy(struct inquiry *inquiry)
{
	if (!inquiry || --inquiry->references)
		return;
	sem_destroy(&inquiry->done);
	sight_deinit(&inquiry->sight);
	address_space_deinit(&inquiry->space);
	free(inquiry->sysfs);
	free(inquiry);
}

static void *run(void *argument)
{
	struct inquiry *inquiry = argument;
	pthread_setname_np(pthread_self(), "gpuobs-sight");
	sight_take(inquiry->pid, &inquiry->space, inquiry->api, inquiry->sysfs, &inquiry->sight);
	/* Its files would keep a file system from being unmounted. */
	address_space_deinit(&inquiry->space);
	under_way--;
	sem_post(&inquiry->done);
	inquiry_destroy(inquiry);
	return NULL;
}

struct inquiry *inquiry_create(int pid, const struct address_space *space, enum api api,
			       const char *sysfs)
{
	if (under_way >= MAX_UNDER_WAY)
		return NULL;
	struct inquiry *inquiry = NEW(struct inquiry);
	inquiry->references = 2;
	sem_init(&inquiry->done, 0, 0);
	inquiry->pid = pid;
	inquiry->api = api;
	inquiry->sysfs = must_strdup(sysfs);
	address_space_copy(&inquiry->space, space);
	under_way++;
	pthread_t thread;
	if (!pthread_create(&thread, NULL, run, inquiry)) {
		pthread_detach(thread);
		return inquiry;
	}
	under_way--;
	inquiry->references = 1;
	inquiry_destroy(inquiry);
	return NULL;
}

const struct sight *inquiry_wait(struct inquiry *inquiry, uint64_t timeout_ns)
{
	struct timespec deadline = clock_deadline(timeout_ns);
	if (!inquiry->is_done)
		inquiry->is_done =
			timeout_ns ? !sem_clockwait(&inquiry->done, CLOCK_MONOTONIC, &deadline)
				   : !sem_trywait(&inquiry->done);
	return inquiry->is_done ? &inquiry->sight : NULL;
}
