r"""A child was killed while it waited for a multiprocessing Event. Setting the event now waits for
that child to say that it has woken, and keeps the event's lock from the two that live.

After https://github.com/python/cpython/issues/75158.

python: 3.4 3.13
verdict: finding
says: stop_sensors
says: event|condition|semaphore
"""
import multiprocessing
import os
import signal

from support import mark, ready_when_stuck, wait_until_stuck


def sensor(stopping):
    mark("sensing")
    stopping.wait()


def stop_sensors(stopping, sensors):
    mark("stopping")
    stopping.set()
    for process in sensors:
        process.join()


def main():
    context = multiprocessing.get_context("fork")
    stopping = context.Event()
    sensors = [context.Process(target=sensor, args=(stopping,)) for _ in range(3)]
    for process in sensors:
        process.start()
    wait_until_stuck("sensing", 3)
    os.kill(sensors[0].pid, signal.SIGKILL)
    sensors[0].join()
    ready_when_stuck("stopping")
    stop_sensors(stopping, sensors)


if __name__ == "__main__":
    main()
