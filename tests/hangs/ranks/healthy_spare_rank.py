"""Rank 2 is a spare that sleeps. Rank 0 waits for the slow rank 1, in a group of those two.

python: ml
start: torchrun 3
verdict: none
works: yes
"""
import itertools
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
trainers = dist.new_group([0, 1])
if dist.get_rank() == 2:
    time.sleep(3600)
for step in itertools.count():
    time.sleep(0.8 * dist.get_rank())
    dist.all_reduce(torch.ones(1), group=trainers)
    if step == 0 and dist.get_rank() == 0:
        print("ready", flush=True)
