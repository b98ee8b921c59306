"""Leaves the CPU in each way that is named on its command line. A comment marks each line.

Usage: stalls.py STEP[=VALUE]...
"""
import ctypes
import os
import subprocess
import sys
import tempfile
import threading
import time

STALL_S = 0.2


def start(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def ready():
    print("ready", os.getpid(), flush=True)
    sys.stdin.readline()  # planted: ready


def load(library):
    load.library = ctypes.CDLL(library)


def launch():
    load.library.cuLaunchKernel(None, 1, 1, 1, 1, 1, 1, 0, None, None, None)


def sleep(seconds=STALL_S):
    time.sleep(float(seconds))  # planted: sleep


def sleeper():
    """A thread that never runs again."""
    thread = start(sleep, 3600)
    while open(f"/proc/self/task/{thread.native_id}/stat").read().split()[2] != "S":
        time.sleep(0.01)
    time.sleep(0.05)
    print("sleeper", thread.native_id, file=sys.stderr, flush=True)


def child():
    """As a data loader's worker, which has no runtime. It lives as long as this process."""
    child.process = subprocess.Popen(["cat"], stdin=subprocess.PIPE)


def lock():
    held = threading.Lock()
    held.acquire()
    threading.Timer(STALL_S, held.release).start()
    held.acquire()  # planted: lock


def pipe():
    reading, writing = os.pipe()
    threading.Timer(STALL_S, os.write, [writing, b"."]).start()
    os.read(reading, 1)  # planted: pipe


def disk(folder):
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(10):
            file.write(os.urandom(1 << 20))
            os.fsync(file.fileno())  # planted: disk


def gil():
    """A PyDLL keeps the GIL during its calls."""
    threading.Timer(STALL_S / 4, ctypes.PyDLL(None).usleep, [int(2e6 * STALL_S)]).start()
    time.sleep(STALL_S)  # planted: gil


def compute(seconds=STALL_S):
    end = time.thread_time() + float(seconds)
    while time.thread_time() < end:  # planted: compute
        sum(range(20000))  # planted: compute


def pin(cpu):
    os.sched_setaffinity(0, [int(cpu)])


def ping_pong(seconds):
    """Two threads wake each other as often as they can."""
    there, back = os.pipe(), os.pipe()
    start(lambda: [os.write(back[1], byte) for byte in iter(lambda: os.read(there[0], 1), b"")])
    end, turns = time.monotonic() + float(seconds), 0
    while time.monotonic() < end:
        os.write(there[1], b".")
        os.read(back[0], 1)
        turns += 1
    print("turns", turns, file=sys.stderr, flush=True)


def naps(count):
    for _ in range(int(count)):
        time.sleep(0.006)


def nappers(count):
    for thread in [start(naps, 100) for _ in range(int(count))]:
        thread.join()


for step in sys.argv[1:]:
    name, *values = step.split("=", 1)
    globals()[name](*values)
