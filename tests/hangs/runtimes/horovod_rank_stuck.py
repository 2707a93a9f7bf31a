"""Rank 1 reads a pipe that nobody writes, and rank 0 waits in Horovod's allreduce.

python: horovod
start: mpiexec 2
verdict: finding
kind: odd-one-out
says: rank 0 is in allreduce; rank 1 is in load_batch
busy: rank 0
"""
import os

import horovod.torch as hvd
import torch


def load_batch():
    print("ready", flush=True)
    os.read(os.pipe()[0], 1)


hvd.init()
for step in range(9):
    if step == 3 and hvd.rank() == 1:
        load_batch()
    hvd.allreduce(torch.ones(1), name="loss")
