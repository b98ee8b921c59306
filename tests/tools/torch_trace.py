"""One trace by the real torch.profiler, which every test of a run shares. Do not change it."""
import atexit
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from conftest import skip_outside_ci
from tools.programs import PYTHONS
from tools.session import ROOT, TIMEOUT_S

TORCH_PYTHON = PYTHONS / "torch/bin/python"


@functools.cache
def torch_trace():
    """Three steps of training on the CPU, with shapes, stacks and memory."""
    if not TORCH_PYTHON.exists():
        skip_outside_ci("PyTorch is not installed")
    folder = Path(tempfile.mkdtemp(prefix="gpuobs-torch-"))
    atexit.register(shutil.rmtree, folder)
    path = folder / "torch.json"
    workload = ROOT / "tests/workloads/torch_profiled.py"
    subprocess.run([TORCH_PYTHON, "-B", workload, path], check=True, timeout=TIMEOUT_S)
    return path
