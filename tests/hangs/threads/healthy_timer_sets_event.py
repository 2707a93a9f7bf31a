"""Nothing is wrong: a task waits for an Event, which a timer thread will set through a method.

python: 2.7 3.4 3.12 3.15
verdict: none
"""
import os
import threading
import time


class Gate:
    opened = threading.Event()

    def open(self):
        self.opened.set()

    def enter(self):
        self.opened.wait()


def open_later(gate):
    time.sleep(3600)
    gate.open()


threading.Thread(target=open_later, args=(Gate(),)).start()
os.write(1, b"ready\n")
Gate().enter()
