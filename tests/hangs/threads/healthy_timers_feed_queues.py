"""In each process a timer feeds the queue that the main thread reads, by a way of its own.

python: 2.7 3.4 3.12
verdict: none
"""
import logging
import os
import sys
import threading
import time

with open("state.py", "w") as file:
    file.write("try:\n import queue\nexcept ImportError:\n import Queue as queue\n"
               "items = queue.Queue()\n")
sys.path.insert(0, ".")
items = __import__("state").items


class Forward(logging.Handler):
    def emit(self, record):
        items.put(record)


def feed():
    items.put(1)


def by_root_logger():
    logging.warning("tick")


def by_import():
    import state
    state.items.put(1)


def by_import_from():
    from state import items
    items.put(1)


def by_getattr():
    getattr(sys.modules["__main__"], "fe" + "ed")()


def by_globals():
    globals()["feed"]()


def by_attribute():
    by_attribute.callback()


def by_module_in_default(module=sys.modules["state"]):
    module.items.put(1)


ways = [by_root_logger, by_import, by_import_from, by_getattr, by_globals, by_attribute,
        by_module_in_default]
if sys.version_info > (3,):
    ways.append(eval("lambda *, target=items: target.put(1)"))
by_attribute.callback = feed
logging.root.addHandler(Forward())


def repeat(way):
    while True:
        time.sleep(20)
        way()


def consume():
    while True:
        items.get()


for way in ways:
    if not os.fork():
        threading.Thread(target=repeat, args=(way,)).start()
        consume()
time.sleep(1)
os.write(1, b"ready\n")
os.wait()
