"""Nothing is wrong: a task waits for a worker process, which was forked inside the event loop. A
thread waits for a threading.Lock that the same task holds meanwhile.

python: 3.12
verdict: none
"""
import asyncio
import concurrent.futures
import threading
import time

report_lock = threading.Lock()


def crunch():
    time.sleep(3600)


def read_report():
    with report_lock:
        pass


async def main():
    kept = asyncio.create_task(asyncio.sleep(3600))
    with report_lock, concurrent.futures.ProcessPoolExecutor(1) as pool:
        result = asyncio.get_running_loop().run_in_executor(pool, crunch)
        threading.Thread(target=read_report).start()
        print("ready", flush=True)
        await asyncio.gather(result, kept)


asyncio.run(main())
