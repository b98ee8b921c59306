// Kernels launched in each of the ways that nvcc offers. Without a GPU, every call fails.
#include <cstdio>
#include <unistd.h>

__global__ void saxpy(float *, int)
{
}

namespace ops
{
template <typename T, int N> __global__ void scale(T *)
{
}
} // namespace ops

int main(int argc, char **)
{
	if (argc > 1) {
		printf("ready %d\n", getpid());
		fflush(stdout);
		getchar();
	}
	float *data = nullptr;
	int count = 1;
	void *args[] = { &data, &count };
	cudaError_t result = cudaMalloc(&data, 4096);
	for (int i = 0; i < 3; i++)
		saxpy<<<dim3(4, 2), 64, 16>>>(data, count);
	ops::scale<float, 8><<<1, dim3(8, 4, 2)>>>(data);
	cudaLaunchKernel((void *)saxpy, 5, 32, args, 0, nullptr);
	cudaLaunchCooperativeKernel((void *)saxpy, 6, 32, args, 0, nullptr);
	cudaLaunchConfig_t config = { dim3(7, 1, 2), dim3(96), 256 };
	cudaLaunchKernelEx(&config, saxpy, data, count);
	// One byte into the stub is not the stub.
	cudaLaunchKernel((char *)saxpy + 1, 9, 32, args, 0, nullptr);
	cudaMemcpy(&count, data, sizeof(count), cudaMemcpyDeviceToHost);
	cudaDeviceSynchronize();
	printf("%d\n", result);
}
