"""The only producer of a multiprocessing Queue has died.

python: 2.7 3.4 3.12
verdict: finding
says: collect
advice: producer
"""
import multiprocessing
import os
import sys

context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing


def collect(results):
    os.write(1, b"ready\n")
    results.get()


results = context.Queue()
producer = context.Process(target=os._exit, args=(1,))
producer.start()
producer.join()
collect(results)
