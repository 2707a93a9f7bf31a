"""Ranks of MPI that meet at each step. Rank 1 also waits for a slow disk."""
import time

from mpi4py import MPI

from common import say

world = MPI.COMM_WORLD


def load_batch():
    if world.rank == 1:
        time.sleep(0.1)  # the slow disk


world.Barrier()
if world.rank == 0:
    say("ready")
while True:
    load_batch()
    world.Barrier()
