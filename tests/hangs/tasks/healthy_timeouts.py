"""Nothing is wrong, as a timeout will break each cycle of locks: one around the wait, one on a
parent task, one on a TaskGroup's parent, a timer that cancels the task or a gather, and a
watchdog in a task or a thread. A permit that was taken by hand will be given back too.

python: 3.12 3.15
verdict: none
"""
import asyncio
import threading
import time

HOUR = 3600


async def take(first, second):
    async with first:
        await asyncio.sleep(0.02)
        async with second:
            pass


async def around(work):
    async with asyncio.timeout(HOUR):
        await work


async def on_parent(work):
    await asyncio.wait_for(asyncio.gather(work), HOUR)


async def on_group(work):
    async with asyncio.timeout(HOUR), asyncio.TaskGroup() as group:
        group.create_task(work)
        await asyncio.Event().wait()


async def by_timer(work):
    asyncio.get_running_loop().call_later(HOUR, asyncio.current_task().cancel)
    await work


async def by_timer_on_gather(work):
    gathered = asyncio.gather(work)
    asyncio.get_running_loop().call_later(HOUR, gathered.cancel)
    await gathered


async def by_watchdog(work):
    jobs = {"job": asyncio.create_task(work)}
    await asyncio.sleep(HOUR)
    for job in jobs.values():
        job.cancel()


async def by_thread(work):
    def watch(loop, task):
        time.sleep(HOUR)
        loop.call_soon_threadsafe(task.cancel)

    arguments = asyncio.get_running_loop(), asyncio.current_task()
    threading.Thread(target=watch, args=arguments, daemon=True).start()
    await work


async def by_hand(permits):
    await permits.acquire()
    await asyncio.sleep(HOUR)
    permits.release()


async def main():
    permits = asyncio.Semaphore(2)
    work = [by_hand(permits), take(permits, permits)]
    for limit in around, on_parent, on_group, by_timer, by_timer_on_gather, by_watchdog, by_thread:
        one, other = asyncio.Lock(), asyncio.Lock()
        work += [limit(take(one, other)), take(other, one)]
    tasks = asyncio.gather(*work)
    await asyncio.sleep(0.2)
    print("ready", flush=True)
    await tasks


asyncio.run(main())
