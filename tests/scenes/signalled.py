"""Jobs for `watch` that get signals, lose children or exec: signalled.py SCENE. Python 2.7 to
3.x."""
import os
import select
import signal
import sys
import threading
import time

from common import say, start


def await_input():
    waiter = select.epoll()
    waiter.register(0, select.EPOLLIN)
    waiter.poll()


def children():
    """Waits in epoll. One child exits for each byte that comes through the descriptor $GATE."""
    for _ in range(40):
        if not os.fork():
            os.read(int(os.environ["GATE"]), 1)
            os._exit(0)
    for _ in range(int(sys.argv[2])):
        start(lambda: (await_input(), time.sleep(3600)))
    say("ready")
    await_input()
    say("woke")


def handled():
    signal.signal(signal.SIGUSR1, lambda *_: say("handled"))
    say("ready")
    try:
        await_input()
    except IOError as error:
        say("error %d" % error.errno)


def exec_in_thread():
    say("ready")
    os.read(0, 1)
    threading.Thread(target=os.execv, args=(sys.argv[2], sys.argv[2:])).start()
    time.sleep(3600)


globals()[sys.argv[1]]()
