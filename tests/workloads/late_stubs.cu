// <<<>>> launches whose handles were made before a tracer came. Each kernel has its own grid.
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

// Without a driver, the runtime would give the stub's own address for a handle.
extern "C" cudaError_t __wrap___cudaGetKernel(cudaKernel_t *handle, const void *)
{
	*handle = static_cast<cudaKernel_t>(calloc(1, 64));
	return cudaSuccess;
}

__global__ void saxpy(float *, int)
{
}

extern "C" __global__ void plain(float *)
{
}

static __global__ void left(int)
{
}

static __global__ void right(int)
{
}

namespace ops
{
template <typename T, int N> __global__ void scale(T *)
{
}
} // namespace ops

// Once both stubs are inlined here, a compiler may give them one call.
static __attribute__((noinline)) void either(bool is_left)
{
	if (is_left)
		left<<<4, 1>>>(0);
	else
		right<<<5, 1>>>(0);
}

static __attribute__((noinline)) void launch_all(int argc)
{
	saxpy<<<1, 1>>>(nullptr, 0);
	plain<<<2, 1>>>(nullptr);
	// Called through a pointer, a kernel's host function is not inlined.
	void (*volatile scale)(float *) = ops::scale<float, 8>;
	scale<<<3, 1>>>(nullptr);
	either(argc == 1);
	either(argc != 1);
}

int main(int argc, char **)
{
	launch_all(argc);
	printf("ready %d\n", getpid());
	fflush(stdout);
	getchar();
	launch_all(argc);
}
