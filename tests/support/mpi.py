"""Real MPI jobs, on shared memory or loopback."""
from .jobs import SCENES
from .tools import tool

STUCK_AT = (SCENES / "ranks.py").read_text().splitlines().index("        time.sleep(3600)") + 1
VERDICT = f"ranks 0-1,3 are in Allreduce; rank 2 is in load_batch (ranks.py:{STUCK_AT})"


def mpirun(folder, count, transport="vader"):
    settings = {"btl": f"self,{transport}", "pml": "ob1", "btl_tcp_if_include": "lo",
                "oob_tcp_if_include": "lo", "orte_tmpdir_base": folder,
                "btl_vader_backing_directory": folder, "btl_vader_single_copy_mechanism": "none",
                "mpi_yield_when_idle": 1}
    return [tool("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", str(count),
            *(str(word) for setting in settings.items() for word in ("--mca", *setting))]
