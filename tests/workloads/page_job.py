"""Waits after every launch on the CUDA stand-in: `page_job.py LIBRARY KERNEL NAME`."""
import ctypes
import os
import sys
import time

PR_SET_NAME = 15
cuda = ctypes.CDLL(sys.argv[1])
ctypes.CDLL(None).prctl(PR_SET_NAME, os.fsencode(sys.argv[3]))
hook = ctypes.CFUNCTYPE(None)(lambda: time.sleep(0.0002))
kernel, buffer = ctypes.c_void_p(), ctypes.c_uint64()


def forward() -> None:
    for _ in range(600):
        cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
        cuda.cuStreamSynchronize(None)


def upload() -> None:
    for _ in range(50):
        cuda.cuMemcpyHtoD_v2(buffer, None, ctypes.c_size_t(1 << 20))


print("ready", os.getpid(), flush=True)
sys.stdin.readline()
cuda.standin_set_wait_hook(hook)
cuda.cuModuleGetFunction(ctypes.byref(kernel), None, os.fsencode(sys.argv[2]))
cuda.cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(3 << 20))
forward()
upload()
print("ready", os.getpid(), flush=True)
sys.stdin.readline()
