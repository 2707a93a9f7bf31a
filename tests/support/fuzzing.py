"""Runs the fuzzers of tests/fuzz, and makes their seed inputs from real processes and files."""
import contextlib
import gzip
import json
import os
import struct
import subprocess
from pathlib import Path

from .crashes import gcore
from .jobs import SCENES, TESTS, Job
from .synthetic_recordings import training_job
from .pythons import chosen
from .synthetic_dumps import rank_dump, torch_rank
from .tools import compile_into, find_python, output_of

FUZZER = os.path.abspath(os.environ.get("LWPSTACK_FUZZER", TESTS.parent / "build-fuzz" / "fuzzer"))
TARGET_VERSIONS = ["2.7", "3.4", "3.7", "3.10", "3.11", "3.12", "3.13", "3.14t", "3.15"]
SEGMENT = struct.Struct("IIQQQQQQ")
PT_LOAD, PT_NOTE, PF_W = 1, 4, 2


def shrink_core(core):
    """Makes a core small enough to fuzz. It keeps the CORE notes but for the floating-point
    registers, the ELF headers at the start of segments, and the stacks at the end of large ones."""
    def notes(data):
        while data:
            name, size = (-(-length // 4) * 4 for length in struct.unpack_from("II", data))
            if data[12:16] == b"CORE" and data[8] != 2:
                yield data[:12 + name + size]
            data = data[12 + name + size:]

    [count] = struct.unpack_from("H", core, 56)
    parts = []
    for kind, flags, offset, start, _, size, room, _ in SEGMENT.iter_unpack(
            core[64:64 + count * SEGMENT.size]):
        data = core[offset:offset + size]
        if kind == PT_NOTE:
            parts.append((kind, flags, 0, 0, b"".join(notes(data))))
        elif flags & PF_W and size > 1 << 17:
            parts.append((kind, flags, start + size - 6144, 6144, data[-6144:]))
        else:
            parts.append((kind, flags, start, room, data[:1024] * data.startswith(b"\x7fELF")))
    table, body = b"", b""
    for kind, flags, start, room, data in parts:
        table += SEGMENT.pack(kind, flags, 64 + count * SEGMENT.size + len(body), start, 0,
                              len(data), room, 1)
        body += data
    return core[:40] + bytes(8) + core[48:60] + bytes(4) + table + body


def cores(folder, _):
    program = compile_into(folder / "program", "locks.c")
    with Job("env", "-i", program, "opposite") as job:
        return [shrink_core(gcore(job.settle().pid, folder).read_bytes())]


def dumps(*_):
    ranks = "\n".join(json.dumps(rank_dump(rank, rank == 2, depth=1)) for rank in range(3)).encode()
    world = {"local_count": 4, "searched": True, "undumped": [{"rank": 3, "pid": 7}]}
    labelled = "".join(
        f"{label}{json.dumps(torch_rank(rank, 6, call, step=rank, group=[0, 1, 2], world=world))}\n"
        for rank, (label, call) in enumerate([("a: ", "barrier"), ("[1,0]<stdout>:", "recv")]))
    return [ranks, gzip.compress(ranks), labelled.encode(),
            *map(Path.read_bytes, (TESTS / "data").glob("dump-*"))]


def recordings(folder, _):
    """The seeds are short, because the fuzzer converts each input to every output format."""
    job = training_job()
    synthetic = job.save(folder / "synthetic").read_bytes()
    job.lines[1].update(rank=0, quota_percent=50)
    for tick in (line for line in job.lines if "tick" in line):
        tick.update(cpu=[[1, 900, 100]], waits="i" * len(tick["set"]), sources=[
            {"file": job.file, "path": job.file, "checksum": "0x1", "line_keys": "03000400"}])
    measured = job.save(folder / "measured").read_bytes()
    padded = (measured + b" " * count for count in range(6))
    return [
        synthetic,
        gzip.compress(synthetic), *padded,
        *(b"".join(lines[:8] + lines[-12:])
          for lines in (path.read_bytes().splitlines(True)
                        for path in (TESTS / "data").glob("recording-*")))
    ]


def generated(folder, _):
    code = compile_into(folder / "program", "plugin.c", "-c").read_bytes()
    return [struct.pack("IIQQQQQQ", 1, 1, 0x1018, 0x1018, 0, 0, 0x1038, len(code)) + code,
            b"10 20 py::train:/srv/train.py\n0 8 LazyCompile:*step job.js:3\r\n"]


def lines(folder, _):
    seeds = [struct.pack("II", 1, 40) + code.co_linetable for code in
             (shrink_core.__code__, cores.__code__)]
    for version in 2, 4, 5:
        program = compile_into(folder / "program", "plugin.c", "-shared", f"-gdwarf-{version}")
        output_of("objcopy", f"--dump-section=.debug_line={folder}/lines", program)
        seeds.append(struct.pack("II", 1, 0x1105) + (folder / "lines").read_bytes())
    return seeds


def procfs(*_):
    names = "stat", "status", "maps", "limits", "syscall", "schedstat", "cmdline", "net/unix"
    return [*(Path("/proc/self", name).read_bytes()[:2000] for name in names), b"RANK=12\0",
            b"[<0>] do_sys_poll+0x3f/0x590\n",
            b"1: POSIX  ADVISORY  WRITE 9 08:01:7 0 EOF\n"
            b"1: -> POSIX  ADVISORY  WRITE 812 08:01:7 0 EOF\nino:\t7\n",
            b"0: 0100007F:1388 0100007F:A1B2 01 00000000:00000000 00:00000000 0 0 0 4711 1\n"]


def interpreters(_, jobs):
    pids = [jobs.enter_context(Job(find_python(version), SCENES / "fuzz_target.py")).settle().pid
            for version in chosen(TARGET_VERSIONS)]
    os.environ["LWPSTACK_SPECIMENS"] = " ".join(map(str, pids))
    return [bytes([index, *range(index, 240, 6)]) for index in range(len(pids))]


SEEDS = {"core": cores, "dump": dumps, "generated": generated, "interpreter": interpreters,
         "lines": lines, "procfs": procfs, "recording": recordings}


def fuzz(name, folder, *options):
    """Runs one fuzzer. Its corpus, and any input that makes it fail, are left in the folder."""
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as jobs:
        for index, seed in enumerate(SEEDS[name](folder, jobs)):
            (corpus / f"seed-{index}").write_bytes(seed)
        longest = {"interpreter": 96, "recording": 1 << 12}.get(name, 1 << 16)
        return subprocess.run(
            [FUZZER, "-timeout=20", "-malloc_limit_mb=512", f"-max_len={longest}",
             "-print_final_stats=1", *options, corpus], cwd=folder, errors="replace",
            env={**os.environ, "LWPSTACK_FUZZ": name}, stderr=subprocess.PIPE)
