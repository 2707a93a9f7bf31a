"""The parent waits for a child whose output it does not read. Its heartbeat thread only logs.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: deadlock
says: export
says: pipe
"""
import logging
import os
import subprocess
import threading
import time

logging.basicConfig(filename="log", level=logging.INFO)


def heartbeat():
    while True:
        logging.info("alive")
        time.sleep(30)


def export():
    child = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
    os.write(1, b"ready\n")
    child.wait()


threading.Thread(target=heartbeat).start()
export()
