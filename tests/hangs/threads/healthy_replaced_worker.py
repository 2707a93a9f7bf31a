"""Nothing is wrong: the pool is idle, and one worker is a normal replacement.

python: 3.4 3.12
verdict: none
"""
import multiprocessing as mp
import os
import time

if __name__ == "__main__":
    with mp.Pool(4, maxtasksperchild=1) as p:
        p.apply(abs, (1,))
        time.sleep(1)
        os.write(1, b"ready\n")
        for i in range(600):
            time.sleep(1)
