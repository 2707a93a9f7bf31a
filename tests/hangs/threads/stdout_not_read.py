"""Standard output is a full pipe that its reader does not drain. One thread is blocked on it with
the logging lock, and three wait behind that.

python: 2.7 3.4 3.12
verdict: summary
says: stdout|standard output
says: sleep
"""
import logging
import os
import subprocess
import sys
import threading
import time

reader = subprocess.Popen(["sleep", "999"], stdin=subprocess.PIPE)
report = os.dup(1)
os.dup2(reader.stdin.fileno(), 1)
logging.basicConfig(stream=sys.stdout, level=10)


def handle():
    while True:
        logging.info("request served %s", "x" * 200)


for i in range(4):
    threading.Thread(target=handle, name="http-%d" % i).start()
time.sleep(1)
os.write(report, b"ready\n")
time.sleep(999)
