"""Ranks 0 and 1 wait in init_process_group for rank 2, which their launcher never started.

python: ml
verdict: finding
kind: missing-rank
says: rank 2 of 3 never started.*; ranks 0-1 are in init_process_group
"""
import os
import subprocess
import sys

if "RANK" in os.environ:
    import torch.distributed as dist
    os.write(1, b"imported\n")
    dist.init_process_group("gloo")
else:
    world = dict(os.environ, WORLD_SIZE="3", MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
    ranks = [subprocess.Popen([sys.executable, __file__], env=dict(world, RANK=str(rank)),
                              stdout=subprocess.PIPE) for rank in range(2)]
    for rank in ranks:
        rank.stdout.readline()
    print("ready", flush=True)
    for rank in ranks:
        rank.wait()
