import pytest

from conftest import skip_outside_ci
from vm.guest_session import GuestSession
from vm.machine import KERNELS, SERIES, Machine


@pytest.fixture(scope="session")
def machines():
    """They boot side by side."""
    machines = {}
    try:
        for series in SERIES:
            if (KERNELS / series / "vmlinuz").exists():
                machines[series] = Machine(series)
        yield machines
    finally:
        for machine in machines.values():
            machine.close()


@pytest.fixture(scope="session", params=SERIES)
def series(request):
    return request.param


@pytest.fixture
def vm(machines, series, session):
    """A guest, once for each kernel. Only one that an earlier test has broken boots again."""
    if series not in machines:
        skip_outside_ci(f"apt has no Linux {series}: see scripts/fetch-vm-kernels")
    if not machines[series].is_running:
        machines.pop(series).close()
        machines[series] = Machine(series)
    guest = GuestSession(machines[series], session)
    yield guest
    guest.close()
