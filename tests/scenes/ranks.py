"""An MPI job whose rank 2 hangs or is slow: ranks.py stuck|uneven. Rank 0 prints "ready"."""
import array
import itertools
import sys
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
gradient, total = array.array("d", [1]), array.array("d", [0])


def load_batch(step):
    if world.rank == 2 and sys.argv[1] == "uneven":
        time.sleep(0.02)
    elif world.rank == 2 and step == 1:
        time.sleep(3600)


def train():
    for step in itertools.count():
        load_batch(step)
        world.Allreduce(gradient, total)
        if world.rank == 0 and step == 0:
            print("ready", flush=True)


train()
