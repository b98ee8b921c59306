"""One rank of a job on the NCCL stand-in, whose collectives return at once, as NCCL's do.

Usage: rank_job.py STANDINS BOARD RANKS LATE_RANK [varies] [waits] [created]. RANK is in the
environment. The ranks meet on BOARD, a file of 64-bit words: one that stops them, and for each
rank the number of its collectives and the time of the last.
"""
import ctypes
import mmap
import os
import sys
import time

STEP_NS = 25_000_000
LATE_S = 0.025
STREAM = ctypes.c_void_p(0x50)
FLOAT32 = 7

standins, board_path, size, late_rank, *traits = sys.argv[1:]
rank, ranks = int(os.environ["RANK"]), int(size)
cuda, nccl = (ctypes.CDLL(f"{standins}/{name}") for name in ("libcuda.so.1", "libnccl.so.2"))
with open(board_path, "r+b") as file:
    board = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
counts, times = board[1 : 1 + ranks], board[1 + ranks : 1 + 2 * ranks]


class UniqueId(ctypes.Structure):
    _fields_ = [("words", ctypes.c_uint64 * 16)]


def meet() -> None:
    while min(counts) < counts[rank] and not board[0]:
        time.sleep(0.002)


def train(communicator: ctypes.c_void_p) -> None:
    while not board[0]:
        # To a common deadline, so that the order in which they wake does not make one late.
        time.sleep(max(0, max(times) + STEP_NS - time.monotonic_ns()) / 1e9)
        if rank == int(late_rank):
            time.sleep(LATE_S)
        step = counts[rank]
        count = ctypes.c_size_t(1000 + step * step % 101 if "varies" in traits else 1000)
        nccl.ncclAllReduce(None, None, count, FLOAT32, 0, communicator, STREAM)  # The gradients.
        times[rank] = time.monotonic_ns()
        counts[rank] += 1
        if "waits" in traits:
            cuda.cuStreamSynchronize(STREAM)
        else:
            meet()


def main() -> None:
    hook = ctypes.CFUNCTYPE(None)(meet)
    cuda.standin_set_wait_hook(hook)
    print("ready", os.getpid(), flush=True)
    if "created" in traits:
        os.read(0, 1)
    communicator = ctypes.c_void_p()
    nccl.ncclCommInitRank(ctypes.byref(communicator), ranks, UniqueId(), rank)
    train(communicator)


main()
