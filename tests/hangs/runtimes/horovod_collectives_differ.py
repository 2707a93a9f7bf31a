"""Under MPICH, rank 0 is in Horovod's broadcast and rank 1 in its allreduce.

python: horovod
start: mpiexec 2
verdict: finding
kind: collective-mismatch
says: rank 0 is in broadcast from share_weights .*; rank 1 in allreduce from average
busy: rank 0
busy: rank 1
"""
import horovod.torch as hvd
import torch


def share_weights():
    print("ready", flush=True)
    hvd.broadcast(torch.ones(1), root_rank=0, name="weights")


def average():
    hvd.allreduce(torch.ones(1), name="loss")


hvd.init()
average()
if hvd.rank() == 0:
    share_weights()
average()
