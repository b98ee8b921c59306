"""`gpuobs stuck` on older kernels and on arm64."""
import json

from tools.hung import HUNG_JOB, group_of, marked, place
from vm.guest_session import quoted

CALLS = {"stream": "cuStreamSynchronize", "context": "cuCtxSynchronize"}


def look_at(guest, *commands):
    """An emulated gpuobs takes far longer to start than a program to reach its call."""
    lines = [quoted("start_named", f"job{i}", *command) for i, command in enumerate(commands)]
    lines += ["$GPUOBS stuck --json --pid $pids", "kill $(echo $pids | tr , ' ')"]
    return json.loads(guest.run("\n".join(lines)).stdout)


def check_calls(answer):
    for name, function in CALLS.items():
        group = group_of(answer, name)
        assert group["call"]["function"] == function and "stack_cut" not in group
        assert group["threads"][0]["state"] in ("spinning", "starved")
        assert group["stack"][group["call"]["caller"]]["module"].endswith("/hung_threads")
    main = group_of(answer, "hung_threads")
    assert main["threads"][0]["sleeps_in"] == "read" and "stack_cut" not in main


def test_threads_that_spin_and_sleep(vm):
    hung = vm.programs["GPUOBS"].parent / "tests/hung"
    check_calls(look_at(vm, [hung / "hung_threads", "spin", *CALLS]))


def test_the_same_and_python_on_arm64(arm64):
    hung = arm64.programs["GPUOBS"].parent / "tests/hung"
    answer = look_at(
        arm64,
        ["/usr/bin/python3", HUNG_JOB, "sleep", hung / "libcuda.so.1"],
        [hung / "hung_threads", "spin", *CALLS],
    )
    check_calls(answer)
    python = group_of(answer, "python3")
    assert python["call"]["function"] == "cuStreamSynchronize" and "stack_cut" not in python
    assert place(python["frame"]) == marked("wait")
