"""Two terminals to run lwpstack in. Terminal is a bare pty, for checking the bytes that lwpstack
writes. Screen is a tmux pane, for checking what a user sees."""
import contextlib
import fcntl
import os
import pty
import re
import select
import shlex
import signal
import struct
import subprocess
import tempfile
import termios
from pathlib import Path

from .jobs import children_of, status_of, wait_for
from .product import command
from .tools import output_of

SETTINGS = {"LC_ALL": "C.UTF-8", "NO_COLOR": "", "PYTHONDONTWRITEBYTECODE": "1"}


class Terminal:
    """Runs lwpstack in the foreground of a pty of its own, and collects its output."""

    def __init__(self, *arguments, env=None, **options):
        self.screen, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.process = subprocess.Popen(
            command(*arguments), stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True,
            env={**os.environ, **SETTINGS, "TERM": "xterm", **(env or {})},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), **options)
        os.close(theirs)
        os.set_blocking(self.screen, False)
        self.bytes = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.screen)

    @property
    def text(self):
        return self.bytes.decode(errors="replace")

    def read(self, patience=0):
        """Reads the pending output, waiting up to `patience` seconds. Returns whether any came."""
        with contextlib.suppress(OSError):
            if select.select([self.screen], [], [], patience)[0]:
                self.bytes += os.read(self.screen, 1 << 16)
                return True
        return False

    def expect(self, pattern):
        def shows():
            self.read()
            return re.search(pattern, self.text)
        return wait_for(shows, f"the terminal shows {pattern}")

    def type(self, keys):
        os.write(self.screen, keys)


class Screen:
    """A shell in a tmux server of its own, with `home` as its working directory."""

    def __init__(self, home, width=80, height=24):
        self.folder = tempfile.TemporaryDirectory(prefix="lwpstack-tmux-")
        self.tmux("-f", os.devnull, "new-session", "-d", "-c", home, "env", "PS1=$ ",
                  "HISTFILE=", f"TMPDIR={home}", *(f"{k}={v}" for k, v in SETTINGS.items()),
                  "bash", "--norc", "--noediting", ";", "set", "status", "off")
        self.resize(width, height)
        self.shell = int(self.ask("pane_pid"))
        self.expect(r"^\$$")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for job in children_of(self.shell):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job, signal.SIGKILL)
        self.tmux("kill-server")
        self.folder.cleanup()

    def tmux(self, *words):
        return output_of("tmux", "-u", "-S", Path(self.folder.name, "socket"), *words,
                         encoding="utf-8")

    def ask(self, variable):
        return self.tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def press(self, *keys):
        """Each argument is either tmux's name for a key, or text to type."""
        self.tmux("send-keys", "--", *keys)
        return self

    def run(self, line):
        return self.press(line, "Enter")

    def launch(self, *arguments, prefix="", suffix=""):
        return self.run(f"{prefix} {shlex.join(command('top', *arguments))} {suffix}")

    def start(self, *arguments, **options):
        """Starts `lwpstack top`, and waits for its first threads."""
        self.launch(*arguments, **options).expect(r"Threads \d+:")
        [self.pid] = children_of(self.shell)
        return self

    def mouse(self, button, x, y):
        """Sends a mouse event. Buttons have xterm's numbers: 0 is the left, 64 and 65 the wheel."""
        clicks = button == 0
        if self.ask("mouse_sgr_flag") == "1":
            report = b"".join(b"\033[<%d;%d;%d%c" % (button, x + 1, y + 1, end)
                              for end in b"Mm"[:1 + clicks])
        else:
            report = b"".join(b"\033[M%c%c%c" % (32 + code, 33 + x, 33 + y)
                              for code in [button, 3][:1 + clicks])
        self.tmux("send-keys", "-H", *(f"{byte:x}" for byte in report))

    def click(self, text):
        y, line = next(item for item in enumerate(self.lines()) if text in item[1])
        self.mouse(0, line.index(text), y)

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def lines(self):
        return self.text().splitlines()

    def until(self, condition, what):
        try:
            return wait_for(lambda: condition(self.text()), what)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.text()}") from None

    def expect(self, pattern):
        return self.until(lambda text: re.search(pattern, text, re.MULTILINE),
                          f"the screen shows {pattern}")

    def expect_no(self, pattern):
        self.until(lambda text: not re.search(pattern, text, re.MULTILINE),
                   f"the screen does not show {pattern}")

    def await_drawing(self):
        """Waits until lwpstack has handled its pending signals, and has then redrawn the screen."""
        def written():
            return Path(f"/proc/{self.pid}/task/{self.pid}/io").read_text().split()[3]
        wait_for(lambda: self.size_seen() and not int(status_of(self.pid)["ShdPnd"], 16),
                 "the signal is taken")
        before = written()
        self.press("C-l")
        wait_for(lambda: written() != before, "it has drawn")

    def size_seen(self):
        return output_of("stty", "size", "-F", self.ask("pane_tty")).split() \
            == [self.ask("pane_height"), self.ask("pane_width")]

    def modes(self):
        """The terminal's settings that a full-screen program changes, and must restore."""
        flags = "alternate_on", "cursor_flag", "keypad_cursor_flag", "mouse_any_flag"
        return [output_of("stty", "-g", "-F", self.ask("pane_tty")), *map(self.ask, flags)]

    def status(self):
        """Waits until the shell's command has ended, and returns its exit status."""
        wait_for(lambda: not children_of(self.shell), "the command has ended")
        self.run("echo status=$?")
        return int(self.expect(r"status=(\d+)")[1])
