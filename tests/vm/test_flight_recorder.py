"""The programs that report deaths, on older kernels and on arm64."""


def check_deaths(guest):
    """One is reported when its signal is delivered, and one at the exit."""
    script = f"""
        start_ready $STEPS ready
        sleep 600 &
        other=$!
        start_gpuobs {" ".join(guest.options)} --flight-recorder 60s \\
            --stall none --pid $workload,$other
        kill -SEGV $workload
        kill -KILL $other
        finish_gpuobs"""
    guest.run(script)
    reasons = [
        reason
        for dump in guest.folder.glob("trace-*-death.pftrace")
        for reason in guest.trace(dump.name).texts("name", "from slice where category = 'warning'")
    ]
    assert sorted(reason.split(" ", 4)[4] for reason in reasons) == [
        "(sleep) was killed by SIGKILL",
        "(steps) was killed by SIGSEGV",
    ]


def test_deaths(vm):
    check_deaths(vm)


def test_deaths_on_arm64(arm64):
    check_deaths(arm64)
