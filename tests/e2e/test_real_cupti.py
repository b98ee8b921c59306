"""The agent with NVIDIA's real driver and CUPTI, which find no GPU."""
import ctypes
import json
import re
import sys
from pathlib import Path

import pytest

from conftest import skip_outside_ci
from tools.cupti import MAJORS, REAL_DRIVER, real_cupti
from tools.device_times import TIMED
from tools.machine_files import Files, warnings
from tools.session import BUILD
from tools.vendors import FETCHED, rows_of

# As in user/agent/protocol.h.
KINDS = {0: "kernel", 1: "copy", 6: "graph", 7: None}
INITIALISE = """
import ctypes, sys
driver, runtime = map(ctypes.CDLL, sys.argv[1:])
print(driver.cuInit(0), driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())))
sys.stderr.writelines(line for line in open("/proc/self/maps") if "libcupti" in line)
"""
INJECT = """
import ctypes, os, sys
ctypes.CDLL(sys.argv[1])
print(ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection())
"""
LIST_CALLBACKS = """
import ctypes, json, sys
driver, cupti = map(ctypes.CDLL, sys.argv[1:])
name = ctypes.c_char_p()
print(json.dumps([
    (id, name.value.decode()) for domain in (1, 2) for id in range(1, 1 << 14)
    if not cupti.cuptiGetCallbackName(domain, id, ctypes.byref(name))
]))
"""


@pytest.fixture(params=MAJORS)
def cupti(request):
    if not (REAL_DRIVER.exists() and real_cupti(request.param).exists()):
        skip_outside_ci("the real driver and CUPTI are not installed")
    return real_cupti(request.param)


def python(script, *arguments):
    return [sys.executable, "-S", "-c", script, *arguments]


def test_without_a_gpu_the_program_is_unchanged_and_the_error_is_named(session, cupti):
    # As NVIDIA's wheels lay them out.
    runtime = f"cuda_runtime/lib/libcudart.so{cupti.suffix}"
    real_runtime = FETCHED / f"cuda-{cupti.suffix[1:]}/lib" / Path(runtime).name
    Files(session.folder).write({runtime: real_runtime, "cuda_cupti/lib": cupti.parent})
    command = python(INITIALISE, REAL_DRIVER, session.folder / runtime)
    alone = session.start(*command).finish()
    gpuobs = session.record(*command, args=TIMED)
    assert gpuobs.stdout == alone.stdout == "100 3\n"
    assert f"{cupti.resolve()}\n" in gpuobs.stderr
    [warning] = warnings(gpuobs)
    assert re.search(r"CUPTI failed with error (15|999), as it does without a usable", warning)


def test_without_a_driver_cupti_is_not_called(session, cupti):
    gpuobs = session.record(*python(INJECT, cupti), args=TIMED)
    [warning] = warnings(gpuobs)
    assert gpuobs.stdout == "1\n" and "there is no CUDA driver" in warning


def kind_of_row(row):
    """Prefetches move pages, of which these activities have no records."""
    if row.category == "launch":
        return "graph" if re.search("Graph|MultiDevice", row.function) else "kernel"
    return "copy" if row.category == "copy" and "Prefetch" not in row.function else None


def test_the_real_callbacks_are_classed_as_the_probes_are(session, cupti):
    def plain(name):
        return re.sub(r"^__|(?<=^cu)64|_v\d+|_pt(sz|ds)", "", name)

    callbacks = json.loads(
        session.start(*python(LIST_CALLBACKS, REAL_DRIVER, cupti)).finish().stdout
    )
    assert len(callbacks) > 1000 and max(id for id, _ in callbacks) < 2048
    rows = rows_of("CUDA driver") + rows_of("CUDA runtime")
    wanted = {plain(row.function): kind_of_row(row) for row in rows}
    # No release at hand exports these.
    wanted |= {"cudaLaunch": "kernel", "cuGraphLaunchWithArguments": "graph"}
    kind_of_call = ctypes.CDLL(BUILD / "tests/libcupti_calls.so").cupti_kind_of_call
    kind_of_call.restype = ctypes.c_uint8
    assert {name: KINDS[kind_of_call(name.encode())] for _, name in callbacks} == {
        name: wanted.get(plain(name)) for _, name in callbacks
    }
