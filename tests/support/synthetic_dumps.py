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


def torch_rank(rank, size, call=None, caller="train", line=41, age=90, wait=None, world=(),
               step=None, **facts):
    """The dump of one rank of PyTorch, on a host of its own. It has waited for `age` seconds in a
    `call` of torch.distributed, or else is in `wait`. `facts` are further fields of its thread."""
    thread = {"tid": 100, "name": "MainThread", "state": "S", "progress": "never-woke",
              "frames": [python_frame(caller, line), python_frame("<module>", 90)], **facts}
    if call:
        wait = {"kind": "condvar", "timed": False, "age_s": age}
        thread["frames"][:0] = [
            native_frame("c10d::Work::wait", "libtorch_cpu.so", 0x100, 0),
            {**python_frame(call, 3000),
             "file": "/opt/site-packages/torch/distributed/distributed_c10d.py"}]
    if wait:
        thread["wait"] = {**wait, "confirmed": True}
    if step is not None:
        thread["counters"] = [{"function": caller, "name": "step", "value": step}]
    return {"schema": 1, "processes": [{
        "host": f"node{rank}", "pid": 100, "ppid": 99, "rank": rank,
        "world": {"source": "torch", "size": size, **dict(world)},
        "cmdline": ["python", "train.py"], "python": {"version": "3.12.1"}, "threads": [thread]}]}
