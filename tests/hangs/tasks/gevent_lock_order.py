"""Two greenlets take two patched locks in opposite orders. Only the idle hub is on a thread.

python: web web-2.7
verdict: finding
kind: deadlock
says: in transfer .* RLock ledger, held by greenlet
says: in audit .* Lock accounts, held by greenlet
"""
import os
import threading

import gevent.monkey

gevent.monkey.patch_all()
accounts, ledger = threading.Lock(), threading.RLock()


def transfer():
    with accounts:
        gevent.sleep(0.01)
        with ledger:
            pass


def audit():
    with ledger:
        gevent.sleep(0.01)
        with accounts:
            pass


kept = [gevent.spawn(transfer), gevent.spawn(audit)]
os.write(1, b"ready\n")
gevent.sleep(3600)
