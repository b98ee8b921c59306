/* A library that waits for a byte and then makes two calls, for a program that has no such steps.
 */
#include <stdio.h>
#include <unistd.h>

#include "standins/cuda_api.h"

__attribute__((constructor)) static void call(void)
{
	char byte;
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	if (read(STDIN_FILENO, &byte, 1) != 1 || cuStreamSynchronize(NULL) ||
	    cuStreamSynchronize(NULL))
		_exit(1);
}
