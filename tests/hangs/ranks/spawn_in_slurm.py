"""Under torch.multiprocessing.spawn in a Slurm job, no variable gives the ranks, and each worker
overwrites its title. Rank 1 polls for a file that never comes, while a thread of its own goes on
counting.

python: ml
verdict: finding
kind: odd-one-out
says: rank 0 is in all_reduce; rank 1 is in await_manifest
"""
import itertools
import os
import threading
import time

import setproctitle
import torch
import torch.distributed as dist


def log_memory():
    for _ in itertools.count():
        time.sleep(0.3)


def await_manifest():
    print("ready", flush=True)
    while not os.path.exists("manifest.json"):
        time.sleep(0.2)


def work(index):
    setproctitle.setproctitle("trainer")
    rank = 1 - index
    dist.init_process_group("gloo", init_method="tcp://127.0.0.1:29500", rank=rank, world_size=2)
    dist.barrier()
    threading.Thread(target=log_memory, daemon=True).start()
    if rank == 1:
        await_manifest()
    dist.all_reduce(torch.ones(1))


if __name__ == "__main__":
    os.environ.update(SLURM_PROCID="0", SLURM_STEP_NUM_TASKS="1")
    torch.multiprocessing.spawn(work, nprocs=2)
