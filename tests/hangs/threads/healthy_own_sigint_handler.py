"""The only thread waits for the Event that its own handler of SIGINT sets.

python: 3.4 3.12
verdict: none
"""
import os
import signal
import threading

interrupted = threading.Event()
signal.signal(signal.SIGINT, lambda *_: interrupted.set())


def hold_until_interrupt():
    os.write(1, b"ready\n")
    interrupted.wait()


hold_until_interrupt()
