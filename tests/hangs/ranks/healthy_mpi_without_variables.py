"""Rank 1 is slow, and the loop has no variable, so each step looks like the one before.

python: mpi
start: mpirun 2
verdict: none
works: yes
"""
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 0:
    print("ready", flush=True)
while True:
    time.sleep(0.6 * world.rank)
    world.Barrier()
