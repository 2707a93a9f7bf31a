"""Deadlocks, unless the first argument is `healthy`. For each line of input, a watchdog thread then
runs that command on this process and waits for it, as SGLang and Ray Train do with py-spy."""
import json
import os
import subprocess
import sys
import tempfile
import threading

from common import say, start_named

first, second, both = threading.Lock(), threading.Lock(), threading.Barrier(2)


def cross(outer, inner):
    with outer:
        both.wait()
        with inner:
            pass


def by_pipe(line):
    return subprocess.run(line.split(), stdout=subprocess.PIPE, stderr=subprocess.PIPE).stdout


def by_shell(line):
    return subprocess.check_output(line + "; true", shell=True)


def by_file(line):
    with tempfile.TemporaryFile() as output:
        subprocess.call(line.split(), stdout=output)
        output.seek(0)
        return output.read()


if sys.argv[1] != "healthy":
    start_named("reader", cross, first, second)
    start_named("writer", cross, second, first)
say("ready")
for order in sys.stdin:
    way, line = order.strip().split(" ", 1)
    say(json.dumps(globals()[way](f"{line} --pid {os.getpid()}").decode()))
