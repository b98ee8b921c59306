/* The limits by which calls count as a habit. docs/report.md explains them. */
#pragma once

enum {
	/* No device needs longer to take up work and to report its end. */
	ROUND_TRIP_NS = 50000,
	/* A launch that takes longer is waiting for room in a queue. */
	PLAIN_LAUNCH_NS = 20000,
	/* Kernels that follow each other this fast are tiny, whatever their grid. */
	TINY_KERNEL_NS = 20000,
	SHORT_KERNEL_NS = 100000,
	TINY_COPY_BYTES = 16 << 10,
	/* Host code that takes longer is work of its own, and no part of a loop of calls. */
	LONG_HOST_NS = 1000000,
};
