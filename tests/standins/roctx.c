/* A stand-in for libroctx64, which neither Debian 12 nor conda-forge has. */
#include <stdint.h>

static _Thread_local int depth;
static _Atomic uint64_t last_id;
static const char *volatile last_mark;
static volatile uint64_t last_stopped;

int roctxRangePushA(const char *message)
{
	return depth++;
}

int roctxRangePop(void)
{
	return --depth;
}

uint64_t roctxRangeStartA(const char *message)
{
	return ++last_id;
}

void roctxRangeStop(uint64_t id)
{
	last_stopped = id;
}

void roctxMarkA(const char *message)
{
	last_mark = message;
}
