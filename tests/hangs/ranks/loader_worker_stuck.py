r"""The second loader worker of rank 1 reads a FIFO that nobody writes. Rank 1 waits for that
worker, and the other ranks wait for rank 1 in DDP's backward pass.

python: ml
start: torchrun 3
verdict: finding
kind: odd-one-out
says: ranks 0,2 are in DDP's backward; rank 1 is waiting for a loader worker, which is in read_shard
says: loader worker \d+ of rank 1, in read_shard .*: waits to read \S+/shard-1
says: different steps: step is 4 in rank 1, 5 in ranks 0,2
advice: data source
"""
import os

import torch
import torch.distributed as dist


def read_shard():
    os.mkfifo("shard-1")
    shard = os.open("shard-1", os.O_RDWR)
    print("ready", flush=True)
    os.read(shard, 1)


class Shards(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if os.environ["RANK"] == "1" and index == 40:
            read_shard()
        return torch.randn(32)


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 1))
for step, batch in enumerate(torch.utils.data.DataLoader(Shards(), batch_size=8, num_workers=2)):
    model(batch).sum().backward()
