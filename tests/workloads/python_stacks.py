"""Makes GPU calls from many kinds of Python frame. Usage: python_stacks.py DRIVER CASE...

Each call is a cuMemAlloc whose size is its number. At the end it prints, as JSON, each call's case
and what traceback.extract_stack() saw, innermost first.
"""
import asyncio
import ctypes
import itertools
import json
import os
import sys
import threading
import time
import traceback

libc = ctypes.CDLL(None)
driver = ctypes.CDLL(sys.argv[1])
allocate = getattr(libc, "application_allocate", driver.cuMemAlloc_v2)
allocate_with_gil = ctypes.PyDLL(sys.argv[1]).cuMemAlloc_v2
pointer = ctypes.byref(ctypes.c_uint64())
numbers = itertools.count(1)
expected = {}
case = None


def note():
    frame = sys._getframe(1)
    codes = [each.f_code for each, _ in traceback.walk_stack(frame)]
    stack = [
        (getattr(code, "co_qualname", summary.name), summary.filename, summary.lineno)
        for code, summary in zip(codes, reversed(traceback.extract_stack(frame)))
    ]
    number = next(numbers)
    expected[number] = (case, stack)
    return ctypes.c_size_t(number)


def plain():
    allocate(pointer, note())


def with_gil():
    allocate_with_gil(pointer, note())


class Model:
    class Layer:
        def __init__(self):
            plain()

        def __call__(self):
            return [plain() for _ in range(2)]

        @property
        def weight(self):
            return (lambda: plain())()


def methods():
    # Often enough for the interpreter to specialise the calls.
    for _ in range(30):
        layer = Model.Layer()
        layer()
        layer.weight


def generators():
    def inner():
        yield plain()
        yield plain()

    def outer():
        yield from inner()

    for _ in outer():
        sum(1 for _ in inner())


def coroutines():
    async def step():
        await asyncio.sleep(0)
        plain()

    async def run():
        await step()

    asyncio.run(run())


def statements():
    try:
        max(
            1,
            plain() or 2,
            3,
        )
        raise KeyError
    except KeyError:
        plain()
    finally:
        plain()


def compare(left, right):
    plain()
    return 0


def through_c():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    libc.qsort((ctypes.c_int * 2)(), 2, 4, callback)


def descend(levels):
    return descend(levels - 1) if levels else plain()


def deep():
    descend(150)


def too_deep():
    descend(400)


class Branch:
    """Calls from one of two lines at each level. The number is noted once for each path."""

    numbers = {}

    def __call__(self, path):
        return self.third(path)

    def first(self, path):
        if path & 1:
            return self.second(path)
        return self.second(path)

    def second(self, path):
        if path & 2:
            return self(path)
        return next(self.third(path) for _ in "x")

    def third(self, path):
        if path & 4:
            return self.fourth(path)
        return self.fourth(path)

    def fourth(self, path):
        allocate(pointer, self.numbers.get(path) or self.numbers.setdefault(path, note()))


def hot():
    """Quickly and for long enough that the probe takes the code on trust."""
    for turn in range(4000):
        Branch().first(turn % 8)
        time.sleep(0.05) if turn % 500 == 0 else None


def run_threads(targets):
    threads = [threading.Thread(target=target) for target in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def threads():
    run_threads([lambda n=n: [descend(n) for _ in range(20)] for n in range(8)])


def foreign_thread():
    """Each callback has a new thread state."""
    start = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(lambda _: plain())
    for _ in range(3):
        run_native_thread(start)


def run_native_thread(start):
    thread = ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, start, None)
    libc.pthread_join(thread, None)


def no_python():
    run_native_thread(driver.cuStreamSynchronize)


def names():
    for name in ("größe", "模型", "𠀀"):
        source = f"def {name}():\n    plain()\n{name}()"
        exec(compile(source, f"/tmp/{name} ;🙂.py", "exec"), {"plain": plain})


def long_code():
    source = (
        "x = [1]\n" * 3000 + "\n" * 5000 + "for _ in x:\n" + "\n" * 300 + "    plain()\nplain()"
    )
    exec(compile(source, "long.py", "exec"), {"plain": plain})


def reused_code():
    """Each code object is freed before the next one is made, mostly in its place."""
    for number in range(100, 400):
        names = {"plain": plain}
        source = f"def f{number}():\n" + "\n" * (number % 3) + f"    plain()\nf{number}()"
        exec(compile(source, f"cell{number}", "exec"), names)
        names.clear()


def imported():
    with open("made_here.py", "w") as file:
        file.write("import __main__\n__main__.plain()\n")
    sys.path.insert(0, "")
    __import__("made_here")
    del sys.modules["made_here"]


def frame_address(frame):
    if sys.version_info < (3, 11):
        return id(frame)
    return ctypes.c_void_p.from_address(id(frame) + 24).value


def cyclic(length=1):
    """Closes the innermost frames into a ring, for one call."""
    offset = 24 if sys.version_info < (3, 11) else 48 if sys.version_info < (3, 12) else 8
    link = ctypes.c_void_p.from_address(frame_address(sys._getframe(length - 1)) + offset)
    number, caller = note(), link.value
    link.value = frame_address(sys._getframe())
    allocate_with_gil(pointer, number)
    link.value = caller


def long_cycle():
    names = {"f0": lambda: cyclic(66)}
    for level in range(1, 70):
        exec(f"def f{level}():\n    f{level - 1}()", names)
    names["f69"]()


def subinterpreter():
    interpreters = __import__("_interpreters")
    source = f"""import ctypes, time
def inner():
    ctypes.CDLL({sys.argv[1]!r}).cuMemFree_v2(0)
for _ in range(3):
    inner()
    time.sleep(0.1)"""
    interpreter = interpreters.create("legacy")
    for _ in range(2):
        plain()
        interpreters.run_string(interpreter, source)


def forked():
    if os.fork():
        os.wait()
        os._exit(0)
    time.sleep(0.5)


def ready():
    print("ready", os.getpid(), flush=True)
    sys.stdin.read(1)


def rest():
    time.sleep(0.1)


for case in sys.argv[2:]:
    globals()[case]()
print(json.dumps(expected), flush=True)
os._exit(0)
