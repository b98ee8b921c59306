"""The portable binary: what it needs, and that it works with nothing else."""
import linecache
import re
import shutil

import pytest

from conftest import skip_outside_ci
from tools.device_trace import kernel_events
from tools.programs import build, build_plugin, run
from tools.session import GPUOBS, PORTABLE, ROOT, WORKLOADS

CHECK = ROOT / "scripts/check-portable"
IO_PGETEVENTS = 333


@pytest.fixture
def old_system(session, portable):
    """Gives the start of a command that sees only glibc 2.34, gpuobs and the kernel's files."""
    sysroot = next((ROOT / "build/glibc").glob("*/sysroot"), None)
    if not sysroot:
        skip_outside_ci("glibc 2.34 is not installed")
    root = session.folder / "root"
    shutil.copytree(sysroot / "lib64", root / "lib64")
    shutil.copy(portable, root)
    script = f"""for folder in proc sys dev; do
        mkdir -p {root}/$folder; mount --rbind /$folder {root}/$folder
    done; exec chroot {root} "$@" """
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]


def test_it_needs_only_glibc_2_34(portable):
    headers = run("objdump", "--private-headers", portable)
    assert sorted(re.findall(r"NEEDED +(\S+)", headers)) == ["libc.so.6", "libm.so.6"]
    versions = re.findall(r"^ +0x\w+ 0x\w+ \d+ (\S+)$", headers, re.MULTILINE)
    assert max(int(re.fullmatch(r"GLIBC_2\.(\d+)[.\d]*", name)[1]) for name in versions) == 34
    # A vendor's library that brings its own zlib, say, must not be given ours.
    assert not re.search(r" [Ti] ", run("nm", "--dynamic", "--defined-only", portable))


def test_it_records_stacks_lines_and_tracepoints_on_glibc_2_34(session, old_system):
    assert "version 2.34" in session.start(*old_system, "/lib64/libc.so.6").finish().stdout
    host = build(session.folder / "host", "plugin_host.c")
    plugin = build_plugin(session.folder / "plugin.so", "-g", "-gz")
    job = session.start_ready(host, "ready", plugin)
    gpuobs = session.start(
        *old_system,
        *["/gpuobs", "-o", "/trace", "--pid", str(job.pid)],
        *["--tracepoint", "syscalls/sys_enter_io_pgetevents"],
    )
    gpuobs.wait_for_message("^recording")
    caller = session.start(WORKLOADS / "tracepoint_calls", f"{IO_PGETEVENTS},1").finish()
    job.go()
    job.finish()
    assert "warning" not in gpuobs.finish().stderr
    trace = session.trace(session.folder / "root/trace")
    frames = trace.frames(trace.calls()[0])
    assert [frame.function for frame in frames[:5]] == [
        "inlined_step",
        "hidden_worker",
        "plugin_run",
        "run_plugin",
        "main",
    ]
    assert "line: inlined_step" in linecache.getline(frames[0].file, frames[0].line)
    assert frames[-1].function == "_start" and len(trace.calls()) == 20
    assert caller.pid in [tid for _, tid, _ in kernel_events(trace, "sys_enter_io_pgetevents")]


def test_the_check_names_a_shared_library(session):
    assert "needs libbpf.so.1" in session.start(CHECK, GPUOBS, "2.99").finish(1).stderr


def test_the_build_fails_if_it_would_need_a_newer_glibc(session, portable):
    binary = session.folder / "gpuobs"
    settings = [f"BUILD={PORTABLE.parents[1]}", f"PORTABLE={binary}", "OLDEST_GLIBC=2.33"]
    said = session.start("make", "-C", ROOT, "portable", *settings).finish(2).stderr
    assert re.search("needs GLIBC_2.34, which glibc 2.33 lacks, for: .*dlopen", said)
    assert not binary.exists()
