"""`gpuobs top`, through a pipe and in tmux."""
import fcntl
import os
import re
import signal
import subprocess
import sys

import pytest

from tools.machine_files import nvidia_gpu
from tools.session import (
    BUILD,
    DRIVER,
    GPUOBS,
    IN_NAMESPACE,
    ROOT,
    STEPS,
    first_byte_of,
    read_line,
    wait_until,
)
from tools.terminals import Terminal

TOP = [GPUOBS, "top", "--interval", "500ms"]
STEERING = "evil\x1b[2J\x1b]0;x\x07卷积"
SHOWN = r"evil\x1b[2J\x1b]0;x\x07卷积"
RESTORED = ["0", "1", "1"]


def start_paced(session, kernel="often", **options):
    job = ROOT / "tests/workloads/paced_job.py"
    return session.start_ready(sys.executable, job, DRIVER, kernel, **options)


def cells(line):
    return re.split(r"\s{2,}", line.strip())


def next_row(top, first):
    """The next row that starts with that cell, by the names of its columns."""
    while line := read_line(top.popen.stdout):
        top.stdout += line
        if cells(line)[0] == str(first):
            kind = "GPU  NAME" if first == 0 else "PID  NAME"
            heads = [head for head in top.stdout.splitlines() if kind in head][-1]
            return dict(zip(cells(heads), cells(line), strict=True))
    raise AssertionError(top.finish(None).stdout + top.stderr)


def row_where(top, first, condition):
    """A busy machine can spoil an interval, but not each of many."""
    for _ in range(40):
        if condition(row := next_row(top, first)):
            return row
    raise AssertionError(top.stdout)


def number(cell):
    return float(re.sub(r"[^\d.]", "", cell) or "nan")


def test_rates_and_devices_through_a_pipe(nvidia, session):
    labels = {"POD_NAME": "trainer-7", "RANK": "3"}
    job = start_paced(session, STEERING, env=os.environ | labels)
    nvidia.values.write(nvidia_gpu(0, reasons=0x4))
    options = ["--pid", str(job.pid), "--sysfs", nvidia.sysfs.root, "--max-overhead", "none"]
    top = session.start(*TOP, *options, env=nvidia.environment)
    # It has made no call, so it may be inside one.
    idle = next_row(top, job.pid)
    assert [idle[name] for name in ("LAUNCH/S", "WAITING", "MEMORY")] == ["0", "-", "-"]

    job.go()
    row = row_where(
        top,
        job.pid,
        lambda row: (row["LAUNCH/S"], row["COPY/S"]) == ("250", "50.0 MiB")
        and abs(number(row["WAITING"]) - 50) <= 5,
    )
    assert (row["POD"], row["RANK"], row["TOP KERNEL"]) == ("trainer-7", "3", SHOWN)
    assert row["MEMORY"] == ">64.0 MiB"
    device = ["0", "NVIDIA H100 80GB HBM3", "87%", "30.0/80 GiB", "1980 MHz", "612/700 W", "71 C"]
    assert list(next_row(top, 0).values()) == device + ["power 100%"]

    nvidia.values.write({"0/compute": f"{job.pid} {6 << 30}", "0/temperature": None})
    nvidia.values.write({"xid": "1 0 79"})
    row_where(top, 0, lambda row: row["TEMP"] == "-")
    row_where(top, job.pid, lambda row: row["MEMORY"] == "6.0 GiB" and "Xid 79" in top.stdout)
    top.stop()
    assert "\x1b" not in top.stdout


def test_a_hot_loop_is_estimated_until_it_hangs(session):
    job = session.start_ready(STEPS, "ready", "kernel=hot", "spin=1000", "hang")
    top = session.start(*TOP, "--pid", str(job.pid))
    next_row(top, job.pid)
    job.go()
    job.read_until_ready()
    row = row_where(top, job.pid, lambda row: (row["WAITING"], row["TOP KERNEL"]) == ("100%", "-"))
    assert row["LAUNCH/S"] in ("0", "~0", "-")
    # However hot it was, no figure with a pause in it passes for a count.
    assert re.search(r"steps +[~>][\d,]{5,} .* hot$", top.stdout, re.MULTILINE), top.stdout
    job.go()
    job.finish()
    assert top.finish().stderr == "the target has exited\n"


def test_every_process_of_a_namespace_on_real_opencl(session):
    jobs = f"while {BUILD}/examples/heat >/dev/null; do sleep 0.3; done"
    script = f"{GPUOBS} top -i 500ms & read -r _; {jobs} & read -r _"
    top = session.start(*IN_NAMESPACE, "--kill-child", "sh", "-c", script)
    assert " all processes on " in read_line(top.popen.stdout)
    top.go()
    while not re.search(r"^ *\d+  heat.* diffuse$", top.stdout, re.MULTILINE):
        assert (line := read_line(top.popen.stdout)) and top.stdout.count("gpuobs top") < 100
        top.stdout += line
    assert not re.search(r"^ *\d+  (sh|sleep|gpuobs) ", top.stdout, re.MULTILINE)
    top.go()
    top.finish()


