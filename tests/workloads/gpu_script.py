"""Runs a test's script, with the functions of some libraries and the helpers below as its globals.

Usage: gpu_script.py SCRIPT LIBRARY...
"""
import ctypes
import os
import runpy
import sys
import threading

libraries = [ctypes.CDLL(path) for path in sys.argv[2:]]


def as_argument(value):
    if isinstance(value, str):
        return value.encode()
    return ctypes.c_int64(value) if isinstance(value, int) else value


class Functions:
    def __getattr__(self, name):
        function = next(getattr(each, name) for each in libraries if hasattr(each, name))
        return lambda *arguments: function(*map(as_argument, arguments))


c = Functions()


def ready():
    print("ready", os.getpid(), flush=True)
    os.read(0, 1)


def made(function, *arguments, at=0):
    """The object that a call gives through a pointer at that position."""
    out = ctypes.c_uint64()
    function(*arguments[:at], ctypes.byref(out), *arguments[at:])
    return out.value


def launch(name, stream=0):
    kernel = made(c.cuModuleGetFunction, 0, name)
    c.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0)


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def in_call(function):
    hook = ctypes.CFUNCTYPE(None)(function)
    c.standin_set_wait_hook(hook)
    c.cuStreamSynchronize(0)
    c.standin_set_wait_hook(0)


runpy.run_path(sys.argv[1], globals())
