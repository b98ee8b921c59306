/* How each vendor's runtime chooses a device and waits for it. All succeed, and do nothing. */
#define SUCCEED(name)                                                                              \
	int name(void)                                                                             \
	{                                                                                          \
		volatile int result = 0;                                                           \
		return result;                                                                     \
	}

SUCCEED(cudaSetDevice)
SUCCEED(cudaDeviceSynchronize)
SUCCEED(hipSetDevice)
SUCCEED(hipDeviceSynchronize)
SUCCEED(rtSetDevice)
SUCCEED(rtDeviceSynchronize)
SUCCEED(zeCommandQueueSynchronize)
