"""Makes the kernels on its command line, waits, and launches the nth with n work-items."""
import os
import sys

import pyopencl

context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
queue = pyopencl.CommandQueue(context)
names = sys.argv[1:]
source = "".join(
    f"kernel void {name}(global int *to_{name}) {{ to_{name}[0] = 1; }}" for name in names
)
program = pyopencl.Program(context, source).build()
kernels = [pyopencl.Kernel(program, name) for name in names]
buffer = pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, 4)
for kernel in kernels:
    kernel.set_args(buffer)

print("ready", os.getpid(), context.devices[0].platform.version, flush=True)
sys.stdin.read(1)
for _ in range(3):
    for size, kernel in enumerate(kernels, 1):
        pyopencl.enqueue_nd_range_kernel(queue, kernel, (size,), (1,))
queue.finish()
