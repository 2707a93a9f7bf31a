r"""Rank 0 is in a barrier and rank 1 in all_reduce, so neither returns. There is no majority.

python: ml
start: torchrun 2
verdict: finding
kind: collective-mismatch
says: rank 0 is in barrier from save_checkpoint \(collectives_differ.py:\d+\); rank 1 in all_reduce
says: all_reduce from log_metrics \(collectives_differ.py:\d+\)
advice: same order
"""
import torch
import torch.distributed as dist


def save_checkpoint():
    print("ready", flush=True)
    dist.barrier(group=checkpoints)


def log_metrics():
    dist.all_reduce(torch.ones(1))


dist.init_process_group("gloo")
checkpoints = dist.new_group()
dist.barrier()
if dist.get_rank() == 0:
    save_checkpoint()
else:
    log_metrics()
