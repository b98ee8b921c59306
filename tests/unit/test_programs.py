"""Runs the unit tests, which are C programs, so that one command counts everything."""
import subprocess

import pytest

from tools.session import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests/unit").glob("*.c")))
def test_unit(name):
    subprocess.run([BUILD / "tests/unit" / name], check=True, cwd=ROOT)
