"""A real terminal: a tmux server of the test's own, with a shell in its one pane."""
import os
import re
import shlex
import subprocess
import time

from tools.session import TIMEOUT_S, wait_until


class Terminal:
    def __init__(self, session, environment=None, columns=110, rows=24):
        self.socket = session.folder / "tmux.socket"
        self.environment = (environment or os.environ) | {"HISTFILE": ""}
        self.environment.pop("TMUX", None)
        # In the foreground, so that the session ends it.
        server = ["tmux", "-u", "-f", os.devnull, "-S", self.socket, "-D"]
        session.start(*server, env=self.environment)
        wait_until(self.socket.exists, "tmux")
        self.tmux("new-session", "-d", "-x", columns, "-y", rows, "bash --norc --noprofile")
        self.shell_pid = int(self.show("pane_pid"))
        self.wait_for(r"[#$]$")

    def tmux(self, *args):
        command = ["tmux", "-u", "-N", "-S", self.socket, *map(str, args)]
        return subprocess.check_output(command, env=self.environment, text=True)

    def show(self, variable):
        return self.tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def run(self, *words, then=""):
        self.tmux("send-keys", "-l", f"clear; {shlex.join(map(str, words))}{then}")
        self.press("Enter")

    def wait_for(self, pattern):
        """Returns the screen."""
        deadline = time.monotonic() + TIMEOUT_S
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p"), re.MULTILINE):
            assert time.monotonic() < deadline, f"no '{pattern}' in:\n{screen}"
            time.sleep(0.02)
        return screen

    def job_pid(self):
        with open(f"/proc/{self.shell_pid}/task/{self.shell_pid}/children") as children:
            return int(children.read())

    def state(self):
        """What a program must leave as it has found it."""
        return [self.show(name) for name in ("alternate_on", "cursor_flag", "wrap_flag")]
