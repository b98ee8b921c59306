"""Runs `gpuobs convert`, and makes small inputs for it."""
import json
import subprocess

from tools.session import GPUOBS, ROOT, TIMEOUT_S

STORED = ROOT / "tests/data/format-1.pftrace"
BASE_NS = 1_700_000_000_000_000_000


def run_convert(*args, status=0, prefix=(), **options):
    run = subprocess.run(
        [*prefix, GPUOBS, "convert", *args],
        timeout=TIMEOUT_S,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )
    run.stderr = run.stderr.decode()
    assert run.returncode == status, run.stderr
    return run


def converted(session, *args, **options):
    """The Perfetto trace that the arguments give. Its path is `session.output`."""
    session.output = session.folder / f"converted-{len(session.traces)}.pftrace"
    session.last_run = run_convert(*args, "-o", session.output)
    return session.trace(**options)


def span(category, name, start_us, duration_us, pid=7, tid=7, **args):
    place = {"pid": pid, "tid": tid, "ts": start_us, "dur": duration_us}
    return {"ph": "X", "cat": category, "name": name, "args": args} | place


def launch(kernel, start_us, correlation, pid=7, device=0, duration_us=100):
    """A call, and 20 us later its kernel."""
    where = {"device": device, "stream": 7, "correlation": correlation}
    return [
        span("cuda_runtime", "cudaLaunchKernel", start_us, 5, pid, pid, correlation=correlation),
        span("kernel", kernel, start_us + 20, duration_us, device, 7, **where),
    ]


def write_kineto(path, events, base_ns=BASE_NS, **facts):
    head = {"schemaVersion": 1, "baseTimeNanoseconds": base_ns}
    path.write_text(json.dumps(head | facts | {"traceEvents": events}))
    return path
