"""Runs real MPI jobs on this machine, over shared memory or loopback TCP."""
from pathlib import Path

from .jobs import SCENES, await_cpu_use, await_syscall, descendants_of, status_of
from .processor import SLEEP_CALLS
from .tools import tool

STUCK_AT = (SCENES / "ranks.py").read_text().splitlines().index("        time.sleep(3600)") + 1
VERDICT = f"ranks 0-1,3 are in Allreduce; rank 2 is in load_batch (ranks.py:{STUCK_AT})"


def await_stuck_rank(job):
    """Waits until rank 2 of `ranks.py stuck` sleeps and the others spin in Allreduce. Returns the
    PIDs in the order of their ranks."""
    def rank_of(pid):
        settings = Path(f"/proc/{pid}/environ").read_bytes()
        return int(settings.split(b"OMPI_COMM_WORLD_RANK=")[1].split(b"\0")[0])

    pids = sorted((pid for pid in descendants_of(job.pid) if status_of(pid)["Name"] == "python3"),
                  key=rank_of)
    await_syscall(pids[2], *SLEEP_CALLS)
    # Twice, as a rank may need another to run before it can leave the previous Allreduce.
    for _ in range(2):
        await_cpu_use(*pids[:2], *pids[3:])
    return pids


def mpirun(folder, count, transport="vader"):
    settings = {"btl": f"self,{transport}", "pml": "ob1", "btl_tcp_if_include": "lo",
                "oob_tcp_if_include": "lo", "orte_tmpdir_base": folder,
                "btl_vader_backing_directory": folder, "btl_vader_single_copy_mechanism": "none",
                "mpi_yield_when_idle": 1}
    return [tool("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", str(count),
            *(str(word) for setting in settings.items() for word in ("--mca", *setting))]
