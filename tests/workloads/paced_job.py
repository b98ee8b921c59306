"""Works at a known pace on the CUDA stand-in: `paced_job.py LIBRARY KERNEL`.

Each second has 250 launches, 200 of them of KERNEL, 50 MiB of copies and half a second of waiting.
It keeps to the clock, so it catches up after a busy moment.
"""
import ctypes
import itertools
import os
import sys
import time

TICK_S = 0.1
cuda = ctypes.CDLL(sys.argv[1])
start, tick = 0.0, 0


def sleep_until(ticks: float) -> None:
    time.sleep(max(0, start + ticks * TICK_S - time.monotonic()))


def create_kernel(name: bytes) -> ctypes.c_void_p:
    kernel = ctypes.c_void_p()
    cuda.cuModuleGetFunction(ctypes.byref(kernel), None, name)
    return kernel


print("ready", os.getpid(), flush=True)
sys.stdin.readline()
kernels = [create_kernel(os.fsencode(sys.argv[2]))] * 20 + [create_kernel(b"rare")] * 5
buffer = ctypes.c_uint64()
cuda.cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(64 << 20))
hook = ctypes.CFUNCTYPE(None)(lambda: sleep_until(tick + 0.5))
cuda.standin_set_wait_hook(hook)
start = time.monotonic()
for tick in itertools.count():
    sleep_until(tick)
    for kernel in kernels:
        cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    cuda.cuMemcpyHtoD_v2(buffer, None, ctypes.c_size_t(5 << 20))
    cuda.cuStreamSynchronize(None)
