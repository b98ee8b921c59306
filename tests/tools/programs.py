"""Builds workloads in the many ways that the stack tests need, and finds the interpreters."""
import subprocess

from tools.session import BUILD, ROOT

STANDINS = BUILD / "tests/standins"
WITH_STANDINS = [
    "-Wl,--no-as-needed",
    STANDINS / "libcudart.so",
    STANDINS / "libcuda.so.1",
    f"-Wl,-rpath,{STANDINS}",
]
PYTHONS = ROOT / "build/pythons"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build(output, source, *flags, compiler="gcc", libraries=WITH_STANDINS):
    """As distributions do: optimised, and without frame pointers."""
    common = ["-D_GNU_SOURCE", f"-I{ROOT}/tests", "-O2", "-fomit-frame-pointer", "-pthread"]
    run(compiler, *common, *flags, ROOT / "tests/workloads" / source, *libraries, "-o", output)
    return output


def build_plugin(output, *flags, **options):
    return build(output, "plugin.c", "-shared", "-fPIC", *flags, **options)
