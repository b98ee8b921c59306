"""A private copy of this machine, on which a test may install packages and trace every process."""
import json
import os
import subprocess
from pathlib import Path

import pytest

from fleet.servers import program
from tools.session import AGENT, BUILD, GPUOBS, IN_NAMESPACE, ROOT, TIMEOUT_S

DEPLOY = ROOT / "scripts/deploy"
TRACES = "/var/lib/gpuobs"
# For make: the binary under test, which must not be built again.
AS_BUILT = [f"BUILD={BUILD}", f"--old-file={GPUOBS}", f"--old-file={AGENT}"]
# Writes to the system's folders end up in the test's own, and the checkout is out of sight.
# Usage: BOOT LAYERS SERVERS PLACE_FOR_SERVERS FOLDER_TO_HIDE...
BOOT = """
set -e
layers=$1
mount --bind -o ro "$2" "$3"
shift 3
for name in etc usr var; do
    mkdir -p "$layers/$name" "$layers/$name.work"
    mount -t overlay -o "lowerdir=/$name,upperdir=$layers/$name,workdir=$layers/$name.work" \
        overlay "/$name"
done
for folder in /run "$@"; do
    mount -t tmpfs -o mode=755 tmpfs "$folder"
done
rm -rf /etc/gpuobs /var/lib/gpuobs /var/cache/gpuobs
echo ready 1
read -r _
"""
# If this machine is itself a pod, its cgroup would label the job.
APART = ["--net", "--cgroup"]
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/run",
    "LC_ALL": "C.UTF-8",
    "OCL_ICD_VENDORS": "pocl.icd",
}


class Node:
    """It ends with its session, and takes all of its processes along."""

    def __init__(self, session):
        self.session = session
        self.layers = session.folder / "layers"
        self.fleet = session.folder / "fleet"
        self.fleet.mkdir()
        folders = [self.layers, program("cron").parents[1], self.fleet, BUILD, ROOT]
        first = session.start_ready(*IN_NAMESPACE, *APART, "sh", "-c", BOOT, "sh", *folders)
        [self.pid] = Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().split()

    def path(self, path):
        """For the test's own use. It must lead through no absolute link."""
        return Path(f"/proc/{self.pid}/root{path}")

    def start(self, *command):
        enter = ["nsenter", "--target", self.pid, "--mount", "--pid", *APART]
        return self.session.start(*enter, *command, env=ENVIRONMENT)

    def run(self, *command, status=0):
        return self.start(*command).finish(status)

    def systemctl(self, *args, status=0):
        """No systemd runs, so this only reads and changes files."""
        return self.run(self.fleet / "bin/systemctl", "--root=/", *args, status=status)

    def install(self, package):
        # The triggers are other packages' work, such as indexing every manual page.
        self.run("dpkg", "--no-triggers", "--install", self.bring(package))

    def bring(self, file, path=None):
        path = path or f"/run/{file.name}"
        self.path(path).write_bytes(file.read_bytes())
        self.path(path).chmod(file.stat().st_mode)
        return path

    def start_job(self, environment=()):
        """A real OpenCL job of another user, which launches `twice` until the node ends."""
        script = self.bring(ROOT / "tests/workloads/pyopencl_loop.py")
        as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        self.run("install", "-d", "-o", "65534", "/run/job")
        command = ["env", "HOME=/run/job", *environment, "/usr/bin/python3", script]
        self.start(*as_nobody, *command).wait_ready()

    def traces(self):
        return sorted(self.path(TRACES).glob("*.pftrace"))

    def shows_job(self, path):
        """With the name of its kernel, which is older than the trace, and its Python stack."""
        copy = self.session.folder / path.name
        copy.write_bytes(path.read_bytes())
        trace = self.session.trace(copy)
        return any(
            launch.name == "twice" and "step" in trace.functions(launch)
            for launch in trace.calls("launch")
        )

    def summary_rows(self):
        files = self.path(TRACES).glob("*.jsonl")
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def make(*args, folder=ROOT, status=0):
    """As a user would run it, without the settings of the make that runs the tests."""
    environment = {name: value for name, value in os.environ.items() if name[:4] != "MAKE"}
    result = subprocess.run(
        ["make", "-C", folder, *args],
        env=environment,
        capture_output=True,
        text=True,
        timeout=5 * TIMEOUT_S,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.fixture
def node(session):
    return Node(session)


@pytest.fixture(scope="session")
def package():
    make("deb", *AS_BUILT)
    return max(BUILD.glob("gpuobs_*.deb"), key=os.path.getmtime)


@pytest.fixture
def installed(node, package):
    """A node with the .deb."""
    node.install(package)
    return node
