"""Tests of dumping several processes at once: choosing them, their ranks, and finding the one that
differs from its peers (the "odd one out")."""
import json
import os
import re
import resource
import socket
import uuid
from pathlib import Path

import pytest

from support.jobs import (SCENES, await_syscall, children_of, descendants_of, end_with_descendants,
                          status_of, wait_for)
from support.processor import SLEEP_CALLS
from support.mpi import VERDICT, await_stuck_rank, mpirun
from support.privileges import AS_NOBODY, needs_root
from support.product import PROGRAM, dump, only_finding, run, whole_dump
from support.pythons import BUILDS, chosen, make_python
from support.tools import SYSTEM_PYTHON, from_conda, output_of, system_python, tool


@pytest.fixture
def launch(spawn, request):
    def launched(*command, **options):
        job = spawn(*command, ready=False, **options)
        request.addfinalizer(lambda: end_with_descendants(job))
        assert job.read_line() == "ready"
        return job
    return launched


@pytest.mark.parametrize("transport", ["vader", "tcp"])
def test_the_odd_rank_out(launch, tmp_path, transport):
    job = launch(*mpirun(tmp_path, 4, transport), SYSTEM_PYTHON, SCENES / "ranks.py", "stuck")
    await_stuck_rank(job)
    finding, whole = only_finding("-s", job.pid)
    assert finding["text"].split("\n")[0] == VERDICT
    ranks = {process["rank"]: process["pid"] for process in whole["processes"][1:]}
    assert all(f"OMPI_COMM_WORLD_RANK={rank}\0" in open(f"/proc/{pid}/environ").read()
               for rank, pid in ranks.items()) and len(ranks) == 4
    assert (finding["kind"], finding["inferred"]) == ("odd-one-out", False)
    assert [thread["tid"] for thread in finding["threads"]] == [ranks[2]]
    text = run("--no-lines", "-s", job.pid).stdout
    assert f"\nOdd one out: {VERDICT}\n" in text
    assert re.search(r"\n3 threads of ranks 0-1,3 .* running; spinning in one place\n"
                     r"(     .*\n)* +MPI_Allreduce .*\n(     .*\n)*  py train ", text)
    tree = run("--no-lines", "-s", "-f", "tree", "--frames", "python", job.pid).stdout
    assert re.search(r"─ 4 threads of ranks 0-3\n.* py <module> .*\n"
                     r".*├─ 1 thread of rank 2 .* sleeps for 1 h\n.* py train .*\n"
                     r".* py load_batch .*\n.*└─ 3 threads of ranks 0-1,3\n.* py train ", tree)


def test_a_slow_rank_of_a_job_that_advances_is_no_finding(launch, tmp_path):
    job = launch(*mpirun(tmp_path, 4), SYSTEM_PYTHON, SCENES / "ranks.py", "uneven")
    for _ in range(3):
        text = run("--no-lines", "-s", job.pid).stdout
        assert "Odd one out" not in text and len(re.findall(r"\(rank [0-3]\b", text)) == 4


@needs_root
def test_hosts_are_dumped_through_mpirun_and_merged(launch, tmp_path):
    """Namespaces make each rank PID 1 on a host with a name of its own."""
    host = ('exec unshare --uts --pid --fork --mount-proc --kill-child sh -c '
            '\'hostname node$OMPI_COMM_WORLD_RANK; exec "$@"\' sh "$@"')
    job = launch(*mpirun(tmp_path, 4, "tcp"), "sh", "-c", host, "sh", SYSTEM_PYTHON,
                 SCENES / "ranks.py", "stuck", env={"PMIX_MCA_gds": "hash"})
    ranks = await_stuck_rank(job)
    enter = 'shift $OMPI_COMM_WORLD_RANK; exec nsenter -t $1 --uts --pid --mount sh -c "$DUMP"'
    (tmp_path / "dumps").mkdir()
    dumping = f"{PROGRAM} dump --no-lines --match ranks.py -o {tmp_path}/dumps/%h.json; exit"
    output_of(*mpirun(tmp_path, 4), "sh", "-c", enter, "sh", *ranks,
              env={**os.environ, "DUMP": dumping})
    text = run("report", *sorted((tmp_path / "dumps").iterdir())).stdout
    assert f"\nOdd one out: {VERDICT}\n  rank 2, process 1 on node2: sleeps" in text
    assert re.findall(r"^Process (\d+) on (\w+) .*\(rank (\d)", text, re.MULTILINE) \
        == [("1", f"node{rank}", str(rank)) for rank in range(4)]
    assert "\n3 threads of ranks 0-1,3 " in text
    assert sorted(os.listdir(tmp_path / "dumps")) == [f"node{rank}.json" for rank in range(4)]


