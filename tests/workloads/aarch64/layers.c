/*
 * Calls inside calls, and calls that only seem so because an earlier one has left its return
 * address on the stack. It has its own CUDA functions, so that each build decides what their frames
 * are like. A copy's size says which case it is.
 */
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

enum { SHALLOW = 1, DEEP, REFUSED, ABANDONED, ALONE, COPY_DEFAULT = 4, SUCCESS = 0, INVALID = 1 };

struct pitched_pointer {
	void *address;
	size_t pitch, width, height;
};
struct extent {
	size_t width, height, depth;
};

static jmp_buf escape;
static volatile int zero;

FRAME int cuStreamSynchronize(void *stream)
{
	KEEP(stream);
	return zero;
}

FRAME int cudaStreamSynchronize(void *stream)
{
	return cuStreamSynchronize(stream);
}

FRAME int cuMemcpyHtoD_v2(uint64_t target, const void *source, size_t bytes)
{
	KEEP(bytes);
	return zero;
}

/* NOLINTNEXTLINE(misc-no-recursion): depth is the point. */
FRAME static void descend(int levels, size_t bytes)
{
	if (levels) {
		descend(levels - 1, bytes);
	} else {
		cuMemcpyHtoD_v2(0, NULL, bytes);
		cudaStreamSynchronize((void *)bytes);
	}
	KEEP(0);
}

FRAME int cudaMemcpy(void *target, const void *source, size_t bytes, int kind)
{
	char locals[6000];
	KEEP(locals);
	KEEP((long)kind);
	if (bytes == ABANDONED)
		longjmp(escape, 1);
	if (bytes == REFUSED)
		usleep(0);
	else
		descend(bytes == DEEP ? 50 : 0, bytes);
	KEEP(locals);
	return bytes == REFUSED ? INVALID : SUCCESS;
}

/* Structures of over 16 bytes go by a pointer to a copy. */
FRAME int cudaMemset3DAsync(struct pitched_pointer target, int value, struct extent extent,
			    void *stream)
{
	KEEP(&target);
	KEEP(&extent);
	KEEP(stream);
	return zero;
}

/* What cudaMemcpy has left behind may lie among its locals. */
FRAME static void copy_below(size_t bytes)
{
	char locals[8000];
	KEEP(locals);
	cuStreamSynchronize((void *)bytes);
	cuMemcpyHtoD_v2(0, NULL, bytes);
	KEEP(locals);
}

FRAME static void refused(void)
{
	cudaMemcpy(NULL, NULL, REFUSED, COPY_DEFAULT);
	KEEP(0);
}

int main(void)
{
	printf("ready %d\n", getpid());
	fflush(stdout);
	getchar();
	cudaMemcpy(NULL, NULL, SHALLOW, COPY_DEFAULT);
	cudaMemcpy(NULL, NULL, DEEP, COPY_DEFAULT);
	refused();
	copy_below(ALONE);
	if (!setjmp(escape))
		cudaMemcpy(NULL, NULL, ABANDONED, COPY_DEFAULT);
	copy_below(ALONE);
	return cudaMemset3DAsync((struct pitched_pointer){ &escape, 512, 64, 4 }, 7,
				 (struct extent){ 11, 13, 17 }, (void *)0x70);
}
