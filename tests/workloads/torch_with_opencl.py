"""Launches a different OpenCL kernel in each record_function, under the real torch.profiler.

Usage: torch_with_opencl.py TRACE.json
"""
import importlib
import os
import sys
import time
from typing import Any

torch: Any = importlib.import_module("torch")
pyopencl: Any = importlib.import_module("pyopencl")
PHASES = ("forward", "backward")
STEPS = 4
# Far more than the two clocks differ, and far less than a mistake in them.
MARGIN_S = 0.002


def main() -> None:
    torch.set_num_threads(1)
    context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
    queue = pyopencl.CommandQueue(context)
    source = "".join(f"kernel void {name}(global float *x) {{ x[0] += 1; }}" for name in PHASES)
    kernels = {k.function_name: k for k in pyopencl.Program(context, source).build().all_kernels()}
    buffer = pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, 64)
    print("ready", os.getpid(), flush=True)
    os.read(0, 1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        for phase in PHASES * STEPS:
            with torch.profiler.record_function(phase):
                torch.ones(8, 8).sum()
                time.sleep(MARGIN_S)
                kernels[phase](queue, (1,), None, buffer)
                queue.finish()
                time.sleep(MARGIN_S)
    profiler.export_chrome_trace(sys.argv[1])


if __name__ == "__main__":
    main()
