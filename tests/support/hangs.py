"""Tells from /proc, without asking lwpstack, when a scene of hangs.py has reached its hang."""
from .jobs import await_syscall, is_blocked, wait_for
from .processor import FUTEX, RESTART

MAIN, CHILDREN = "the main thread", "the children"
# The threads that end up blocked. In the other scenes, that is only the main thread.
BLOCKED = {
    "mutexes": ["loader", "saver"],
    **dict.fromkeys(["locks", "rlocks"], [MAIN, "loader", "saver"]),
    "conditions": ["loader", "saver"],
    "own_lock": ["loader"],
    **dict.fromkeys(["join", "joins"], [MAIN, "loader"]),
    **dict.fromkeys(["lock_after_fork", "rlock_after_fork", "mutex_after_fork"], [CHILDREN]),
    **dict.fromkeys(["full_pipe", "wrong_pipe", "full_queue"], [MAIN, CHILDREN]),
}


def await_scene(job, scene):
    if scene == "gil":
        # This job never stops waking, as the thread that wants the GIL retries every 5 ms.
        await_syscall(job.tid_of("saver"), FUTEX, RESTART)
        wait_for(lambda: is_blocked(job.pid), "the main thread waits for the mutex")
        return job
    tids = []
    for name in BLOCKED.get(scene, [MAIN]):
        if name == MAIN:
            tids.append(job.pid)
        elif name == CHILDREN:
            tids += job.children()
        else:
            tids.append(job.tid_of(name))
    return job.await_hang(*tids)
