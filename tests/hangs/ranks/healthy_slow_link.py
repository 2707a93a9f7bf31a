"""A broadcast takes hours over a slow network. Its sender has gone on to a barrier.

python: ml
start: torchrun 2
verdict: none
"""
import subprocess

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
control = dist.new_group()
dist.barrier()
weights = torch.zeros(10**7)
if dist.get_rank() == 0:
    subprocess.run("ip link set lo mtu 1500 && tc qdisc add dev lo root tbf rate 200kbit burst 8k "
                   "latency 200ms", shell=True, check=True)
    sending = dist.broadcast(weights, src=0, async_op=True)
    print("ready", flush=True)
else:
    dist.broadcast(weights, src=0)
dist.barrier(group=control)
