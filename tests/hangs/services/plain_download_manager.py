r"""A second SIGTERM comes while the handler of the first saves the state. The handler runs again on
the same thread, and waits for the lock that it holds. A scheduler thread keeps running.

After https://github.com/sabnzbd/sabnzbd/pull/3534.

python: 3.4 3.11 3.15
verdict: finding
says: on_terminate|save_state
says: state_lock|signal|handler|itself|own thread|same thread|already holds
"""
import os
import signal
import sys
import threading
import time

from support import mark, ready_when_stuck, start_thread

state_lock = threading.Lock()


def save_state():
    with state_lock, open("state", "w") as state:
        ready_when_stuck("saving")
        mark("saving")
        # An impatient operator repeats the signal at this moment.
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        for number in range(1000):
            state.write("download %d\n" % number)


def on_terminate(number, frame):
    save_state()
    sys.exit(0)


def scheduler():
    while True:
        time.sleep(1)


def main():
    signal.signal(signal.SIGTERM, on_terminate)
    start_thread(scheduler)
    os.kill(os.getpid(), signal.SIGTERM)
    while True:
        time.sleep(1)


if __name__ == "__main__":
    main()
