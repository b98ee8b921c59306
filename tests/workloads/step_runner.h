/* For a workload that runs the steps on its command line, such as `launch=10 ready launch=5`. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST(call) must_succeed(call, #call)

struct step {
	const char *name;
	void (*run)(const char *value); /* It gets what follows the "=". */
};

static inline void must_succeed(long status, const char *what)
{
	if (status) {
		fprintf(stderr, "%s gave %ld\n", what, status);
		exit(99);
	}
}

static inline long number_in(const char *value)
{
	return strtol(value, NULL, 0);
}

static inline void wait_for_test(const char *value)
{
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	MUST(getchar() == EOF);
}

/* The list of steps ends with an empty one. */
static inline void run_steps(const struct step *steps, char **words)
{
	for (; *words; words++) {
		char *value = *words;
		const char *name = strsep(&value, "=");
		const struct step *step = steps;
		while (step->name && strcmp(step->name, name) != 0)
			step++;
		must_succeed(!step->name, name);
		step->run(value ? value : "");
	}
}
