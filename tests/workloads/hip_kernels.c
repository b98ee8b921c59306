/*
 * Launches on the real HIP library, as hipcc's generated code makes them. Without a GPU they fail.
 */
#include <stdio.h>

#include <hip/hip_runtime_api.h>

/* clang gives a kernel's handle, which is data, the kernel's own name. */
const void *kernel_handle __asm__("_Z6reducePKfPfi") = &kernel_handle;

/* Older compilers pass the stub. */
void kernel_stub(float *data) __asm__("_Z19__device_stub__fillPf");
void kernel_stub(float *data)
{
	*data = 0;
}

int main(void)
{
	void *memory = NULL;
	hipError_t result = hipMalloc(&memory, 1 << 20);
	for (int i = 0; i < 3; i++)
		hipLaunchKernel(&kernel_handle, (dim3){ 10, 2, 1 }, (dim3){ 256, 1, 1 }, NULL, 64,
				NULL);
	hipLaunchKernel(kernel_stub, (dim3){ 1, 1, 1 }, (dim3){ 8, 8, 1 }, NULL, 0, NULL);
	hipDeviceSynchronize();
	printf("%d\n", result);
}
