"""Rank 1 exits with success in the middle of the job. A child that it forked keeps its connections
open, so rank 0 gets no error and waits.

python: ml
start: torchrun 2
verdict: finding
kind: missing-rank
says: rank 1 of 2 has exited; rank 0 is in all_reduce from train
"""
import os

import torch
import torch.distributed as dist


def leave():
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        os.sched_yield()
    print("ready", flush=True)
    os.read(0, 1)
    os._exit(0)


def train():
    for step in range(9):
        if step == 3 and dist.get_rank() == 1:
            leave()
        dist.all_reduce(torch.ones(1))


dist.init_process_group("gloo")
train()
