"""Nothing is wrong: one idle worker holds the accept lock, and three wait their turn (an idle
uWSGI).

python: 3.12
verdict: none
"""
import multiprocessing as mp
import os
import socket
import time

listener = socket.create_server(("127.0.0.1", 0))
ctx = mp.get_context("fork")
lock = ctx.Lock()


def worker():
    while True:
        with lock:
            c, _ = listener.accept()
        c.close()


ps = [ctx.Process(target=worker) for _ in range(4)]
for p in ps:
    p.start()
time.sleep(0.3)
os.write(1, b"ready\n")
ps[0].join()
