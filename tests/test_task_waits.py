"""Tests what tasks and greenlets are said to wait for. Each scene names its tasks."""
import re

import pytest

from support.jobs import SCENES
from support.product import run
from support.pythons import chosen
from support.tools import find_python

SOCKET = r"waits to read TCP socket to 127\.0\.0\.1:{port}, not yet accepted by process {pid} .*"
ASYNCIO = {
    "sleeper": "sleeps for 1 h",
    "on_lock": "waits for Lock shop.lock, held by task holder, no timeout",
    "on_semaphore": r"waits for Semaphore shop.slots, held by task holder \(inferred\), no timeout",
    "on_event": "waits for Event shop.opened, no timeout",
    "on_condition": "waits on Condition shop.changed, no timeout",
    "on_queue": "waits on Queue shop.orders, no timeout",
    "on_full_queue": "waits for room in Queue shop.outbox, no timeout",
    "on_queue_join": "waits to join Queue shop.outbox, no timeout",
    "on_task": "waits for task sleeper, no timeout",
    "on_shield": "waits for task sleeper, no timeout",
    "on_gather": "waits for a gather of task sleeper and task holder, no timeout",
    "on_wait": "waits for task sleeper, timeout 10 min",
    "on_wait_for": "waits for task limited, timeout 15 min",
    "limited": "waits for Event shop.opened, with a timeout",
    "on_future": "waits for future answer, no timeout",
    "on_stream": SOCKET,
    "on_thread": r"waits for a future, whose work is with worker_0 \(\d+\), no timeout",
    "on_queued_thread": r"waits for a future, queued in the executor behind worker_0 .*",
    "caller": "waits for task for_thread, no timeout",
}
TRIO = {
    "sleeper": "sleeps for 1 h",
    "holder": "sleeps for ever",
    "on_lock": "waits for Lock lock, held by task holder, no timeout",
    "on_event": "waits for Event opened, no timeout",
    "limited": "waits for Event opened, with a timeout",
    "on_channel": "waits on Queue orders, no timeout",
    "on_nursery": "waits for a nursery of task member, no timeout",
    "on_stream": SOCKET,
    "on_thread": r"waits for a worker thread: \w+ \(\d+\), no timeout",
}
GEVENT = {
    "sleeper": "sleeps for 1 h",
    "on_lock": "waits for Lock lock, held by greenlet holder, no timeout",
    "on_rlock": "waits for RLock reentrant, held by greenlet holder, no timeout",
    "on_native_rlock": "waits for RLock native, held by greenlet holder, no timeout",
    "on_semaphore": r"waits for Semaphore slots, held by greenlet holder \(inferred\), no timeout",
    "on_event": "waits for Event opened, no timeout",
    "on_patched_event": "waits for Event patched, no timeout",
    "patched thread": "waits for Event opened, no timeout",
    "limited": "waits for Event opened, timeout 15 min",
    "on_future": "waits for future answer, no timeout",
    "on_queue": "waits on Queue orders, no timeout",
    "on_full_queue": "waits for room in Queue outbox, no timeout",
    "on_task": "waits for greenlet sleeper, no timeout",
    "on_wait": "waits for greenlet (sleeper and greenlet holder|holder and greenlet sleeper), "
               "with a timeout",
    "on_stream": SOCKET,
}


def check_waits(job, expected):
    """Returns the waits by name, once each expected one has been found."""
    port = job.settle().read_line()
    result = run("--no-lines", "--no-group", job.pid)
    found = dict(re.findall(r'^(?:Task|Greenlet|Thread \d+) "(.*)"  (.*)$', result.stdout,
                            re.MULTILINE))
    wrong = {name: found.get(name) for name, pattern in expected.items()
             if not re.fullmatch(pattern.format(port=port, pid=job.pid), found.get(name, ""))}
    assert not wrong and not result.stderr, result.stdout
    assert result.stdout.splitlines()[2] == "Summary"
    return found


@pytest.mark.parametrize("version", chosen(["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t",
                                            "3.14.0", "3.14", "3.14t", "3.15"]))
def test_the_waits_of_asyncio(spawn, version):
    found = check_waits(spawn(find_python(version), SCENES / "asyncio_waits.py"), ASYNCIO)
    assert version in ("3.8", "3.9", "3.10") \
        or found["on_group"] == "waits for a TaskGroup of task member, no timeout"


@pytest.mark.parametrize("version", chosen(["web", "web-3.8", "web-3.14"]))
def test_the_waits_of_asyncio_under_uvloop(spawn, version):
    check_waits(spawn(find_python(version), "-Wignore", SCENES / "asyncio_waits.py", "uvloop"),
                ASYNCIO)


@pytest.mark.parametrize("version", chosen(["web", "web-3.8", "web-3.14", "web-3.14t"]))
def test_the_waits_of_trio(spawn, version):
    check_waits(spawn(find_python(version), SCENES / "trio_waits.py"), TRIO)


@pytest.mark.parametrize("settings", [
    {}, pytest.param({"PURE_PYTHON": 1, "GEVENT_LOOP": "libuv"},
                     marks=pytest.mark.not_in_aarch64_guest("no libuv loop"))],
    ids=["compiled", "pure-libuv"])
@pytest.mark.parametrize("version", chosen(["web", "web-2.7", "web-3.8", "web-3.14"]))
def test_the_waits_of_gevent(spawn, version, settings):
    job = spawn(find_python(version), SCENES / "gevent_waits.py", env=settings)
    assert check_waits(job, GEVENT)[job.read_line()] == "sleeps for 1 h"


@pytest.mark.not_in_aarch64_guest("no aiohttp")
def test_a_server_is_idle_while_it_waits_on_a_websocket(spawn):
    job = spawn(find_python("web"), SCENES / "websocket_server.py").settle()
    text = run("--no-lines", job.pid).stdout
    assert re.search(r"Summary\n  1 thread and 3 tasks idle: .*chat", text)
    assert "waits for a message on a WebSocket" in text


def test_a_task_that_computes_occupies_its_loop(spawn):
    job = spawn(find_python("3.12"), "-c", "import asyncio\n"
                "async def main():\n"
                "    other = asyncio.create_task(asyncio.sleep(3600))\n"
                "    print('ready', flush=True)\n"
                "    while other: pass\n"
                "asyncio.run(main())")
    assert re.search("task Task-1 (occupies|blocks) the event loop, so 1 other task cannot run",
                     run("--no-lines", job.pid).stdout)
