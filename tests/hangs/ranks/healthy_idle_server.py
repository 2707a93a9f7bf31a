"""An inference server has no requests. Rank 0 waits for one, and rank 1 in a broadcast.

python: ml
start: torchrun 2
verdict: none
"""
import queue

import torch.distributed as dist


def serve(requests):
    while True:
        prompts = [requests.get() if dist.get_rank() == 0 else None]
        dist.broadcast_object_list(prompts, src=0)


dist.init_process_group("gloo")
if dist.get_rank() == 0:
    print("ready", flush=True)
serve(queue.Queue())
