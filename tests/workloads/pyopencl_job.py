"""A PyOpenCL job that prints how long its last wait took."""
import os
import sys
import time

import numpy
import pyopencl

if "--wait" in sys.argv:
    print("ready", os.getpid(), flush=True)
    sys.stdin.read(1)

context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
queue = pyopencl.CommandQueue(context)
program = pyopencl.Program(
    context,
    """
    kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }
    kernel void grind(global float *x) {
        for (int i = 0; i < 100000; i++) x[get_global_id(0)] = sin(x[get_global_id(0)]);
    }""",
).build()
twice = program.twice
grind = next(kernel for kernel in program.all_kernels() if kernel.function_name == "grind")

values = numpy.ones(1024, numpy.float32)
buffer = pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, values.nbytes)
pyopencl.enqueue_copy(queue, buffer, values)
for _ in range(10):
    twice(queue, (1024,), (64,), buffer)
pyopencl.enqueue_copy(queue, values, buffer)
assert values[5] == 1024

grind(queue, (16, 2), None, buffer)
start = time.monotonic_ns()
queue.finish()
print(time.monotonic_ns() - start)
