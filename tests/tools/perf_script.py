"""Converts perf script text, and reads its timeless form apart from gpuobs."""
import dataclasses
import re
import subprocess
from pathlib import Path
from typing import Any

from tools.session import GPUOBS, TIMEOUT_S

MAPPING = re.compile(
    r"PERF_RECORD_MMAP2? (-?\d+)/-?\d+: \[0x(\w+)\(0x(\w+)\) @ (\w+) ?(.*)\]: (\S+) (.*)"
)


@dataclasses.dataclass(frozen=True)
class Mapping:
    pid: int
    start: int
    size: int
    offset: int
    identity: str
    protection: str
    path: str

    def __contains__(self, address: int) -> bool:
        return self.start <= address < self.start + self.size

    def __str__(self) -> str:
        return (
            f"PERF_RECORD_MMAP2 {self.pid}/{self.pid}: [{self.start:#x}({self.size:#x})"
            f" @ {self.offset:#x} {self.identity}]: {self.protection} {self.path}"
        )


@dataclasses.dataclass
class Sample:
    frames: list[int] = dataclasses.field(default_factory=list)
    branches: list[str] = dataclasses.field(default_factory=list)
    count: int = 1
    is_one_line: bool = False


@dataclasses.dataclass
class Script:
    mappings: list[Mapping]
    samples: list[Sample]


def parse(text: str) -> Script:
    script, sample = Script([], []), Sample()
    for line in [*text.splitlines(), ""]:
        words = line.split()
        if found := MAPPING.fullmatch(line):
            start, size, offset = (int(number, 16) for number in found.group(2, 3, 4))
            script.mappings.append(Mapping(int(found[1]), start, size, offset, *found.groups()[4:]))
        elif line.isdigit():
            sample.count = int(line)
            continue
        elif line.startswith("\t"):
            sample.frames.append(int(line, 16))
            continue
        elif line.startswith(" "):
            sample.is_one_line = not sample.frames
            sample.frames += [int(word, 16) for word in words if "/" not in word]
            sample.branches = [word for word in words if "/" in word]
        if sample.frames or sample.branches:
            script.samples.append(sample)
            sample = Sample()
    return script


def code_mappings(pid: int) -> list[Mapping]:
    found = []
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        addresses, protection, offset, device, inode, *path = line.split(maxsplit=5)
        start, end = (int(number, 16) for number in addresses.split("-"))
        if "x" in protection and path and path[0].startswith("/"):
            identity = f"{device} {inode} 0"
            found.append(
                Mapping(pid, start, end - start, int(offset, 16), identity, protection, path[0])
            )
    return found


def convert(*args: Any, status: int = 0, **options: Any) -> "subprocess.CompletedProcess[str]":
    run = subprocess.run(
        [GPUOBS, "convert", *args], capture_output=True, text=True, timeout=TIMEOUT_S, **options
    )
    assert run.returncode == status, run.stderr
    return run


def to_trace(source: Path, **options: Any) -> Path:
    trace = source.with_suffix(".pftrace")
    convert(source, "-o", trace, **options)
    return trace


def as_script(source: Path, **options: Any) -> "subprocess.CompletedProcess[str]":
    return convert(source, "--to", "perfscript", "-o", "-", **options)
