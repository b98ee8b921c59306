import pytest

from conftest import skip_outside_ci
from vm.guest_session import GuestSession
from vm.machine import ARM64, SERIES, Machine, kernel_of


@pytest.fixture(scope="session")
def machines():
    machines = {}
    yield machines
    for machine in machines.values():
        machine.close()


@pytest.fixture(scope="session", params=SERIES)
def series(request):
    return request.param


def guest_of(machines, series, session):
    """A guest boots for its first test, and again only after a test has broken it."""
    if not kernel_of(series).exists():
        skip_outside_ci(f"apt has no Linux for {series}: see scripts/fetch-vm-kernels")
    if series in machines and not machines[series].is_running:
        machines.pop(series).close()
    if series not in machines:
        machines[series] = Machine(series)
    guest = GuestSession(machines[series], session)
    yield guest
    guest.close()


@pytest.fixture
def vm(machines, series, session):
    """Once for each x86-64 kernel."""
    yield from guest_of(machines, series, session)


@pytest.fixture
def arm64(machines, session):
    yield from guest_of(machines, ARM64, session)
