"""A PyOpenCL program with one fault planted: `pyopencl_faults.py NAME [healthy]`. See faults.c."""
import sys

import numpy
import pyopencl as cl

ITEMS = 1 << 18
is_healthy = "healthy" in sys.argv
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
source = "kernel void grow(global float *x) { x[get_global_id(0)] = sqrt(get_global_id(0) + 1.f); }"
grow = cl.Program(context, source).build().grow
values = numpy.ones(ITEMS, numpy.float32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes)


def sync_after_launch():
    for _ in range(150):
        grow(queue, (ITEMS,), (64,), buffer)
        if not is_healthy:
            queue.finish()  # planted: sync-after-launch


def tiny_launches():
    for _ in range(1 if is_healthy else ITEMS // 64):
        grow(queue, (ITEMS if is_healthy else 64,), (64,), buffer)  # planted: tiny-launches


def tiny_copies():
    for part in [values[:1000]] if is_healthy else numpy.split(values[:1000], 1000):
        cl.enqueue_copy(queue, part, buffer)  # planted: tiny-copies


def growing_memory():
    history = []
    for _ in range(100):
        result = buffer
        if not is_healthy:
            result = cl.Buffer(context, 0, values.nbytes)  # planted: growing-memory
        grow(queue, (ITEMS,), (64,), result)
        history.append(result)


globals()[sys.argv[1].replace("-", "_")]()
queue.finish()
