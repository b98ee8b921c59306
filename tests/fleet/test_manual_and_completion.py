"""The installed manual page in man, and the completion in an interactive bash."""
import os
import pty
import re
import select
import subprocess

import pytest

from fleet.node import AS_BUILT, make
from fleet.servers import FLEET
from tools.programs import run
from tools.session import GPUOBS, ROOT, TIMEOUT_S

# Each key prints what a completion has made of the line, and starts a new one.
BASHRC = r"""
PS1=
bind 'set bell-style none'
bind '"\C-a": insert-completions'
bind -x '"\C-t": printf "\n<<%s>>\n" "$READLINE_LINE"; READLINE_LINE='
echo '<<>>'
"""
TAB, ALL = "\t", "\x01"


def help_of(*command):
    return run(GPUOBS, *command, "--help")


def commands():
    """From the dispatch table, so that one that the help lacks is noticed."""
    return re.findall(r'\{ "(\w+)", \w+_main \}', (ROOT / "user/cli/main.c").read_text())


def options_of(command):
    return set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", help_of(command), re.MULTILINE))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    make("install", *AS_BUILT, f"PREFIX={folder}")
    return folder


def test_the_page_holds_the_help_of_each_command(prefix):
    page = subprocess.run(
        ["man", "--warnings=w", "-M", prefix / "share/man", "gpuobs"],
        env={"PATH": os.defpath, "LC_ALL": "C.UTF-8", "MANWIDTH": "2000"},
        capture_output=True,
        text=True,
    )
    assert (page.returncode, page.stderr) == (0, "")
    assert run(GPUOBS, "--version").strip() in page.stdout and "@" not in page.stdout
    sections = re.split(r"^   gpuobs (\w+)$", page.stdout, flags=re.MULTILINE)
    sections = dict(zip(sections[1::2], sections[2::2]))
    assert sorted(sections) == sorted(commands())
    for command, section in sections.items():
        text = re.sub(r"^(Usage|Help):\n(.+\n)+", "", help_of(command), flags=re.MULTILINE)
        assert " ".join(text.replace("`", "").split()) in " ".join(section.split())


class Bash:
    def __init__(self, folder, prefix, setup):
        (folder / ".bashrc").write_text(setup + BASHRC)
        self.terminal, own_end = pty.openpty()
        self.popen = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--rcfile", ".bashrc", "-i"],
            cwd=folder,
            env={
                "PATH": f"{prefix}/bin:{os.defpath}",
                "HOME": str(folder),
                "TERM": "dumb",
                "XDG_DATA_DIRS": str(prefix / "share"),
            },
            stdin=own_end,
            stdout=own_end,
            stderr=own_end,
        )
        os.close(own_end)
        self.answer()

    def answer(self):
        output = ""
        while not (found := re.search(r"<<(.*)>>", output)):
            assert select.select([self.terminal], [], [], TIMEOUT_S)[0], output
            output += os.read(self.terminal, 65536).decode()
        return found[1]

    def type(self, keys):
        os.write(self.terminal, f"{keys}\x14".encode())
        return self.answer()

    def offers(self, line):
        return set(self.type(line + ALL).split()[len(line.rpartition(" ")[0].split()) :])

    def close(self):
        self.popen.kill()
        self.popen.wait()
        os.close(self.terminal)


@pytest.fixture(params=["sourced", "loaded by bash-completion"])
def bash(request, tmp_path, prefix):
    script = prefix / "share/bash-completion/completions/gpuobs"
    if request.param != "sourced":
        script = FLEET / "debian/usr/share/bash-completion/bash_completion"
    (tmp_path / "a job.pftrace").touch()
    (tmp_path / "archive").mkdir()
    shell = Bash(tmp_path, prefix, f"source {script}\n")
    yield shell
    shell.close()


def test_commands_and_options_are_those_of_the_help(bash):
    assert bash.offers("gpuobs ") == set(commands())
    assert bash.offers("gpuobs --") == options_of("record")
    for command in commands():
        assert bash.offers(f"gpuobs {command} --") == options_of(command)


def test_values_are_those_that_gpuobs_lists(bash):
    for line in ("--apis", "--attach", "--compress", "--off-cpu", "convert --to", "top --sort"):
        error = subprocess.run([GPUOBS, *line.split(), "?"], capture_output=True, text=True).stderr
        listed = re.search(r"'\?' is not ([^;\n]+)", error)[1]
        assert bash.offers(f"gpuobs {line} ") == set(re.split(", | or ", listed))


def test_values_files_and_commands(bash):
    for typed, completed in {
        "gpuobs --compress=de": "gpuobs --compress=deflate ",
        "gpuobs --apis cuda,op": "gpuobs --apis cuda,opencl ",
        "gpuobs --all --entry": "gpuobs --all --entry-only ",
        "gpuobs -o a\\ ": "gpuobs -o a\\ job.pftrace ",
        "gpuobs convert a\\ ": "gpuobs convert a\\ job.pftrace ",
        "gpuobs report a\\ ": "gpuobs report a\\ job.pftrace ",
        "gpuobs report x --baseline a\\ ": "gpuobs report x --baseline a\\ job.pftrace ",
        "gpuobs top --sort w": "gpuobs top --sort waiting ",
        "gpuobs counters --sysfs a": "gpuobs counters --sysfs archive/",
        "gpuobs -d ": "gpuobs -d ",
        "gpuobs -d 1s -- clpea": "gpuobs -d 1s -- clpeak ",
        "gpuobs -- clpeak arc": "gpuobs -- clpeak archive/",
    }.items():
        assert bash.type(typed + TAB) == completed
    assert str(os.getpid()) in bash.offers("gpuobs -p ")
