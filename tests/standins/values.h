/*
 * What a device stand-in answers. Each value is a file under $STANDIN_VALUES, which a test may
 * replace at any time. It holds the value, "error N", "hang" or "crash". No file means unsupported.
 */
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VALUE_BYTES = 2048, NO_VALUE = -1 };

struct value {
	int error; /* 0, NO_VALUE or the file's own. */
	char text[VALUE_BYTES];
};

static inline void read_value_file(const char *key, struct value *value)
{
	char path[4096];
	snprintf(path, sizeof(path), "%s/%s", getenv("STANDIN_VALUES"), key);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	*value = (struct value){ 0 };
	value->error = fd < 0 || read(fd, value->text, sizeof(value->text) - 1) < 0 ? NO_VALUE : 0;
	if (fd >= 0)
		close(fd);
	if (!strncmp(value->text, "error ", strlen("error ")))
		value->error = (int)strtol(value->text + strlen("error "), NULL, 10);
	if (!strcmp(value->text, "crash"))
		raise(SIGSEGV);
	while (!strcmp(value->text, "hang"))
		pause();
}

/* With $STANDIN_CONSTANT, each file is read once, which keeps a stand-in out of a benchmark. */
static inline const struct value *value_of(const char *device, const char *name)
{
	static _Thread_local struct value fresh;
	static _Thread_local struct hsearch_data kept;
	static _Thread_local int is_constant = -1;
	char key[256];
	stpcpy(stpcpy(stpcpy(key, device), "/"), name);
	if (is_constant < 0)
		is_constant = getenv("STANDIN_CONSTANT") && hcreate_r(1024, &kept);
	ENTRY *entry = NULL;
	if (is_constant && hsearch_r((ENTRY){ key }, FIND, &entry, &kept))
		return entry->data;
	read_value_file(key, &fresh);
	if (is_constant)
		hsearch_r((ENTRY){ strdup(key),
				   memcpy(malloc(sizeof(fresh)), &fresh, sizeof(fresh)) },
			  ENTER, &entry, &kept);
	return &fresh;
}

/* Fills `numbers` from a value that lists them, and returns how many there are. */
static inline size_t value_numbers(const struct value *value, unsigned long long *numbers,
				   size_t capacity)
{
	size_t count = 0;
	char *end = NULL;
	for (const char *at = value->text; count < capacity; at = end, count++) {
		numbers[count] = strtoull(at, &end, 0);
		if (end == at)
			break;
	}
	return count;
}

/* Ends the sampler, which every test notices, for a call that the real library does not allow. */
static inline void require(bool condition)
{
	if (!condition)
		abort();
}
