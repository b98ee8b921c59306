"""Uses devices as a Python job does: `device_user.py LIBRARY STEP...`.

The steps `file=` and `open=` make device files in a /dev of its own, on a mount where none leads
to a driver.
"""
import ctypes
import os
import stat
import sys

CLONE_NEWNS, MS_NODEV, MS_REC_PRIVATE = 0x20000, 4, 0x44000
LOCAL_MAJOR = 60

libc = ctypes.CDLL(None)


def own_dev() -> None:
    assert not libc.unshare(CLONE_NEWNS)
    assert not libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC_PRIVATE), None)
    assert not libc.mount(b"none", b"/dev", b"tmpfs", ctypes.c_ulong(MS_NODEV), None)


def make_file(name: str, minor: int, is_open: bool) -> None:
    path = f"/dev/{name}"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.mknod(path, stat.S_IFCHR, os.makedev(LOCAL_MAJOR, minor))
    if is_open:
        os.open(path, os.O_PATH)


def set_title() -> None:
    """As setproctitle does: moves the variables away, and overwrites where they were."""
    for name, value in os.environ.items():
        os.putenv(name, value)
    with open("/proc/self/stat") as file:
        start, end = map(int, file.read().rpartition(")")[2].split()[47:49])
    ctypes.memset(start, 0, end - start)


def main() -> None:
    library = ctypes.CDLL(sys.argv[1])
    for step in sys.argv[2:]:
        kind, _, value = step.partition("=")
        if kind == "own_dev":
            own_dev()
        elif kind in ("file", "open"):
            name, minor = value.split(":")
            make_file(name, int(minor), kind == "open")
        elif kind == "setenv":
            name, _, text = value.partition("=")
            os.environ[name] = text
        elif kind == "title":
            set_title()
        elif kind == "ready":
            print("ready", os.getpid(), flush=True)
            os.read(0, 1)
        else:
            assert not getattr(library, kind)(int(value or 0), 0)


main()
