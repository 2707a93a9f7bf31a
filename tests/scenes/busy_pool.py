"""86 threads, each of which computes in the standard library and waits by turns. Python 3."""
import ast
import difflib
import inspect
import json
import pprint
import random
import threading
import time
import zlib

from common import say

TEXT = inspect.getsource(json.decoder)
DATA = [{"id": number, "words": line.split()} for number, line in enumerate(TEXT.splitlines())]
lock = threading.Lock()


def compare():
    words = TEXT.split()[:200]
    return list(difflib.unified_diff(words, random.sample(words, len(words))))


def store():
    with lock:
        zlib.compress(TEXT.encode() * 5)


def serve():
    steps = [compare, store, lambda: ast.dump(ast.parse(TEXT)), lambda: pprint.pformat(DATA),
             lambda: json.dumps(DATA, indent=1), lambda: time.sleep(0.3)]
    while True:
        random.choice(steps)()


for _ in range(85):
    threading.Thread(target=serve, daemon=True).start()
say("ready")
serve()
