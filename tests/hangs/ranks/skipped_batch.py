"""Rank 1 skips a batch, so the ranks are at one line, but at different steps and in different
groups. The token is a variable that a dump must not show.

python: ml
start: torchrun 2
verdict: finding
kind: collective-mismatch
says: ranks 0-1 are in all_reduce from train
says: different steps: n is 4 in rank 0, 5 in rank 1
hides: 987654
"""
import torch
import torch.distributed as dist


def train(rank, groups, token):
    for n, batch in enumerate(torch.ones(8, 1)):
        if n == 4 and rank == 1:
            print("ready", flush=True)
            continue
        dist.all_reduce(batch, group=groups[n % 2])


dist.init_process_group("gloo")
train(dist.get_rank(), [dist.new_group(), dist.new_group()], 987000 + 654 + dist.get_rank())
