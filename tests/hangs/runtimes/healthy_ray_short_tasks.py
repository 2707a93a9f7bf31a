"""The driver waits for one call, while thousands of short tasks run.

python: ml
verdict: none
works: yes
"""
import time

import ray

ray.init(num_cpus=2, _node_ip_address="127.0.0.1", include_dashboard=False,
         object_store_memory=100 * 2**20, log_to_driver=False)


@ray.remote
def score(number):
    time.sleep(0.2)
    return number


ray.get(score.remote(0))
pending = [score.remote(number) for number in range(20000)]
print("ready", flush=True)
ray.get(pending)
