"""Nothing is wrong: the only thread waits, with no timeout, for an event that its SIGTERM handler
sets.

python: 3.4 3.12 3.15
verdict: none
"""
import signal
import threading

from support import mark, ready_when_stuck

stopping = threading.Event()


def on_terminate(number, frame):
    stopping.set()


def main():
    signal.signal(signal.SIGTERM, on_terminate)
    ready_when_stuck("started")
    mark("started")
    stopping.wait()


if __name__ == "__main__":
    main()
