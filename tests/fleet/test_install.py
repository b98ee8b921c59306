"""`make install` and the .deb, each on a private copy of this machine."""
import os
import re
import subprocess

import pytest

from fleet.node import AS_BUILT, make
from tools.programs import run
from tools.session import GPUOBS, ROOT

CLPEAK = ["clpeak", "--kernel-latency"]


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def assert_traces_clpeak(node, path):
    assert node.run("sh", "-c", "command -v gpuobs").stdout == f"{path}\n"
    assert node.run("ls", "-A", ROOT).stdout == ""
    node.run("gpuobs", "-o", node.session.output, "--device-timing", "--", *CLPEAK)
    trace = node.session.trace()
    assert trace.value("select count(*) from gpu_slice") == 20002
    agent = path.replace("bin/gpuobs", "lib/gpuobs/libgpuobs-agent.so")
    assert f"OPENCL_LAYERS={agent}\n" in node.run("gpuobs", "env").stdout
    assert trace.counts("launch") == {"global_bandwidth_v1_local_offset": 20002}
    [launch] = trace.slices("s.id = (select max(id) from slice where category = 'launch')")
    assert trace.stack(launch)[0][1].endswith("/clpeak")
    assert "__libc_start_main" in trace.functions(launch)
    assert "record the GPU calls" in node.run("env", "MANWIDTH=200", "man", "gpuobs").stdout


def fresh_clone(folder):
    """With the changes that are not committed yet, and nothing that git ignores."""
    origin = folder / "origin.git"
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "--git-dir", origin]
    run("git", "init", "-q", "--bare", origin)
    run(*git, "--work-tree", ROOT, "add", "--all", cwd=ROOT)
    run(*git, "--work-tree", ROOT, "commit", "-q", "--no-gpg-sign", "-m", "All", cwd=ROOT)
    run("git", "clone", "-q", origin, folder / "clone")
    return folder / "clone"


def test_make_install_from_a_fresh_clone(node, folder):
    clone = fresh_clone(folder)
    assert not (clone / "build").exists()
    # The other tests run an optimised build, and this one is made sooner.
    make(f"-j{os.cpu_count()}", "CFLAGS=-O0", folder=clone)
    node.run("make", "-C", clone, "install")
    clone.rename(folder / "elsewhere")
    assert_traces_clpeak(node, "/usr/local/bin/gpuobs")

    node.run("make", "-C", folder / "elsewhere", "uninstall")
    assert files_under(node.layers / "usr") == set()


def test_destdir_and_prefix(tmp_path):
    stage = tmp_path / "a stage"
    settings = [*AS_BUILT, f"DESTDIR={stage}", "PREFIX=/opt/tools"]
    mask = os.umask(0o077)
    try:
        make("install", *settings)
    finally:
        os.umask(mask)

    prefix = stage / "opt/tools"
    assert len(files_under(stage)) == len(files_under(prefix))
    shipped = {path.name for path in prefix.rglob("*")}
    for folder in (
        "docs",
        "examples",
        "scripts/deploy",
        "scripts/clickhouse",
        "scripts/prometheus",
    ):
        assert {path.name for path in (ROOT / folder).iterdir()} <= shipped
    for path in stage.rglob("*"):
        is_executable = path.is_dir() or path == prefix / "bin/gpuobs"
        assert path.stat().st_mode & 0o7777 == (0o755 if is_executable else 0o644), path
    for path in [*prefix.rglob("*.service"), *prefix.rglob("*.cron")]:
        assert set(re.findall(r"[\w/]*/bin/gpuobs", path.read_text())) == {"/opt/tools/bin/gpuobs"}

    (prefix / "share/gpuobs/notes").write_text("the operator's")
    make("uninstall", *settings)
    assert files_under(prefix) == {"share/gpuobs/notes"}
    assert not (prefix / "share/doc/gpuobs").exists()


@pytest.mark.parametrize("prefix", ["usr", "/opt/100%", "/opt/my tools"])
def test_a_prefix_that_cron_or_systemd_would_misread_is_refused(tmp_path, prefix):
    result = make("install", *AS_BUILT, f"DESTDIR={tmp_path}/", f"PREFIX={prefix}", status=2)
    assert "PREFIX must be an absolute path" in result.stderr
    assert files_under(tmp_path) == set()


def test_the_package_traces_and_leaves_only_its_traces_behind(installed):
    assert installed.run("dpkg", "--verify", "gpuobs").stdout == ""
    assert_traces_clpeak(installed, "/usr/bin/gpuobs")

    installed.run("mkdir", "-p", "/var/lib/gpuobs", "/var/cache/gpuobs")
    installed.run("touch", "/var/lib/gpuobs/old.pftrace", "/var/cache/gpuobs/name-paths")
    installed.systemctl("enable", "gpuobs-sample.timer", "gpuobs-sidecar")
    installed.run("dpkg", "--no-triggers", "--purge", "gpuobs")
    left = {name for name in files_under(installed.layers) if "gpuobs" in name}
    assert {name for name in left if os.path.lexists(installed.path(f"/{name}"))} == {
        "var/lib/gpuobs/old.pftrace"
    }


def test_the_package_switches_nothing_on(installed):
    # As at the first boot of an image.
    units = ["gpuobs-sample.timer", "gpuobs-sidecar.service"]
    installed.systemctl("preset", *units)
    states = installed.systemctl("is-enabled", *units, status=1)
    assert states.stdout.split() == ["disabled", "disabled"]
    assert not [name for name in files_under(installed.layers / "etc") if "gpuobs" in name]


def test_the_package_depends_on_each_library_of_the_binary(package):
    depends = run("dpkg-deb", "--field", package, "Depends")
    names = {entry.split()[0] for entry in depends.split(",")}
    libraries = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", GPUOBS))
    assert libraries
    files = run("dpkg", "--search", *(f"*/{library}" for library in libraries))
    for library in libraries:
        owners = re.findall(rf"^([^:\s]+).*/{re.escape(library)}$", files, re.MULTILINE)
        assert names & set(owners), (library, depends)


def test_the_maintainer_and_the_version_can_be_set(tmp_path):
    maintainer = "R&D / Operations <ops@example.com>"
    environment = os.environ | {"DEB_MAINTAINER": maintainer}
    command = [ROOT / "scripts/package/make-deb", GPUOBS, "7.1-2", tmp_path]
    subprocess.run(command, env=environment, check=True)
    [package] = tmp_path.glob("gpuobs_7.1-2_*.deb")
    assert run("dpkg-deb", "--field", package, "Maintainer") == f"{maintainer}\n"
