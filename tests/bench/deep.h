/* A launch from deep inside a library that is built as distributions do: without frame pointers. */
#pragma once

#include "now.h"

enum { BATCH = 1000 };

/* Calls `launch` below a chain of 27 functions. */
void deep_call(void (*launch)(unsigned int), unsigned int index);
/* For Python: launches flat out through that chain. Returns how many calls it made. */
unsigned int deep_launch_for(double milliseconds);
