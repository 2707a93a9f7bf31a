"""Two stages of a pipeline both receive first.

python: ml
start: torchrun 2
verdict: finding
kind: collective-mismatch
says: ranks 0-1 are in recv from exchange
advice: receive first
"""
import torch
import torch.distributed as dist


def exchange(peer):
    dist.recv(torch.zeros(1), src=peer)
    dist.send(torch.ones(1), dst=peer)


dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 0:
    print("ready", flush=True)
exchange(1 - dist.get_rank())
