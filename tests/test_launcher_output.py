"""Tests that dumps merge alike whichever launcher has collected them. The launchers run their
commands on this machine."""
import itertools
import json
import os
import re
import subprocess
import uuid

import pytest

from support.jobs import PATIENCE, SCENES, TESTS
from support.mpi import mpirun
from support.product import PROGRAM, run
from support.synthetic_dumps import rank_dump, save
from support.tools import output_of, system_python, tool

PDSH_LINE_BYTES = 128 << 10
BANNER = "*** Authorized use only ***\nLast login: Tue {ssh} 09:00: from 10.0.0.9\n\n"


@pytest.fixture(params=["json", "json-wrapped"])
def form(request):
    return request.param


def write_dumps(folder, form, depth=12):
    """Writes the dumps of three ranks, and returns their paths and the clean result. The command
    line has what a reader could take for the end of a string or for a label."""
    dumps = [rank_dump(rank, odd=rank == 2, depth=depth) for rank in range(3)]
    for dump in dumps:
        dump["processes"][0]["cmdline"] += ['a", {\\', "b: é, c" * 300]
    paths = save(folder, dumps)
    for path in paths:
        path.write_text(run("report", "-f", form, path).stdout)
    return paths, run("report", "-f", "json", *paths).stdout


def merged(text, **options):
    return run("report", "-f", "json", "-", input=text, **options)


def test_wrapped_json_is_the_same_json_in_short_lines(tmp_path):
    [path] = save(tmp_path, [rank_dump(0, depth=500)])
    whole, wrapped = (run("report", "-f", form, path).stdout for form in ("json", "json-wrapped"))
    assert json.loads(wrapped) == json.loads(whole) and whole.count("\n") == 1
    assert max(map(len, wrapped.splitlines())) < 1000


@pytest.mark.parametrize("launcher", [
    ["pdsh", "-R", "exec", "-w", "0,1,2", "sh", "-c"],
    ["pdsh", "-R", "exec", "-N", "-f", "1", "-w", "0,1,2", "sh", "-c"],
    ["clush", "-R", "exec", "-w", "0,1,2"], ["clush", "-b", "-R", "exec", "-w", "0,1,2"]],
    ids=" ".join)
def test_parallel_shells_with_banners(tmp_path, form, launcher):
    _, expected = write_dumps(tmp_path, form)
    (tmp_path / "banner").write_text(BANNER)
    result = merged(output_of(*launcher, "cat banner %h.json", cwd=tmp_path,
                              stdin=subprocess.DEVNULL))
    assert (result.stdout, result.stderr) == (expected, "")


def test_mpirun_tags_the_middle_of_a_line_too(tmp_path, form):
    _, expected = write_dumps(tmp_path, form, depth=300)
    text = output_of(*mpirun(tmp_path, 3), "--tag-output", "sh", "-c",
                     "echo hello >&2; cat $OMPI_COMM_WORLD_RANK.json", cwd=tmp_path,
                     stderr=subprocess.STDOUT, errors="surrogateescape")
    assert re.search(r".\[\d+,\d\]<stdout>:", text)
    (tmp_path / "all").write_text(text, errors="surrogateescape")
    assert run("report", "-f", "json", tmp_path / "all").stdout == expected


@pytest.mark.parametrize("label, end", [(b"%3d: ", b"\n"), (b"[%d] ", b"\r\n"),
                                        (b"[job@1,%d]<stdout>: ", b"\n")])
def test_lines_that_are_broken_anywhere_and_mixed(tmp_path, form, label, end):
    """srun --label breaks a line after 1,024 bytes, even inside a string or a character."""
    paths, expected = write_dumps(tmp_path, form)
    lines = [[label % task + line[at:at + 1024] + end for line in path.read_bytes().splitlines()
              for at in range(0, len(line), 1024)] for task, path in enumerate(paths)]
    (tmp_path / "all").write_bytes(b"srun: job 7 queued\n" + b"".join(
        itertools.chain(*itertools.zip_longest(*lines, fillvalue=b""))))
    assert run("report", "-f", "json", tmp_path / "all").stdout == expected


def test_a_line_that_pdsh_has_cut_is_named_and_the_others_are_merged(tmp_path):
    paths = save(tmp_path, [rank_dump(0), rank_dump(1, depth=2000), rank_dump(2)])
    paths[1].write_text(run("report", "-f", "json", paths[1]).stdout)
    assert paths[1].stat().st_size > PDSH_LINE_BYTES
    result = merged(output_of("pdsh", "-R", "exec", "-w", "0,1,2", "sh", "-c", "cat %h.json; echo",
                              cwd=tmp_path), status=1)
    assert "start of this dump is missing" in result.stderr and "-f json-wrapped" in result.stderr
    assert result.stdout == run("report", "-f", "json", paths[0], paths[2]).stdout


def test_a_host_that_is_cut_off_is_named_and_the_others_are_merged(tmp_path):
    paths, _ = write_dumps(tmp_path, "json-wrapped")
    lines = [f"gpu{host}: {line}\n" for host, path in enumerate(paths)
             for line in path.read_text().splitlines()[:-1 if host == 0 else None]]
    result = merged("".join(lines), status=1)
    assert "line 1: it is cut or damaged" in result.stderr
    assert result.stdout == run("report", "-f", "json", *paths[1:]).stdout


@pytest.mark.parametrize("launcher", ["pdsh", "clush"])
def test_the_recipes_of_the_guide(spawn, tmp_path, launcher):
    """Each runs as it is written, but on this machine, and for a job whose dump is a long one."""
    mark = uuid.uuid4().hex
    job = spawn(system_python(), SCENES / "sized.py", 50, 30, mark).settle()
    (tmp_path / "lwpstack").symlink_to(PROGRAM)
    (tmp_path / "dumps").mkdir()
    text = (TESTS.parent / "docs" / "clusters.md").read_text()
    recipes = re.findall(rf"^{launcher} (.*)", text, re.MULTILINE)
    assert recipes
    for recipe in recipes:
        # The exec mode has no shell, and puts its own host name in place of %h.
        line = recipe.replace("'gpu[1-64]'", "gpu1").replace("train.py", mark)
        line = line.replace(' "', ' sh -c "', 1) if launcher == "pdsh" else line
        subprocess.run(["sh", "-c", f"{tool(launcher)} -R exec {line}"], cwd=tmp_path, check=True,
                       env={**os.environ, "PATH": f"{tmp_path}:{os.defpath}"}, timeout=PATIENCE,
                       stdin=subprocess.DEVNULL)
        [saved] = [*tmp_path.glob("all.*"), *tmp_path.glob("dumps/*")]
        assert saved.stat().st_size > PDSH_LINE_BYTES
        [process] = json.loads(run("report", "-f", "json", saved).stdout)["processes"]
        assert len(process["threads"]) == len(job.tids())
        saved.unlink()