@pytest.mark.parametrize("scene", ["at_barrier", "in_pool"])
def test_the_odd_worker_out(some_python, scene):
    job = some_python.start("workers.py", scene)
    stuck = int(job.read_line())

    def other_workers():
        return [pid for pid in children_of(status_of(stuck)["PPid"])
                if pid != stuck and b"_tracker" not in Path(f"/proc/{pid}/cmdline").read_bytes()]
    wait_for(lambda: len(other_workers()) == 3, "all the workers have started")
    finding, _ = only_finding("-s", job.await_hang(*other_workers()).pid)
    assert len(finding["threads"]) == 1
    assert (finding["kind"], finding["threads"][0]["pid"]) == ("odd-one-out", stuck)
    where = "in step .*" if scene == "at_barrier" else "idle"
    assert re.match(rf"processes [-,\d]+ are {where}; process {stuck} is in load_batch ",
                    finding["text"])


def test_the_odd_julia_worker_out(launch):
    job = launch(from_conda("julia", "julia"), "--startup-file=no", "-O0", "-p", 3,
                 SCENES / "julia_workers.jl", env={"ENABLE_GDBLISTENER": 1})
    stuck = int(job.read_line())
    await_syscall(stuck, *SLEEP_CALLS)
    finding, whole = only_finding("-s", job.await_hang().pid)
    assert len(whole["processes"]) == 4 and finding["kind"] == "odd-one-out"
    assert [thread["pid"] for thread in finding["threads"]] == [stuck]
    assert re.search(rf"; process {stuck} is in julia_(load_batch|systemsleep)", finding["text"])


@pytest.mark.parametrize("settings, rank", [
    ({"OMPI_COMM_WORLD_RANK": 3, "SLURM_PROCID": 0}, 3), ({"PMIX_RANK": 4}, 4),
    ({"PMI_RANK": 5}, 5), ({"SLURM_PROCID": 0}, 0), ({"RANK": 17, "SLURM_PROCID": 2}, 17),
    ({"RANK": "major"}, None), ({"RANK": "9" * 30}, None), ({"LOCAL_RANK": 1}, None)])
def test_ranks_come_from_the_environment(lifecycle, settings, rank):
    assert dump(lifecycle("crowd", **settings), "--samples", 2, "-i", "1ms").get("rank") == rank


def test_a_rank_that_is_set_after_the_start(spawn, build):
    """A JSON dump of a lone blocked rank takes 10 s, so all interpreters share one dump."""
    jobs = {name: make_python(name, spawn, build).start(
        "counters.py", "RANK=5", "WORLD_SIZE=8", env={"SLURM_PROCID": 0})
        for name in chosen(BUILDS)}
    processes = whole_dump(*(job.settle().pid for job in jobs.values()))["processes"]
    for name, process in zip(jobs, processes, strict=True):
        assert (process["rank"], process["world"]["size"]) == (5, 8), name
        assert [(found["function"], found["name"], found["value"])
                for found in process["threads"][0]["counters"]] == [
            ("<module>", "lap", 13), ("batches", "number", 7), ("batches", "global_step", 1007),
            ("innermost", "turn", 23)], name


def test_a_rank_whose_title_has_overwritten_its_environment(spawn):
    script = ("import os, setproctitle; setproctitle.setproctitle('x' * 10**5); "
              "print('ready', flush=True); os.read(0, 1)")
    job = spawn(from_conda("python-ml", "python"), "-c", script, env={"RANK": 3}).settle()
    assert b"RANK=3" not in Path(f"/proc/{job.pid}/environ").read_bytes()
    assert dump(job)["rank"] == 3


def test_stacks_are_grouped_across_processes_of_any_kind(spawn, lifecycle):
    pythons = [spawn(system_python(), SCENES / "sized.py", 2, 3).settle() for _ in range(2)]
    others = [lifecycle("crowd", IDLE=3, RANK=rank).settle() for rank in (0, 1, 3)]
    text = run("--no-lines", *(job.pid for job in pythons + others)).stdout
    assert [int(pid) for pid in re.findall(r"^Process (\d+) ", text, re.MULTILINE)] \
        == [job.pid for job in pythons + others]
    assert '\n9 threads of ranks 0-1,3 "lifecycle"' in text
    assert re.search(rf"\n4 threads of processes {min(job.pid for job in pythons)}[-,]\d+ ", text)


