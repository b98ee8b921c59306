/* A stand-in for libcuda.so.1 whose waits last until standin_release, or for good. */
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static _Atomic(const char *) manner;
static sem_t released;

/* "spin", "yield", "poll" or "sleep": the ways in which real drivers wait. */
void standin_hang(const char *how)
{
	sem_init(&released, 0, 0);
	manner = strdup(how);
}

void standin_release(void)
{
	manner = NULL;
	sem_post(&released);
}

static __attribute__((noinline)) int wait_for_device(void)
{
	for (const char *how; (how = manner);) {
		if (*how == 'y')
			sched_yield();
		else if (*how == 'p')
			usleep(100);
		else if (how[1] == 'l' && !sem_wait(&released))
			sem_post(&released);
	}
	return 0;
}

static volatile int calls;

int cuStreamSynchronize(void *stream)
{
	int result = wait_for_device();
	calls++;
	return result;
}

/* A jump, which leaves no frame of this name. */
int cuCtxSynchronize(void)
{
	return wait_for_device();
}

/* No probe has this one. */
int cuInit(unsigned int flags)
{
	return wait_for_device() + calls;
}

/* As what cuGetProcAddress gives: no symbol of an API covers it. */
void *standin_private_wait(void)
{
	return (void *)wait_for_device;
}
