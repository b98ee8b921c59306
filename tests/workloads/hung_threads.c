/*
 * hung_threads MANNER CALL...
 *
 * Starts a thread for each call, named after it, which hangs there in the stand-in driver. A line
 * on the input releases them all, and each then waits three more times. With "late" first, they
 * start only after another line.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void standin_hang(const char *how);
void standin_release(void);
void *standin_private_wait(void);
int cuStreamSynchronize(void *stream);
int cuCtxSynchronize(void);
int cuInit(unsigned int flags);

enum { MAX_THREADS = 2000, LATER_WAITS = 3 };

static pthread_barrier_t end;

static __attribute__((noinline)) void hang_in(const char *call)
{
	int (*volatile private_wait)(void) = (int (*)(void))standin_private_wait();
	if (!strcmp(call, "stream") || !strcmp(call, "once"))
		cuStreamSynchronize(NULL); /* stream */
	else if (!strcmp(call, "context"))
		cuCtxSynchronize(); /* context */
	else if (!strcmp(call, "init"))
		cuInit(0); /* init */
	else
		private_wait(); /* private */
	__asm__ volatile("");
}

static void *run(void *call)
{
	pthread_setname_np(pthread_self(), call);
	hang_in(call);
	for (int i = 0; i < LATER_WAITS && strcmp(call, "once") != 0; i++)
		cuStreamSynchronize(NULL);
	pthread_barrier_wait(&end);
	return NULL;
}

static void pause_until_line(void)
{
	char byte;
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	if (read(STDIN_FILENO, &byte, 1) != 1) /* input */
		_exit(1);
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "late")) {
		pause_until_line();
		argc--, argv++;
	}
	int count = argc - 2;
	if (count < 1 || count > MAX_THREADS)
		return 2;
	standin_hang(argv[1]);
	pthread_barrier_init(&end, NULL, count + 1);
	pthread_t threads[MAX_THREADS];
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, run, argv[2 + i]);
	pause_until_line();
	standin_release();
	pause_until_line();
	pthread_barrier_wait(&end);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
