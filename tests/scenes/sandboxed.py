"""Runs inside a sandbox, which a test cannot look into: sandboxed.py LWPSTACK LOCKS. It has
lwpstack read it, and prints the results as JSON."""
import json
import os
import subprocess
import sys
import threading
import time

from common import park

cut_writes = []


def write_much():
    cut_writes.append(os.write(os.pipe()[1], bytes(4 << 20)))
    park()


def spin(until):
    while not until.is_set():
        pass


def lwpstack(*words):
    return subprocess.run([sys.argv[1], *map(str, words)], stdout=subprocess.PIPE, text=True).stdout


for name, function in ("writer", write_much), ("locker", park):
    thread = threading.Thread(target=function, name=name, daemon=True)
    thread.start()
    while sys._current_frames()[thread.ident].f_code is not function.__code__:
        time.sleep(0.05)
    time.sleep(0.1)
seen = {"safe": json.loads(lwpstack("--no-lines", "-f", "json", os.getpid()))}
done = threading.Event()
spinner = threading.Thread(target=spin, args=[done])
spinner.start()
for mode in "wall", "cpu":
    seen[mode] = lwpstack("record", "--no-lines", "-d", 1, "--mode", mode, "-f", "folded",
                          os.getpid())
done.set()
spinner.join()
seen["write_was_cut"] = bool(cut_writes)
seen["all"] = json.loads(lwpstack("--no-lines", "--stop", "all", "-f", "json", os.getpid()))
with subprocess.Popen([sys.argv[2], "opposite"], stdout=subprocess.PIPE) as job:
    job.stdout.readline()
    while any(open(f"/proc/{job.pid}/task/{tid}/stat").read().split()[2] != "S"
              for tid in os.listdir(f"/proc/{job.pid}/task")):
        time.sleep(0.05)
    seen["deadlock"] = json.loads(lwpstack("--no-lines", "--stop", "all", "-f", "json", job.pid))
    job.kill()
with subprocess.Popen([sys.argv[1], "watch", "--no-lines", "--stall", "1s", "-f", "json", "--",
                       sys.executable, "-c", "import os\ndef f():\n os.read(os.pipe()[0], 1)\nf()"],
                      stdout=subprocess.PIPE) as watcher:
    seen["stall"] = json.loads(watcher.stdout.readline())
    watcher.terminate()
print(json.dumps(seen))
