"""As calls.c, for launches under 30 Python frames, each of another function."""
import ctypes
import sys
import time
from typing import Any

FRAMES = 30

launch_for = ctypes.CDLL(sys.argv[1]).deep_launch_for
launch_for.argtypes = [ctypes.c_double]
levels: dict[str, Any] = {"level_0": launch_for}
for level in range(1, FRAMES):
    exec(f"def level_{level}(milliseconds):\n    return level_{level - 1}(milliseconds)", levels)

for line in sys.stdin:
    start_ns = time.monotonic_ns()
    calls = levels[f"level_{FRAMES - 1}"](float(line.split()[1]))
    print(calls, (time.monotonic_ns() - start_ns) / calls, flush=True)
