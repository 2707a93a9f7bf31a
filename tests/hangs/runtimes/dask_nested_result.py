"""Each worker's only thread waits for a subtask, so no thread is free to run it.

python: ml
verdict: summary
says: 2 Dask tasks .* in outer .* › Future.result
entries: 3
"""
import distributed


def inner(number):
    return number


def outer(number):
    distributed.Event(f"started {number}").set()
    distributed.Event(f"started {1 - number}").wait()
    return distributed.get_client().submit(inner, number).result()


if __name__ == "__main__":
    client = distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1",
                                dashboard_address=None, worker_dashboard_address=None)
    futures = [client.submit(outer, number, workers=[worker])
               for number, worker in enumerate(client.scheduler_info()["workers"])]
    for number in range(2):
        distributed.Event(f"started {number}").wait()
    print("ready", flush=True)
    client.gather(futures)
