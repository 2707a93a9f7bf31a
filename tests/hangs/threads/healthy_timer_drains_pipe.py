"""Nothing is wrong: the parent waits for a child, and a timer thread calls a helper that reads the
child's output now and then.

python: 2.7 3.4 3.12 3.15
verdict: none
"""
import os
import subprocess
import threading
import time

child = subprocess.Popen(["yes"], stdout=subprocess.PIPE)


def drain():
    os.read(child.stdout.fileno(), 4096)


def tick():
    while True:
        time.sleep(30)
        drain()


threading.Thread(target=tick).start()
os.write(1, b"ready\n")
child.wait()
