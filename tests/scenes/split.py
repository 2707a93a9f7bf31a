"""A job with a known profile: split.py PERIOD ROUNDS.

Two threads divide each period 70/20/10 among three functions. One thread spins, and the other
sleeps. At the end the job prints the seconds that each function really took."""
import json
import sys
import threading
import time

PERIOD, ROUNDS = float(sys.argv[1]), int(sys.argv[2])
spent = {}


def spin_until(end):
    while time.time() < end:
        pass


def sleep_until(end):
    time.sleep(max(0, end - time.time()))


def work(prefix, wait):
    names = [prefix + share for share in ("70", "20", "10")]
    steps = {"wait": wait}
    for name in names:
        exec("def %s(end): wait(end)" % name, steps)
    start = time.time()
    for turn in range(ROUNDS):
        for name, part in zip(names, (0.7, 0.9, 1)):
            began = time.time()
            steps[name](start + (turn + part) * PERIOD)
            spent[name] = spent.get(name, 0) + time.time() - began


sleeper = threading.Thread(target=work, args=("sleep_", sleep_until))
sleeper.start()
work("spin_", spin_until)
sleeper.join()
print(json.dumps(spent))
