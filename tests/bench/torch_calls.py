"""As calls.c, for a PyTorch model whose layers launch real OpenCL kernels, forward and backward."""
import importlib
import sys
import time
from typing import Any

# Only the benchmark's own environment has them.
torch: Any = importlib.import_module("torch")
pyopencl: Any = importlib.import_module("pyopencl")

LAYERS = 8

context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
queue = pyopencl.CommandQueue(context)
kernel = pyopencl.Program(context, "kernel void nothing() {}").build().nothing


def launch(*_: Any) -> None:
    pyopencl.enqueue_nd_range_kernel(queue, kernel, (1,), None)


torch.set_num_threads(1)
model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(LAYERS)))
for layer in model:
    layer.register_forward_hook(launch)
    layer.weight.register_hook(launch)

for line in sys.stdin:
    calls, start_ns = 0, time.monotonic_ns()
    while time.monotonic_ns() - start_ns < float(line.split()[1]) * 1e6:
        model(torch.ones(4)).sum().backward()
        queue.finish()
        calls += 2 * LAYERS + 1
    print(calls, (time.monotonic_ns() - start_ns) / calls, flush=True)
