/*
 * Spins in an inlined function under a recursion, in two threads, for 100 ms of CPU time each.
 * With an argument, it first prints its pid and waits for a line. It prints the main thread's
 * return addresses.
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, noclone))

static volatile long total;

static inline __attribute__((always_inline)) void add_up(void)
{
	for (int i = 0; i < 1000000; i++)
		total += i; /* planted: hot line */
}

OWN_FRAME static void spin(void)
{
	struct timespec spent;
	do {
		add_up();
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
	} while (!spent.tv_sec && spent.tv_nsec < 100000000);
	if (gettid() == getpid())
		printf("%p\n", __builtin_return_address(0));
}

OWN_FRAME static void descend(int depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		descend(depth - 1);
	else
		spin();
	printf("%p\n", __builtin_return_address(0));
}

static void *work(void *unused)
{
	prctl(PR_SET_NAME, "the 2nd: job 7");
	spin();
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		printf("ready %d\n", getpid());
		fflush(stdout);
		getchar();
	}
	pthread_t thread;
	pthread_create(&thread, NULL, work, NULL);
	descend(3);
	pthread_join(thread, NULL);
	return 0;
}
