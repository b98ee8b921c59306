"""A stand-in for torch_job.py, on the stand-in CUDA driver. It is its own profiler.

Usage: standin_job.py STANDINS_FOLDER LAYOUT [--unfaithful]. With that option, the runs differ.
"""
from __future__ import annotations

import ctypes
import json
import os
import sys
from pathlib import Path

from job_protocol import REPLAYS, Phase, serve

# The first that has a function serves it.
LIBRARIES = ("libnamed_handles.so", "libcuda_objects.so", "libcuda.so.1")
# For the run with the agent. Its kernels take as long as their parameter says.
TIMED_LIBRARIES = ("timed/libcuda.so.1", "cupti-13/libcupti.so.13")
STEPS = 20
LONG_SYMBOL = "_ZN7cutlass13device_kernelI1100" + "x" * 1100 + "EEvv"
# Each symbol, and what the profiler calls it.
KERNELS = {
    "_ZN2at6native11elementwiseILi4EfEEvPT0_": "void at::native::elementwise<4, float>(float*)",
    "nvjet_gemm_128x64": "nvjet_gemm_128x64",
    LONG_SYMBOL: LONG_SYMBOL,
}
DURATIONS_US = (3, 40, 500)


class Job:
    def __init__(self, standins: Path, layout: str, is_unfaithful: bool) -> None:
        is_timed = "CUDA_INJECTION64_PATH" in os.environ
        for library in TIMED_LIBRARIES if is_timed else LIBRARIES:
            ctypes.CDLL(str(standins / library), ctypes.RTLD_GLOBAL)
        self.driver = ctypes.CDLL(None)
        self.copy_function = "cuMemcpyHtoDAsync_v2" if is_timed else "cuMemcpyHtoD_v2"
        self.is_unfaithful = is_unfaithful
        self.activities: list[dict[str, object]] = []
        self.module, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        if is_timed:
            self.call("cuInit", 0)
        else:
            assert self.driver.standin_set_layout(layout.encode())
            self.call("cuModuleLoadData", ctypes.byref(self.module), None)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 0)
        self.functions = [self.load(symbol) for symbol in KERNELS]
        self.old_graph = self.capture()

    def call(self, function: str, *arguments: object) -> None:
        assert self.driver[function](*arguments) == 0, function
        self.activities.append({"cat": "cuda_driver", "name": function})

    def load(self, symbol: str) -> ctypes.c_void_p:
        function = ctypes.c_void_p()
        self.call("cuModuleGetFunction", ctypes.byref(function), self.module, symbol.encode())
        return function

    def launch_all(self) -> None:
        for function, duration_us in zip(self.functions, DURATIONS_US):
            slowness = 2 if self.is_unfaithful and duration_us == DURATIONS_US[0] else 1
            times = (ctypes.c_uint64 * 2)(1000 * duration_us * slowness)
            parameters = (ctypes.c_void_p * 1)(ctypes.addressof(times))
            self.call(
                "cuLaunchKernel", function, 4, 1, 1, 128, 1, 1, 0, self.stream, parameters, None
            )

    def note_kernels_ran(self) -> None:
        self.activities += [
            {"cat": "kernel", "name": name, "dur": duration_us}
            for name, duration_us in zip(KERNELS.values(), DURATIONS_US)
        ]

    def loop(self) -> str:
        for _ in range(STEPS):
            self.call(self.copy_function, None, b"data", ctypes.c_size_t(4), self.stream)
            self.activities.append({"cat": "gpu_memcpy", "name": "Memcpy HtoD"})
            self.launch_all()
            self.note_kernels_ran()
        return "trained"

    def capture(self) -> ctypes.c_void_p:
        graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuStreamBeginCapture_v2", self.stream, 0)
        self.launch_all()
        self.call("cuStreamEndCapture", self.stream, ctypes.byref(graph))
        self.call("cuGraphInstantiateWithFlags", ctypes.byref(executable), graph, ctypes.c_ulong(0))
        return executable

    def replay(self, executable: ctypes.c_void_p) -> str:
        for _ in range(REPLAYS):
            self.call("cuGraphLaunch", executable, self.stream)
            self.note_kernels_ran()
        return "replayed"

    def profile(self, phase: Phase, path: Path) -> str:
        self.activities = [{"ph": "M", "name": "process_name"}]
        result = phase()
        if self.is_unfaithful and phase == self.loop:
            self.note_kernels_ran()
            result += " for longer"
        text = json.dumps({"traceEvents": self.activities})
        path.write_text(text.replace("128x64", "64x64") if self.is_unfaithful else text)
        return result


def main() -> None:
    job = Job(Path(sys.argv[1]), sys.argv[2], "--unfaithful" in sys.argv)
    phases: dict[str, Phase] = {
        "loop": job.loop,
        "old_graph": lambda: job.replay(job.old_graph),
        "new_graph": lambda: job.replay(job.capture()),
    }
    serve(phases, job.profile)


if __name__ == "__main__":
    main()
