"""Nothing is wrong: the main thread waits for a lock that it took itself. The thread that reads
commands from the standard input releases that lock when one comes.

python: 2.7 3.4 3.13
verdict: none
"""
import collections
import sys
import threading

from support import mark, ready_when_stuck, start_thread

doorbell = threading.Lock()
commands = collections.deque()


def read_commands():
    for line in iter(sys.stdin.readline, ""):
        commands.append(line.strip())
        if doorbell.locked():
            doorbell.release()


def main():
    doorbell.acquire()
    start_thread(read_commands)
    ready_when_stuck("started")
    mark("started")
    while True:
        doorbell.acquire()
        while commands:
            if commands.popleft() == "quit":
                return


if __name__ == "__main__":
    main()
