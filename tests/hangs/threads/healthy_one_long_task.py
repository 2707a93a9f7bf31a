"""Nothing is wrong: three workers are idle, and the fourth waits for a child that ends in 9 s.

python: 3.12
verdict: none
"""
import multiprocessing
import os
import subprocess


def work(i):
    if i == 0:
        os.write(1, b"ready\n")
        subprocess.run(["sleep", "9"])


with multiprocessing.get_context("fork").Pool(4) as pool:
    while True:
        pool.map(work, range(4), 1)
