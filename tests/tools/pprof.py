"""Profiles as the real `go tool pprof` reads them."""
import re
import subprocess
from collections import Counter

from conftest import skip_outside_ci
from tools.session import BUILD, GPUOBS

GO = BUILD / "go/bin/go"
UNITS = {"host_time": "ns", "device_time": "ns", "cpu": "ns", "operator_time": "ns", "bytes": "B"}


class Profile:
    def __init__(self, session, *inputs):
        if not GO.exists():
            skip_outside_ci("Go is not installed")
        self.path = session.folder / "profile.pb.gz"
        inputs = inputs or [session.output]
        self.warnings = session.start(GPUOBS, "convert", *inputs, "-o", self.path).finish().stderr

    def ask(self, *options):
        run = subprocess.run(
            [GO, "tool", "pprof", *options, self.path],
            env={"HOME": self.path.parent, "GOTELEMETRY": "off", "GOTOOLCHAIN": "local"},
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stderr
        return run.stdout

    def measure(self, name, *options):
        whole = ["-nodefraction=0", "-edgefraction=0", f"-unit={UNITS.get(name, 'count')}"]
        return self.ask(f"-sample_index={name}", *whole, *options)

    def total(self, name):
        return int(re.search(r"of (\d+)\w* total", self.measure(name, "-top"))[1])

    def top(self, name, *options, column=1):
        """By function: its own value, or in column 2 that with all that it calls."""
        rows = re.finditer(
            r"^ *(\d+)\w* +\S+ +\S+ +(\d+)\w* +\S+  (.*)",
            self.measure(name, "-top", *options),
            re.MULTILINE,
        )
        return +Counter({row[3]: int(row[column]) for row in rows})

    def labels(self):
        found = re.findall(r"(\w+):\[(.*?)\](?= \w+:\[|$)", self.ask("-raw"), re.MULTILINE)
        return {key: {text for each, text in found if each == key} for key, _ in found}

    def types(self):
        return re.search(r"^Samples:\n(.*)", self.ask("-raw"), re.MULTILINE)[1].split()
