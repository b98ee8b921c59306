/* An application with CPython inside, which its scripts call back into. */
#include <stddef.h>

#include "standins/cuda_api.h"

int Py_BytesMain(int argc, char **argv);

void application_allocate(CUdeviceptr *pointer, size_t bytes)
{
	cuMemAlloc_v2(pointer, bytes);
}

int main(int argc, char **argv)
{
	return Py_BytesMain(argc, argv);
}
