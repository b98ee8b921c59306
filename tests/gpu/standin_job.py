"""A stand-in for torch_job.py, on the stand-in CUDA driver. It is its own profiler.

Usage: standin_job.py STANDINS_FOLDER LAYOUT [--unfaithful]. With that option, the two runs differ.
"""
from __future__ import annotations

import ctypes
import json
import sys
from pathlib import Path

from job_protocol import REPLAYS, Phase, serve

# The first that has a function serves it.
LIBRARIES = ("libnamed_handles.so", "libcuda_objects.so", "libcuda.so.1")
STEPS = 20
STREAM = ctypes.c_void_p(0x50)
LONG_SYMBOL = "_ZN7cutlass13device_kernelI1100" + "x" * 1100 + "EEvv"
# Each symbol, and what the profiler calls it.
KERNELS = {
    "_ZN2at6native11elementwiseILi4EfEEvPT0_": "void at::native::elementwise<4, float>(float*)",
    "nvjet_gemm_128x64": "nvjet_gemm_128x64",
    LONG_SYMBOL: LONG_SYMBOL,
}


class Job:
    def __init__(self, standins: Path, layout: str, is_unfaithful: bool) -> None:
        for library in LIBRARIES:
            ctypes.CDLL(str(standins / library), ctypes.RTLD_GLOBAL)
        self.driver = ctypes.CDLL(None)
        assert self.driver.standin_set_layout(layout.encode())
        self.is_unfaithful = is_unfaithful
        self.activities: list[dict[str, str]] = []
        self.module = ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(self.module), None)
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
        for function in self.functions:
            self.call("cuLaunchKernel", function, 4, 1, 1, 128, 1, 1, 0, STREAM, None, None)

    def note_kernels_ran(self) -> None:
        self.activities += [{"cat": "kernel", "name": name} for name in KERNELS.values()]

    def loop(self) -> str:
        for _ in range(STEPS):
            self.call("cuMemcpyHtoD_v2", None, b"data", ctypes.c_size_t(4))
            self.activities.append({"cat": "gpu_memcpy", "name": "Memcpy HtoD"})
            self.launch_all()
            self.note_kernels_ran()
        return "trained"

    def capture(self) -> ctypes.c_void_p:
        graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuStreamBeginCapture_v2", STREAM, 0)
        self.launch_all()
        self.call("cuStreamEndCapture", STREAM, ctypes.byref(graph))
        self.call("cuGraphInstantiateWithFlags", ctypes.byref(executable), graph, ctypes.c_ulong(0))
        return executable

    def replay(self, executable: ctypes.c_void_p) -> str:
        for _ in range(REPLAYS):
            self.call("cuGraphLaunch", executable, STREAM)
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
