"""Boots a kernel in QEMU, and runs shell scripts in it. guest/init is the other side."""
import dataclasses
import itertools
import re
import select
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools.session import BUILD, ROOT, TIMEOUT_S

KERNELS = ROOT / "build/kernels"
SERIES = ["6.1", "6.12"]
ARM64 = "arm64"
ARM64_ROOT = KERNELS / ARM64 / "root"
GUEST_FILES = Path(__file__).with_name("guest")
# Tests load these themselves, because they add tracepoints and devices.
NOT_AT_BOOT = {"gpu-sched.ko", "vgem.ko"}
KERNEL_ARGUMENTS = (
    "loglevel=5 panic=-1 oops=panic panic_on_warn=1 no_hash_pointers"
    # These only save time, or allow for a busy host.
    " mitigations=off cryptomgr.notests no_timer_check tsc=reliable nowatchdog"
)
KERNEL_TROUBLE = re.compile(r"\b(BUG|WARNING|Oops)\b|Kernel panic|Call [Tt]race")


@dataclasses.dataclass
class Board:
    """What differs between the CPUs."""

    qemu: str
    control_port: str  # The option that adds it.
    kernel_arguments: str
    image: str
    root: Path
    build: Path


PC = Board(
    "qemu-system-x86_64",
    "-serial chardev:control",
    "console=ttyS0 control=ttyS1",
    "vmlinuz",
    Path("/"),
    BUILD,
)
# The architecture's own algorithm for pointer authentication is far slower to emulate.
VIRT = Board(
    "qemu-system-aarch64 -M virt -cpu max,pauth-impdef=on,sve=off",
    "-device pci-serial,chardev=control",
    "console=ttyAMA0 control=ttyS0",
    "Image",
    ARM64_ROOT,
    BUILD / ARM64,
)


def board_of(series):
    return VIRT if series == ARM64 else PC


def kernel_of(series):
    return KERNELS / series / board_of(series).image


@dataclasses.dataclass
class Result:
    status: int
    stdout: str
    stderr: str


def read_text(path):
    return path.read_text(errors="replace") if path.exists() else ""


class Machine:
    """The guest sees its CPU's /usr. It also sees the sources and the build read-only, and
    `exchange` writable, each at the host's path. It starts to boot at once."""

    def __init__(self, series):
        self.series = series
        self.board = board_of(series)
        self.folder = Path(tempfile.mkdtemp(prefix="gpuobs-vm-"))
        self.exchange = self.folder / "exchange"
        self.exchange.mkdir()
        self.log = self.folder / "console.log"
        self.numbers = itertools.count()
        self.has_booted = False
        read_only = [ROOT] + ([] if BUILD.is_relative_to(ROOT) else [BUILD])
        self.shares = [(self.board.root / "usr", "/usr", True)]
        self.shares += [(path, path, path != self.exchange) for path in [*read_only, self.exchange]]
        command = self.qemu_command(self.make_initramfs())
        with self.log.open("ab") as log:
            self.qemu = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0
            )

    def make_initramfs(self):
        root = self.folder / "root"
        shutil.copytree(GUEST_FILES, root)
        (root / "busybox").mkdir()
        shutil.copy(self.board.root / "bin/busybox", root / "busybox")
        shutil.copytree(KERNELS / self.series / "modules", root / "modules")
        for module in (BUILD / "tests/vm" / self.series).glob("*.ko"):
            shutil.copy(module, root / "modules")
        order = (root / "modules/order").read_text().split()
        (root / "boot-modules").write_text(
            "".join(f"{name}\n" for name in order if name not in NOT_AT_BOOT)
        )
        # Probes need the cache: without it, 9p makes a new inode at each lookup.
        (root / "shares").write_text(
            "".join(
                f"share{index} {'ro,cache=loose' if is_read_only else 'cache=none'} {path}\n"
                for index, (_, path, is_read_only) in enumerate(self.shares)
            )
        )
        initramfs = self.folder / "initramfs"
        subprocess.run(
            ["cpio", "--quiet", "-o", "-H", "newc", "-O", initramfs],
            input="\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*"))),
            text=True,
            cwd=root,
            check=True,
            timeout=TIMEOUT_S,
        )
        return initramfs

    def qemu_command(self, initramfs):
        # It also ends if pytest is killed.
        command = ["setpriv", "--pdeathsig", "KILL", *self.board.qemu.split()]
        # With a thread for each CPU, QEMU can run stale code while the kernel patches itself.
        command += "-accel tcg,thread=single -smp 2 -m 1G -nic none".split()
        command += "-nodefaults -display none -no-reboot".split()
        command += ["-kernel", kernel_of(self.series), "-initrd", initramfs]
        command += ["-append", f"{self.board.kernel_arguments} {KERNEL_ARGUMENTS}"]
        command += ["-chardev", f"file,id=log,path={self.log},append=on", "-serial", "chardev:log"]
        command += ["-chardev", "stdio,id=control", *self.board.control_port.split()]
        for index, (path, _, is_read_only) in enumerate(self.shares):
            share = f"local,path={path},mount_tag=share{index},security_model=none,multidevs=remap"
            command += ["-virtfs", share + (",readonly=on" if is_read_only else "")]
        return command

    @property
    def is_running(self):
        return self.qemu.poll() is None

    def answer(self, timeout_s, describe):
        """A guest that is late or in trouble is ended, since later tests could not trust it."""
        is_in_time = select.select([self.qemu.stdout], [], [], timeout_s)[0]
        line = self.qemu.stdout.readline() if is_in_time else b""
        log = read_text(self.log)
        if not line or KERNEL_TROUBLE.search(log):
            self.stop()
            problem = "has failed" if is_in_time else f"gave no answer in {timeout_s} s"
            raise AssertionError(f"Linux {self.series} {problem}\n{describe()}\nconsole:\n{log}")
        return line.decode().strip()

    def run(self, script, timeout_s=TIMEOUT_S):
        """Runs it in busybox's `sh -e`, and then kills whatever it has left running."""
        if not self.has_booted:
            assert self.answer(TIMEOUT_S, lambda: "while booting") == "booted"
            self.has_booted = True
        path = self.exchange / f"script{next(self.numbers)}"
        path.write_text(script + "\n")

        def outputs():
            return [read_text(path.with_suffix(suffix)) for suffix in (".stdout", ".stderr")]

        self.qemu.stdin.write(f"{path}\n".encode())
        status = self.answer(timeout_s, lambda: "\n".join([script, *outputs()]))
        return Result(int(status), *outputs())

    def stop(self):
        self.qemu.kill()
        self.qemu.wait()

    def close(self):
        self.stop()
        self.qemu.stdin.close()
        self.qemu.stdout.close()
        shutil.rmtree(self.folder)
