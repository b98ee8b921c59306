"""Four threads on four queues, which print their launches as timed_opencl.c does."""
import os
import threading
import time

import numpy
import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices())
source = "kernel void scale(global float *v) { v[get_global_id(0)] *= 1.5f; }"
program = cl.Program(context, source).build()


def work(queue):
    values = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numpy.ones(6400, "f"))
    kernel = cl.Kernel(program, "scale")
    launches = []
    for turn in range(1, 101):
        before_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        launches.append((before_ns, kernel(queue, (64 * turn,), (64,), values)))
    queue.finish()
    for before_ns, event in launches:
        duration = event.profile.end - event.profile.start
        os.write(1, f"ran {threading.get_native_id()} {before_ns} 0 {duration}\n".encode())


profiled = cl.command_queue_properties.PROFILING_ENABLE
queues = [cl.CommandQueue(context, properties=profiled) for _ in range(4)]
threads = [threading.Thread(target=work, args=[queue]) for queue in queues]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
