/*
 * Loads each plugin on its command line in turn, runs it 20 times with its position as the mark,
 * and unloads it. `rest` pauses, `ready` waits for a line, and `exec` starts anew with what
 * follows. `hold` makes the next plugin wait for a line once it is loaded, and again after its
 * runs.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { RUNS = 20 };

static void ready(void)
{
	printf("ready %d\n", getpid());
	fflush(stdout);
	getchar();
}

__attribute__((noinline)) static int run_plugin(const char *path, size_t mark, int holds)
{
	void *plugin = dlopen(path, RTLD_NOW);
	void (*run)(size_t) = plugin ? dlsym(plugin, "plugin_run") : NULL;
	if (!run)
		return 1;
	if (holds)
		ready();
	for (int i = 0; i < RUNS; i++)
		run(mark);
	if (holds)
		ready();
	fprintf(stderr, "%p\n", (void *)run);
	return dlclose(plugin);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "rest"))
			usleep(100000);
		else if (!strcmp(argv[i], "ready"))
			ready();
		else if (!strcmp(argv[i], "exec"))
			execv("/proc/self/exe", argv + i);
		else if (strcmp(argv[i], "hold") != 0 &&
			 run_plugin(argv[i], i, !strcmp(argv[i - 1], "hold")))
			return 1;
	}
	return 0;
}
