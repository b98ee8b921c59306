/* A CUDA driver with one wait, whose event says how long it takes and what it returns. */
#include <time.h>
#include <unistd.h>

struct event {
	long sleep_us, spin_us, result;
};

static long now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int cuEventSynchronize(const struct event *event)
{
	if (event->sleep_us)
		usleep(event->sleep_us);
	for (long end_us = event->spin_us ? now_us() + event->spin_us : 0;
	     end_us && now_us() < end_us;) {
	}
	return (int)event->result;
}
