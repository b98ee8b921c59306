/*
 * Makes a rare system call for each argument, "NUMBER,A,B,...", so that its tracepoint fires with
 * those values. "ready" waits for a line. Each call prints the times before and after it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static long long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

__attribute__((noinline)) static void enter_kernel(const unsigned long *words)
{
	long long before_ns = now_ns();
	syscall((long)words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
	printf("%lld %lld\n", before_ns, now_ns());
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "ready")) {
			printf("ready %d\n", getpid());
			fflush(stdout);
			getchar();
			continue;
		}
		unsigned long words[8] = { [7] = 1 };
		char *at = argv[i];
		for (int word = 0; word < 8 && *at; word++, at += *at == ',')
			words[word] = strtoul(at, &at, 0);
		/* The eighth number repeats it. */
		for (unsigned long turn = 0; turn < words[7]; turn++)
			enter_kernel(words);
	}
	return 0;
}
