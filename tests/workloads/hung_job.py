"""A job that hangs in the way that its argument names, until a line comes on its input.

Each line that a test looks for ends in a comment with its name.
"""
import ctypes
import mmap
import os
import sys
import threading
import time
from typing import Any, Callable


def say_ready() -> None:
    os.write(1, b"ready %d\n" % os.getpid())


def blocked_queue() -> Any:
    """A queue whose work waits for a user event, which a line on the input completes."""
    import pyopencl as cl  # type: ignore

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    gate = cl.UserEvent(context)
    cl.enqueue_marker(queue, wait_for=[gate])

    def open_gate() -> None:
        sys.stdin.readline()  # gatekeeper
        gate.set_status(cl.command_execution_status.COMPLETE)

    threading.Thread(target=open_gate, daemon=True).start()
    return queue


def finish() -> None:
    queue = blocked_queue()
    say_ready()
    queue.finish()  # finish
    for _ in range(3):
        queue.finish()  # later


def finish_by_pointer() -> None:
    queue = blocked_queue()
    loader = ctypes.CDLL("libOpenCL.so.1")
    say_ready()
    loader.clFinish(ctypes.c_void_p(queue.int_ptr))  # by_pointer


def wait(driver: ctypes.CDLL, how: bytes) -> None:
    driver.standin_hang(how)
    say_ready()
    driver.cuStreamSynchronize(None)  # wait


def load_batch() -> None:
    say_ready()
    time.sleep(1000)  # loader


def start_helpers(count: int) -> None:
    for _ in range(count):
        threading.Thread(target=threading.Event().wait, daemon=True).start()


def rank(driver: ctypes.CDLL, number: int, odd: int, how: bytes) -> None:
    os.environ["RANK"] = str(number)
    # A data loader's worker, which has the rank's label and its libraries.
    if number % 16 == 1 and not os.fork():
        time.sleep(1000)  # worker
    start_helpers(number % 3 + 1)
    if number == odd:
        load_batch()
    wait(driver, how)


def ranks(driver: ctypes.CDLL, count: str, odd: str, how: str) -> None:
    for number in range(int(count)):
        if not os.fork():
            rank(driver, number, int(odd), how.encode())
    os.wait()


def compute() -> None:
    say_ready()
    while True:  # compute
        pass  # compute


def with_blocking_file(path: str) -> None:
    """Every open of the mapped file waits for a permission, as it would for a dead file system."""
    content_class, add, open_permission, here = 4, 1, ctypes.c_uint64(0x10000), -100
    libc = ctypes.CDLL(None)
    with mmap.mmap(os.open(path, os.O_RDONLY), 0, mmap.MAP_PRIVATE, mmap.PROT_EXEC):
        group = libc.fanotify_init(content_class, os.O_RDONLY)
        assert not libc.fanotify_mark(group, add, open_permission, here, path.encode())
        load_batch()


def with_hostile_names(driver: ctypes.CDLL) -> None:
    name = '\x1b[2J"<b>\n\\\u202e'
    ctypes.CDLL(None).prctl(15, b"\x1b]0;x\x07\xff\n")
    renamed: Any = wait
    renamed.__code__ = wait.__code__.replace(co_name=name, co_filename=f"/job/{name}.py")
    if sys.version_info >= (3, 11):
        renamed.__code__ = wait.__code__.replace(co_qualname=name)
    wait(driver, b"sleep")


def main(mode: str, *args: str) -> None:
    plain: "dict[str, Callable[[], None]]" = {
        "finish": finish,
        "finish_by_pointer": finish_by_pointer,
        "compute": compute,
    }
    if mode in plain:
        return plain[mode]()
    if mode == "blocking_file":
        return with_blocking_file(args[0])
    driver = ctypes.CDLL(args[0])
    if mode == "ranks":
        ranks(driver, *args[1:])
    elif mode == "hostile":
        with_hostile_names(driver)
    else:
        wait(driver, mode.encode())


main(*sys.argv[1:])
