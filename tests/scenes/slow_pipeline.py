"""The job of the README's picture. Two loaders feed a main thread, for ten seconds. Python 3."""
import json
import os
import queue
import threading
import time
import zlib

VOCABULARY = [f"word{number}" for number in range(3000)]
SHARD = json.dumps(VOCABULARY[::3])
batches = queue.Queue()


def fetch_shard():
    time.sleep(0.04)  # a slow file server
    return json.loads(SHARD)


def tokenize(words):
    return [VOCABULARY.index(word) for word in words]


def loader():
    while True:
        batches.put(tokenize(fetch_shard()))


def train_step(batch):
    return sum(token * weight for token in batch for weight in range(150))


def save_checkpoint():
    zlib.compress(os.urandom(1 << 20) * 20)


def train():
    for _ in range(3):
        end = time.time() + 2.8
        while time.time() < end:
            train_step(batches.get())
        save_checkpoint()


for number in range(2):
    threading.Thread(target=loader, name=f"loader-{number}", daemon=True).start()
for number in range(12):
    threading.Thread(target=threading.Event().wait, name=f"pool-{number}", daemon=True).start()
train()
