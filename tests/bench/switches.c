/*
 * For each line "KIND MILLISECONDS", prints how often it did that, and the CPU time of each in ns.
 * "switch" has two threads hand one CPU to each other. Any other kind computes in one thread.
 */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 100, TURNS_OF_WORK = 1000 };

static atomic_int turn;

static void hand_to(int other)
{
	turn = other;
	syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
	while (turn == other)
		syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, other, NULL, NULL, 0);
}

static void *answer(void *unused)
{
	for (;;)
		hand_to(0);
	return NULL;
}

static void compute(void)
{
	unsigned long value = 3;
	for (int i = 0; i < TURNS_OF_WORK; i++) {
		value *= value;
		__asm__ volatile("" : "+r"(value));
	}
}

static double cpu_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static long count_switches(void)
{
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

int main(void)
{
	cpu_set_t here;
	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	sched_setaffinity(0, sizeof(here), &here);
	/* A thread that is woken then waits for its turn, so each switch has one wakeup. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	pthread_create(&(pthread_t){ 0 }, NULL, answer, NULL);

	for (char line[64]; fgets(line, sizeof(line), stdin);) {
		int switches = !strncmp(line, "switch ", strlen("switch "));
		double limit_ns = strtod(line + strcspn(line, " "), NULL) * 1e6,
		       start_ns = cpu_ns();
		long count = switches ? -count_switches() : 0;
		while (cpu_ns() - start_ns < limit_ns) {
			for (int i = 0; i < BATCH; i++)
				switches ? hand_to(1) : compute();
			count += switches ? 0 : BATCH;
		}
		count += switches ? count_switches() : 0;
		printf("%ld %.2f\n", count, (cpu_ns() - start_ns) / (double)count);
		fflush(stdout);
	}
	return 0;
}
