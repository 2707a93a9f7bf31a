"""Makes JSON dumps with known contents, in the format that the manual describes."""
import json


def python_frame(function, line):
    return {"kind": "python", "function": function, "file": "/srv/train.py", "line": line}


def native_frame(function, module, offset, bias):
    return {"kind": "native", "function": function, "module": f"/usr/lib/{module}",
            "address": hex(bias + offset), "offset": hex(offset)}


def rank_dump(rank, odd=False, threads=4, depth=12, variant=0):
    """The dump of one MPI rank. Each rank has a host of its own and the same PID, and loads its
    libraries at different addresses. An `odd` rank is in load_batch while the others are in
    Allreduce."""
    bias = 0x7f0000000000 + (rank << 24)
    below = [python_frame(f"layer_{level}", 100 + level) for level in range(depth)]
    spinning = [native_frame(f"progress_{rank % 3}", "libmpi.so", 0x100 + rank % 3, bias),
                native_frame("PMPI_Allreduce", "libmpi.so", 0x200, bias), python_frame("train", 30)]
    stuck = [python_frame("load_batch", 41), python_frame("train", 29)]
    pool = [native_frame(f"pool_{variant}_{level}", "libpool.so", 0x300 + level, bias)
            for level in range(depth)]
    return {"schema": 1, "findings": [], "errors": [], "processes": [{
        "host": f"node{rank}", "pid": 100, "ppid": 99, "rank": rank,
        "cmdline": ["python", "train.py"], "python": {"version": "3.11.2"},
        "threads": [{"tid": 100, "name": "MainThread", "state": "S" if odd else "R",
                     "frames": (stuck if odd else spinning) + below},
                    *({"tid": 101 + index, "name": "pool", "state": "S", "frames": pool,
                       "wait": {"kind": "condvar", "timed": False, "confirmed": True}}
                      for index in range(threads - 1))]}]}


def save(folder, dumps):
    paths = []
    for index, dump in enumerate(dumps):
        paths.append(folder / f"{index}.json")
        paths[-1].write_text(json.dumps(dump))
    return paths
