r"""A task reads a pipe that nobody writes, and the driver polls for its result.

python: ml
verdict: summary
says: Ray task parse .*\n.*waits to read pipe
entries: 3
"""
import os

import ray

ray.init(num_cpus=1, _node_ip_address="127.0.0.1", include_dashboard=False,
         object_store_memory=100 * 2**20, log_to_driver=False)


@ray.remote
def parse(size):
    return os.read(os.pipe()[0], size)


ray.get(parse.remote(0))
pending = [parse.remote(1)]
print("ready", flush=True)
while not ray.wait(pending, timeout=0.2)[0]:
    pass
