"""Tests that an output's name gives the format that it promises, and that packed input is named."""
import gzip
import os
import subprocess

import pytest

from support.jobs import SCENES, TESTS
from support.product import run
from support.recordings import read_lines
from support.tools import output_of, system_python

DUMP, RECORDING = TESTS / "data" / "dump-schema-1.json", TESTS / "data" / "recording-1.lwps"


def contents(path):
    data = path.read_bytes()
    assert data.startswith(b"\x1f\x8b") == path.name.lower().endswith((".gz", ".pprof"))
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


@pytest.mark.parametrize("name, start", [
    ("d.json.gz", b'{"schema"'), ("d.JSON", b'{"schema"'), ("d.Json.GZ", b'{"schema"'),
    ("d.jsonl", b'{"schema"'), ("d.txt.gz", b"Process"), ("d.gz", b"Process"),
    ("d.log", b"Process")])
def test_the_ending_of_a_dump(on_off, tmp_path, name, start):
    (tmp_path / name).write_bytes(os.urandom(100000))
    os.link(tmp_path / name, tmp_path / f"in-place-{name}")
    for path in tmp_path / f"new-{name}", tmp_path / f"in-place-{name}":
        run("--no-lines", "-o", path, on_off.pid)
        assert contents(path).startswith(start)
    assert start == b"Process" or str(on_off.pid) in run("report", path).stdout


@pytest.mark.parametrize("name, format", [
    ("p.SVG", "flamegraph"), ("p.svg.gz", "flamegraph"), ("p.pprof", "pprof"), ("p.PB.GZ", "pprof"),
    ("p.pprof.gz", "pprof"), ("p.speedscope", "speedscope"), ("p.Trace.Json.gz", "trace"),
    ("p.folded.gz", "folded"), ("p.log", "text")])
def test_the_ending_of_a_profile(tmp_path, name, format):
    run("report", "-o", tmp_path / name, RECORDING)
    plain = tmp_path / ("plain.gz" if format == "pprof" else "plain")
    run("report", "-f", format, "-o", plain, RECORDING)
    assert contents(tmp_path / name) == contents(plain)


@pytest.mark.parametrize("name, start", [("r.SVG", b"<?xml"), ("r.pprof", b"2\x00"),
                                         ("r.LWPS.GZ", b'{"lwpstack"'), ("r.log", b'{"lwpstack"'),
                                         ("r.jsonl", b'{"lwpstack"'),
                                         ("r.jsonl.gz", b'{"lwpstack"')])
def test_the_ending_of_a_recording(on_off, tmp_path, name, start):
    run("record", "--no-lines", "-d", "200ms", "-o", tmp_path / name, on_off.pid)
    assert contents(tmp_path / name).startswith(start)


def test_an_empty_profile_is_a_valid_gzip_file(on_off, tmp_path):
    run("record", "-d", "100ms", "--mode", "gil", "-o", tmp_path / "p.folded.gz", on_off.pid)
    assert contents(tmp_path / "p.folded.gz") == b""


def test_text_with_the_letters_of_tars_magic_number_is_no_archive():
    text = " " * 256 + "mustard\n" + DUMP.read_text()
    assert run("report", "-", input=text).stdout == run("report", DUMP).stdout


@pytest.mark.parametrize("command, name", [
    ("record", "r.lwps.zst"), ("record", "r.LWPS.XZ"), ("record", "r.json.gz"), ("record", "r.png"),
    ("dump", "d.json.bz2"), ("dump", "d.tar.gz"), ("dump", "d.SVG"), ("dump", "d.LWPS"),
    ("watch", "d.pprof"), ("watch", "d.yaml")])
def test_an_ending_that_cannot_be_honoured_is_refused(on_off, tmp_path, command, name):
    assert f"cannot write {name}: " in run(command, "-o", name, on_off.pid, cwd=tmp_path,
                                           status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("style", [[], ["-c"], ["-S"], ["-cS"], ["--tab"]], ids=" ".join)
def test_an_array_of_dumps(style):
    other = DUMP.with_name("dump-schema-1-tasks.json")
    assert run("report", "-f", "json", "-", input=output_of("jq", "-s", *style, ".", DUMP, other)) \
        .stdout == run("report", "-f", "json", DUMP, other).stdout


@pytest.mark.parametrize("source", [DUMP, RECORDING], ids=lambda path: path.suffix)
@pytest.mark.parametrize("packer, cause", [
    ("zstd -c", "compressed with zstd"), ("xz -c", "compressed with xz"),
    ("bzip2 -c", "compressed with bzip2"), ("tar -c", "a tar archive"),
    ("tar -cz", "a tar archive")])
def test_a_packed_file_is_named_with_a_remedy_that_works(tmp_path, source, packer, cause):
    packed = tmp_path / "packed"
    packed.write_bytes(subprocess.check_output([*packer.split(), source.name], cwd=source.parent))
    format = "json" if source == DUMP else "folded"
    message = run("report", "-f", format, packed, status=1).stderr
    assert f"cannot read {packed}: it is {cause}\n" in message
    unpacked = output_of(*message.split("`")[1].split(" | ")[0].split())
    assert run("report", "-f", format, "-", input=unpacked).stdout \
        == run("report", "-f", format, source).stdout
    with open(packed) as piped:
        assert cause in run("report", "-", stdin=piped, status=1).stderr
    assert cause in run("report", source, packed, status=1).stderr


@pytest.mark.parametrize("rate, interval", [("100Hz", 10000), ("1khz", 1000), ("0.5 kHz", 2000)])
def test_a_rate_with_its_unit(on_off, tmp_path, rate, interval):
    run("record", "--no-lines", "-d", "100ms", "-r", rate, "-o", tmp_path / "a.lwps", on_off.pid)
    assert read_lines(tmp_path / "a.lwps")[0]["interval_ns"] == interval * 1000


def test_watch_makes_the_folders_that_have_placeholders(tmp_path):
    for count in 1, 2:
        result = run("watch", "--no-lines", "-o", "%p/x.txt", "--", "sh", "-c",
                     "echo $$; kill -SEGV $$", cwd=tmp_path, status=-11)
        assert "Crash" in (tmp_path / result.stdout.strip() / "x.txt").read_text()
        run("watch", "--no-lines", "-o", "%h/x.json.gz", "--", "sh", "-c", "kill -SEGV $$",
            cwd=tmp_path, status=-11)
    assert sorted(os.listdir(tmp_path / os.uname().nodename)) == ["x.2.json.gz", "x.json.gz"]
    assert "cannot write" in run("watch", "-o", "missing/%p/x.txt", "--", "true", cwd=tmp_path,
                                 status=1).stderr


@pytest.mark.parametrize("format", ["text", "json"])
def test_watch_never_falls_back_to_locals_on_standard_error(spawn, watch, faults, tmp_path, format):
    job = spawn(system_python(), SCENES / "crashes.py", faults, "null", cwd=tmp_path)
    (tmp_path / "gone").mkdir()
    watcher = watch(job, "--locals", "-f", format, output="gone/dump")
    (tmp_path / "gone").rmdir()
    job.process.stdin.write(b"\n")
    messages = watcher.process.communicate()[1].decode()
    assert "without its locals" in messages and "step" in messages
    assert '"locals"' not in messages and "batch = 17" not in messages
