"""The client waits for one call, while thousands of short tasks run.

python: ml
verdict: none
works: yes
"""
import time

import distributed


def score(number):
    time.sleep(0.2)
    return number


if __name__ == "__main__":
    client = distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1",
                                dashboard_address=None, worker_dashboard_address=None)
    futures = client.map(score, range(20000))
    futures[0].result()
    print("ready", flush=True)
    client.gather(futures)
