"""With `-n 2 --dist loadgroup`, the tests in QEMU run beside those on this kernel.

Each lane stays serial. Tests on one kernel would meet in its locks, in wedged processes and in the
files that they probe, and those in QEMU share their guests.
"""
import fcntl
from pathlib import Path

import pytest

from tools.session import BUILD

VM_TESTS = Path(__file__).resolve().parents[1] / "vm"


def is_in_a_lane(config):
    return hasattr(config, "workerinput")


def runs_alone(item):
    return item.get_closest_marker("alone") is not None


# Before xdist's own hook, which reads the groups.
@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    if not is_in_a_lane(config):
        yield
        return
    for item in items:
        is_in_qemu = item.path.resolve().is_relative_to(VM_TESTS)
        item.add_marker(pytest.mark.xdist_group("qemu" if is_in_qemu else "host"))
    yield
    # By then, the other lane may have finished.
    items.sort(key=runs_alone)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """In .ci/run, each linter shares the machine's lock too."""
    with open(BUILD / "gate.lock", "a") as gate, open(BUILD / "machine.lock", "a") as machine:
        # Whoever waits for the machine holds the gate, so that the other lane cannot overtake.
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(machine, fcntl.LOCK_EX if runs_alone(item) else fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_UN)
        yield