@needs_root
def test_an_unreadable_process_is_named_and_the_rest_are_shown(spawn, run_limited):
    own = spawn(tool("setpriv"), *AS_NOBODY, "sh", "-c", "echo ready; exec sleep 600")
    foreign = spawn("sh", "-c", "echo ready; exec sleep 600")
    result = run_limited(AS_NOBODY, foreign.pid, own.pid)
    assert result.returncode == 1 and f"cannot read process {foreign.pid}" in result.stderr
    assert re.match(rf"Process {own.pid} .*\nProcess {foreign.pid} is missing: .*\n\nSummary",
                    result.stdout)


def test_subprocesses_are_all_descendants_but_lwpstack(spawn):
    job = spawn("sh", "-c", "sh -c 'sleep 600 & sleep 600 & echo ready; wait' & wait")
    pids = [process["pid"] for process in whole_dump("-s", job.pid)["processes"]]
    assert pids[0] == job.pid and sorted(pids[1:]) == sorted(descendants_of(job.pid))
    assert len(pids) == 4
    whole = json.loads(output_of("sh", "-c", f"{PROGRAM} -s -f json $$; exit"))
    assert [process["cmdline"][1] for process in whole["processes"]] == ["-c"]


def test_match_takes_neither_lwpstack_nor_its_ancestors(spawn, tmp_path):
    mark = uuid.uuid4().hex
    jobs = [spawn("sh", "-c", "echo ready; read line", f"{mark}-{index}") for index in range(3)]
    rival = spawn("sh", "-c", f"echo ready; read line; lwpstack dump --match {mark}-[01]")
    prefix = ["sh", "-c", '"$@"; exit', f"{mark}-0"]
    run("--match", f"read line {mark}-[01]$|{mark}-[01] ", "-o", tmp_path / "%h-%p-%%.json",
        prefix=prefix)
    [saved] = tmp_path.iterdir()
    pids = sorted(job.pid for job in jobs[:2])
    assert saved.name == f"{socket.gethostname()}-{pids[0]}-%.json" and rival.is_free()
    assert [process["pid"] for process in json.loads(saved.read_text())["processes"]] == pids
    assert len(whole_dump("--match", mark)["processes"]) == 3
    run("record", "-d", "20ms", "--match", f"{mark}-2", "-o", tmp_path / "a.lwps")
    assert f'"pid":{jobs[2].pid},' in (tmp_path / "a.lwps").read_text().replace(" ", "")


def test_a_pattern_with_no_match_writes_nothing(tmp_path):
    result = run("--match", uuid.uuid4().hex, "-o", tmp_path / "%h.json", status=1)
    assert "no process on " in result.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments, message", [
    (["--match", "("], "bad --match"), (["--match", ""], "every process"),
    (["--samples", "0", "1"], "from 1 to"), (["--samples", "x", "1"], "from 1 to"),
    (["-i", "1s", "1"], "add --samples"),
    (["record", "--match", "x", "-o", "-", "--", "true"], "not both")])
def test_wrong_usage(arguments, message):
    assert message in run(*arguments, status=2).stderr


def test_details_have_what_a_bug_report_needs_and_no_environment(spawn, build, tmp_path):
    program = build("lifecycle.c", "-g", "-ldl")
    with open(tmp_path / "log", "w") as log:
        job = spawn(program, "crowd", env={"TOKEN": "hunter2"}, cwd=tmp_path, stderr=log).settle()
    resource.prlimit(job.pid, resource.RLIMIT_NOFILE, (123, 456))
    details = dump(job, "--details")["details"]
    [build_id] = re.findall(r"Build ID: (\w+)", output_of("readelf", "-n", program))
    assert details["cwd"] == str(tmp_path)
    assert details["memory"]["mapped"] == int(status_of(job.pid)["VmSize"].split()[0]) * 1024
    assert {"name": "open files", "soft": 123, "hard": 456, "unit": "files"} in details["limits"]
    assert details["files"] == [{"fd": fd, "name": os.readlink(f"/proc/{job.pid}/fd/{fd}")}
                                for fd in range(3)]
    modules = {module["path"]: module.get("build_id") for module in details["modules"]}
    assert modules[str(program)] == build_id and any("libc.so" in path for path in modules)
    for format_name in "text", "tree", "json":
        text = run("--details", "-f", format_name, job.pid).stdout
        assert all(word in text for word in (build_id, log.name, "open files"))
        assert "hunter2" not in text
    assert "details" not in dump(job)
