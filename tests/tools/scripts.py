"""Records a few lines of Python that call the stand-ins. See tests/workloads/gpu_script.py."""
import sys
import textwrap
import time

from tools.programs import STANDINS
from tools.session import ROOT

CUDA = ["libcuda.so.1", "libcudart.so", "libcuda_objects.so"]


def start_script(session, script, *libraries):
    """It runs up to its first ready(), or from the start of a script that has none."""
    script = textwrap.dedent(script)
    path = session.folder / "script.py"
    path.write_text(script if "ready()" in script else f"ready(){script}")
    runner = ROOT / "tests/workloads/gpu_script.py"
    return session.start_ready(
        sys.executable, runner, path, *(STANDINS / name for name in libraries or CUDA)
    )


def record_script(session, script, *libraries, args=(), may_have_losses=False):
    run = session.record_rest(start_script(session, script, *libraries), *args)
    return run, session.trace(may_have_losses=may_have_losses)


def record_with_a_full_ring(session, script, *libraries):
    """gpuobs stands still between the script's second ready() and its third."""
    job = start_script(session, script, *libraries)
    gpuobs = session.attach(job, "--ring-size", "256K", "--stacks", "none")
    job.go()
    job.wait_ready()
    with gpuobs.stopped():
        job.go()
        job.wait_ready()
    time.sleep(1)
    job.go()
    job.finish()
    assert gpuobs.finish().number(r"^lost: ([\d,]+) calls") > 0
    return session.trace(may_have_losses=True)


def script_lines(session, trace, call):
    """The text of the script's lines in a call's stack, innermost first."""
    path = session.folder / "script.py"
    lines = path.read_text().splitlines()
    return [lines[f.line - 1].strip() for f in trace.frames(call) if f.file == str(path)]
