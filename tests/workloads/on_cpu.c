/*
 * Spends the same CPU time in each of several places, in the main thread, a later one and a child.
 * Usage: on_cpu MILLISECONDS. It prints "ready PID", and starts at a line on stdin.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "standins/cuda_api.h"

#define KEEP_FRAME __attribute__((noipa))

static long each_ms;
static char buffer[1 << 20];

static long cpu_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

KEEP_FRAME static void spend(void (*work)(void))
{
	for (long end_ms = cpu_ms() + each_ms; cpu_ms() < end_ms;)
		work();
}

/* It has no frame, and on arm64 its return address stays in the register. */
KEEP_FRAME static void leaf(void)
{
	for (int i = 0; i < 1000000; i++)
		__asm__ volatile("");
}

KEEP_FRAME static long same(long value)
{
	return value;
}

/* Most of it saves and restores registers. */
KEEP_FRAME static long short_function(long a, long b, long c, long d, long e)
{
	return (((same(a) ^ b) + c) ^ d) + (e ^ a);
}

KEEP_FRAME static void prologues(void)
{
	for (long i = 0; i < 100000; i++)
		short_function(i, 2, 3, 4, 5);
}

KEEP_FRAME static void in_kernel(void)
{
	int fd = open("/dev/urandom", O_RDONLY);
	if (read(fd, buffer, sizeof(buffer)) < 0)
		abort();
	close(fd);
}

KEEP_FRAME static void launches(void)
{
	for (int i = 0; i < 1000; i++)
		cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

KEEP_FRAME static void *later_thread(void *unused)
{
	spend(leaf);
	return NULL;
}

KEEP_FRAME static void child(void)
{
	spend(leaf);
	_exit(0);
}

int main(int argc, char **argv)
{
	each_ms = strtol(argv[1], NULL, 10);
	printf("ready %d\n", getpid());
	fflush(stdout);
	getchar();
	spend(leaf);
	spend(prologues);
	spend(in_kernel);
	spend(launches);

	pthread_t thread;
	pthread_create(&thread, NULL, later_thread, NULL);
	pthread_join(thread, NULL);
	if (!fork())
		child();
	wait(NULL);
	return 0;
}
