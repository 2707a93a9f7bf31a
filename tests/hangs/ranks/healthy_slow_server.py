"""Rank 1 waits 0.8 s for each batch, in a read with no timeout. The loop has no variable.

python: ml
start: torchrun 2
verdict: none
works: yes
"""
import socket
import subprocess

import torch.distributed as dist

dist.init_process_group("gloo")
ours, theirs = socket.socketpair()
if dist.get_rank() == 1:
    subprocess.Popen(["sh", "-c", "while sleep 0.8; do echo; done"], stdout=theirs)
    print("ready", flush=True)
while True:
    if dist.get_rank() == 1:
        ours.recv(1)
    dist.barrier()
