"""Waits in a stand-in for CUDA or NCCL: gpu.py LIBRARY FUNCTION. Python 2.7 to 3.x."""
import ctypes
import sys
import time

from common import say

library = ctypes.CDLL(sys.argv[1])


def load_batch():
    time.sleep(3600)


def train():
    for step in range(9):
        if step == 5:
            say("ready")
            (load_batch if sys.argv[2] == "load_batch" else getattr(library, sys.argv[2]))()


library.start_proxy()
train()
