"""The workers set RANK after they start, beside the rank that they inherit from Slurm. They wait in
a library that lwpstack does not know, and rank 2 is elsewhere.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: odd-one-out
says: ranks 0-1,3 are in allreduce .*; rank 2 is in load_batch
"""
import multiprocessing
import os
import time


def allreduce():
    time.sleep(3600)


def load_batch():
    time.sleep(3600)


def work(rank, started):
    os.environ["RANK"] = str(rank)
    started.release()
    if rank == 2:
        load_batch()
    allreduce()


if __name__ == "__main__":
    os.environ["SLURM_PROCID"] = "0"
    started = multiprocessing.Semaphore(0)
    for rank in range(4):
        multiprocessing.Process(target=work, args=(rank, started)).start()
        started.acquire()
    os.write(1, b"ready\n")
