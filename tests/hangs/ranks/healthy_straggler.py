"""The job is slow, not hung: the loader of rank 1 takes 3 s for each batch.

python: ml
start: torchrun 2
verdict: none
works: yes
"""
import os
import time

import torch
import torch.distributed as dist


class Shards(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if os.environ["RANK"] == "1":
            time.sleep(0.375)
        return torch.randn(32)


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 1))
for step, batch in enumerate(torch.utils.data.DataLoader(Shards(), batch_size=8, num_workers=1)):
    model(batch).sum().backward()
    if step == 0 and dist.get_rank() == 0:
        print("ready", flush=True)
