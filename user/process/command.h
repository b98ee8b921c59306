/* The program after `--`. It is forked first of all, so that it inherits nothing of gpuobs's. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"

struct command {
	const char *name;
	int pid;
	int exit_fd;	/* Readable once it has exited. */
	int control_fd; /* Lets it start, and brings back the reason if it could not. */
};

/*
 * Forks. The child waits for command_start, and exits unseen if gpuobs ends before that. It gets
 * the NAME=VALUE texts beside gpuobs's own environment, and calls `before_exec`.
 */
struct error *command_init(struct command *command, char *const *argv, const text_vector *variables,
			   void (*before_exec)(void));
/* Leaves a started command running. */
void command_deinit(struct command *command);

/* Returns when the exec has succeeded or failed. */
struct error *command_start(struct command *command);
/* If it has exited, gives the status that a shell would report. */
bool command_exit_status(const struct command *command, int *status_out);