def test_each_way_to_end_without_a_terminal(session):
    command = [*TOP, "--pid", str(session.start_ready(STEPS, "ready").pid)]
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    stalled, full = [
        session.start("sh", "-c", f'exec "$@" >{path}', "sh", *command)
        for path in (f"/proc/{os.getpid()}/fd/{writing}", "/dev/full")
    ]
    limited = [session.start(*command, *limit) for limit in (["-n", "1"], ["-d", "500ms"])]
    piped = session.start("bash", "-o", "pipefail", "-c", '"$@" | head -n 1', "bash", *command)

    for top in limited + [piped]:
        assert (top.finish().stdout.count("gpuobs top "), top.stderr) == (1, "")
    assert "cannot write to standard output: No space left" in full.finish(1).stderr
    assert stalled.stop().stderr == ""
    os.close(reading)
    os.close(writing)


@pytest.mark.parametrize(
    "args, message",
    [
        (["-i", "10ms"], "--interval: '10ms' is less than 500ms"),
        (["-n", "0"], "--count: '0' is not a whole number from 1"),
        (["--sort", "size"], "--sort: 'size' is not launches, waiting,"),
        (["--pid", "1", "--all"], "more than one target"),
        (["42"], "unexpected '42': put --pid before a process id"),
        (["--", "true"], "only `gpuobs record` starts a command"),
    ],
)
def test_bad_usage(args, message):
    result = subprocess.run([*IN_NAMESPACE, GPUOBS, "top", *args], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_on_a_terminal(nvidia, session):
    paced = start_paced(session, STEERING)
    hung = session.start_ready(STEPS, "ready", "hang")
    terminal = Terminal(session, nvidia.environment)
    pids = f"{paced.pid},{hung.pid}"
    terminal.run(*TOP, "--pid", pids, "--sysfs", nvidia.sysfs.root)
    terminal.wait_for(r"H100.* 87% .* no\n\n *PID")
    assert terminal.state() == ["1", "0", "0"]
    paced.go()
    hung.go()
    screen = terminal.wait_for(rf"^ *{paced.pid} .*{re.escape(SHOWN)}\n *{hung.pid} .* 100% ")
    assert screen.startswith("gpuobs top ") and "[l launches]" in screen.splitlines()[-1]
    terminal.press("w")
    terminal.wait_for(rf"^ *{hung.pid} .*\n *{paced.pid} (.*\n)*.*\[w waiting\]")

    nvidia.values.write({"0/clock": "crash"})
    screen = terminal.wait_for(r"^gpuobs: warning: .*\nq quit")
    assert screen.startswith("gpuobs top ")
    nvidia.values.write({"0/clock": 1980})

    terminal.tmux("resize-window", "-x", 60, "-y", 7)
    terminal.wait_for(r"\Agpuobs top .*\nGPU .*\.{3}\n(.*\n){2}\.{3} \d+ more lines.*\n.*\nq quit")
    terminal.press("Down", "Down", "Down")
    terminal.wait_for(rf"\Agpuobs top .*\n *PID.*\n *{hung.pid} ")
    terminal.tmux("resize-window", "-x", 110, "-y", 24)

    terminal.press("C-z")
    screen = terminal.wait_for("Stopped")
    assert terminal.state() == RESTORED and "gpuobs: warning: " in screen
    assert first_byte_of(paced.pid, "cuLaunchKernel") != 0xCC
    terminal.run("fg", then="; echo status $?; stty -a | grep -o '.icanon .*echo '")
    # By now, the hang is older than the attach.
    terminal.wait_for(rf"^ *{hung.pid} .* 100% .*\n *{paced.pid} .* [1-9]\d\d ")
    terminal.press("q")
    terminal.wait_for(r"^status 0\n icanon iexten echo")
    assert terminal.state() == RESTORED


@pytest.mark.parametrize("ending, status", [("C-c", 0), (signal.SIGABRT, 134), ("exit", 0)])
def test_the_terminal_is_restored(session, ending, status):
    job = session.start_ready(STEPS, "ready")
    terminal = Terminal(session)
    # Under sh, which does not mend the modes as an interactive bash would.
    script = 'trap : INT; a=$(stty -g); "$@"; s=$?; [ $a = $(stty -g) ] && echo same $s'
    terminal.run("sh", "-c", "ulimit -c 0; " + script, "sh", *TOP, "--pid", job.pid)
    terminal.wait_for("^q quit")
    wait_until(lambda: first_byte_of(job.pid, "cuLaunchKernel") == 0xCC, "the probes")
    if ending == "exit":
        job.go()
    elif ending == "C-c":
        terminal.press(ending)
    else:
        shell = terminal.job_pid()
        with open(f"/proc/{shell}/task/{shell}/children") as children:
            os.kill(int(children.read()), ending)
    screen = terminal.wait_for(rf"^same {status}$")
    assert terminal.state() == RESTORED
    assert ("the target has exited" in screen) == (ending == "exit")
