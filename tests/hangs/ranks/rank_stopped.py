r"""A signal has stopped rank 1, and rank 0 waits for it.

python: ml
start: torchrun 2
verdict: finding
kind: stopped
kind: odd-one-out
says: \(rank 1\) is stopped by a signal
says: rank 0 is in barrier; rank 1 is stopped in evaluate
"""
import os
import signal

import torch.distributed as dist


def evaluate():
    print("ready", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)


dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 1:
    evaluate()
dist.barrier()
