"""Time off the CPU and samples on older kernels and on arm64, with a quota of cgroup v2."""
from tools.host_side import ON_CPU, STALL_NS, STALLS, absences, assert_stalled, samples
from tools.session import BUILD
from vm.guest_session import quoted


def check_host_side(guest):
    on_cpu = guest.machine.board.build / ON_CPU.relative_to(BUILD)
    steps = ["sleeper", "ready", "sleep", "lock", "gil", "ready", "compute=0.1"]
    result = guest.run(
        f"""
        mkdir /tmp/cgroup; mount -t cgroup2 none /tmp/cgroup
        echo +cpu >/tmp/cgroup/cgroup.subtree_control
        mkdir /tmp/cgroup/limited; echo 20000 100000 >/tmp/cgroup/limited/cpu.max
        start_named stalls python3 -S {quoted(STALLS, *steps)}
        start_named native {quoted(on_cpu)} 300
        start_gpuobs --pid $pids --cpu-sample 100 --lbr {quoted(*guest.options)}
        run_named stalls 2
        cat stalls.pid >/tmp/cgroup/limited/cgroup.procs
        run_named stalls
        run_named native
        finish_gpuobs
        rmdir /tmp/cgroup/limited; umount /tmp/cgroup; rmdir /tmp/cgroup""",
        timeout_s=300,
    )
    assert "no branch records" in result.stderr and "refused" not in result.stderr
    trace = guest.trace()
    found = absences(trace, int((guest.folder / "stalls.pid").read_text()))
    # In an emulator, a thread soon has spent its time for stacks.
    assert_stalled(found, "sleep", "sleep")
    for reason in "lock", "gil", "quota":
        assert sum(absence.dur for absence in found if absence.name == reason) > STALL_NS / 2
    sleeper = int(result.stderr.split("sleeper ")[1].split()[0])
    assert {absence.name for absence in absences(trace, sleeper)} >= {"sleep"}

    # Names may come too late in an emulator, so the files tell whether a stack is whole.
    pid = int((guest.folder / "native.pid").read_text())
    stacks = [
        [frame.module.rpartition("/")[2] for frame in sample.frames]
        for sample in samples(trace)
        if sample.tid == pid
    ]
    whole = [files for files in stacks if files[-3:] == ["libc.so.6", "libc.so.6", "on_cpu"]]
    assert len(whole) >= max(60, 0.9 * len(stacks)), stacks


def test_older_kernels_follow_threads(vm):
    check_host_side(vm)


def test_arm64_follows_threads(arm64):
    check_host_side(arm64)
