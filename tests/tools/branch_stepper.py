"""True branch records without the hardware: steps a child of this process through its own code."""
import ctypes
import dataclasses
import os
import re
import signal
import subprocess
from pathlib import Path

from tools.perf_script import Mapping, code_mappings

TRACE_ME, PEEK_DATA, PEEK_USER, CONTINUE, SINGLE_STEP = 0, 2, 3, 7, 9
# In x86-64's user_regs_struct.
RBP, RIP = 4 * 8, 16 * 8
LBR_DEPTH = 32

libc = ctypes.CDLL(None)
libc.ptrace.restype = ctypes.c_ulong
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_ulong, ctypes.c_ulong]


@dataclasses.dataclass
class Branch:
    source: int
    target: int
    stack: list[int]  # After it, the leaf first.
    can_end_sample: bool


@dataclasses.dataclass
class Run:
    mappings: list[Mapping]
    branches: list[Branch]


def instructions_of(program: Path) -> dict[int, tuple[str, int]]:
    """By address: the mnemonic and the size."""
    text = subprocess.check_output(["objdump", "-d", "--insn-width=16", program], text=True)
    return {
        int(address, 16): (mnemonic, len(code.split()))
        for address, code, mnemonic in re.findall(r"^ *(\w+):\t([\w ]+)\t(\w+)", text, re.M)
    }


def resume(pid: int, request: int) -> int:
    libc.ptrace(request, pid, 0, 0)
    assert os.WSTOPSIG(os.waitpid(pid, 0)[1]) == signal.SIGTRAP
    return int(libc.ptrace(PEEK_USER, pid, RIP, 0))


def step(pid: int, program: Path) -> Run:
    code = instructions_of(program)
    os.waitpid(pid, 0)
    at = resume(pid, CONTINUE)
    run = Run(code_mappings(pid), [])
    [base] = [each.start - each.offset for each in run.mappings if each.path == str(program)]
    base -= min(code) & ~0xFFFFF  # Where it is linked to.
    callers = [libc.ptrace(PEEK_DATA, pid, libc.ptrace(PEEK_USER, pid, RBP, 0) + 8, 0)]
    while (mnemonic := code[at - base][0]) != "int3":
        following = at + code[at - base][1]
        source, at = at, resume(pid, SINGLE_STEP)
        if mnemonic == "call":
            callers.insert(0, following)
        elif mnemonic == "ret":
            assert callers.pop(0) == at
        if at != following:
            # llvm-profgen drops a sample whose leaf is in a prologue or an epilogue.
            is_safe = mnemonic.startswith("j") and code[at - base][0] not in ("pop", "ret")
            run.branches.append(Branch(source, at, [at, *callers], is_safe))
    return run


def run_stepped(program: Path) -> Run:
    """From its first breakpoint to its second."""
    child = subprocess.Popen([program], preexec_fn=lambda: libc.ptrace(TRACE_ME, 0, 0, 0))
    try:
        return step(child.pid, program)
    finally:
        child.kill()
        child.wait()


def samples_of(run: Run) -> list[list[Branch]]:
    """The latest first. Each shares one jump with the next, so that every range counts once."""
    samples, first = [], 0
    while ends := [
        index
        for index in range(first + 1, min(first + LBR_DEPTH, len(run.branches)))
        if run.branches[index].can_end_sample
    ]:
        samples.append(run.branches[first : ends[-1] + 1][::-1])
        first = ends[-1]
    return samples
