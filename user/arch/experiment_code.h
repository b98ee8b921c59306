/*
 * The functions that the experiment probes. They are in assembly, because the cost depends on the
 * first instruction. Call them only through experiment_call.
 */
#pragma once

void experiment_untimed(void);
void experiment_stepped(void);
void experiment_timed(void);
/* Calls the function with that frame pointer, which decides how long its stack is. */
void experiment_call(void (*function)(void), const void *frame_pointer);
extern const char experiment_called[];
