"""Two tasks take two asyncio locks in opposite orders. Twenty more need one of them.

python: 3.8 3.12 3.15
verdict: finding
kind: deadlock
says: in transfer .* waits for Lock ledger, held by task audit
says: in audit .* waits for Lock accounts, held by task transfer
says: 21 more tasks are stuck behind
advice: same order
"""
import asyncio


async def transfer(accounts, ledger):
    async with accounts:
        await asyncio.sleep(0)
        async with ledger:
            pass


async def audit(accounts, ledger):
    async with ledger:
        await asyncio.sleep(0)
        async with accounts:
            pass


async def balance(accounts):
    async with accounts:
        pass


async def main():
    accounts, ledger = asyncio.Lock(), asyncio.Lock()
    tasks = [asyncio.create_task(work(accounts, ledger), name=work.__name__)
             for work in (transfer, audit)]
    print("ready", flush=True)
    await asyncio.gather(*tasks, *(balance(accounts) for _ in range(20)))


asyncio.run(main())
