"""Benchmarks of what `watch` costs a job, and of reading a core file."""
import signal
import tempfile
from pathlib import Path

from support.crashes import kernel_core
from support.jobs import SCENES, Job
from support.product import command
from support.tools import compile_into, find_python, from_conda

from .dump import each
from .measure import execute, interleave, medians, peak_memory, wall_time


def timed(words):
    return [int(number) / 1e3 for number in execute(words)[1].stdout.split()]


def watch(verdicts):
    """the time of a job's own work, alone and watched"""
    with tempfile.TemporaryDirectory() as folder:
        program = compile_into(Path(folder, "timed_work"), "timed_work.c")
        for scene in "signals", "threads":
            alone, watched = medians(interleave(each(lambda words: timed(words)[0], {
                f"{scene}, alone": [program, scene],
                f"{scene}, watched": command("watch", "--", program, scene)}), 15), "us").values()
            print(f"       each of the {scene} costs {watched - alone:.0f} us more")
        results = interleave(each(timed, {
            "computing, alone": [program, "computing"],
            "computing, watched": command("watch", "--", program, "computing"),
            "the same with --stall 1s": command("watch", "--stall", 1, "--", program,
                                                "computing")}), 15)
    medians({name: [wall for wall, _ in runs] for name, runs in results.items()}, "us")
    # On a shared machine, wall time varies far more than watching costs. The share of the time in
    # which the job is not running is steady, so that is what is checked.
    alone, watched, _ = medians({name: [1 - own / wall for wall, own in runs]
                                 for name, runs in results.items()}, "% not running", 100).values()
    verdicts.check("time not running, above the job alone, in %", (watched - alone) * 100,
                   at_most=0.2)


def core_of(folder, *job):
    with Job(*job, cwd=folder) as started:
        return kernel_core(started.settle(), Path(folder), signal.SIGABRT)


def core(verdicts):
    """wall time and peak memory of reading a core of tf_hang.py"""
    python = from_conda("tensorflow", "python").resolve()
    with tempfile.TemporaryDirectory() as folder:
        path = core_of(folder, python, SCENES / "tf_hang.py")
        print(f"  the core has {path.stat().st_size / 2**20:.0f} MiB")
        commands = {"lwpstack": command("--core", path),
                    "lwpstack --no-lines": command("--no-lines", "--core", path),
                    "PyStack": [from_conda("peers", "pystack"), "core", "--native-all", path,
                                python]}
        times = medians(interleave(each(wall_time, commands), 9), "ms", 1e3)
        medians(interleave(each(peak_memory, commands), 3), "MiB")
    verdicts.check("time against PyStack", times["lwpstack"] / times["PyStack"], at_most=1 / 3)


def core_size(verdicts):
    """wall time and peak memory of reading the core of a job with no data, and with 2 GiB"""
    script = "import sys; data = b'x' * int(sys.argv[1]); print('ready', flush=True); input()"
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        commands = {}
        for folder, size in (small, 1), (large, 2 << 30):
            path = core_of(folder, find_python("3.11"), "-c", script, size)
            commands[f"{path.stat().st_size / 2**20:.0f} MiB"] = command("--core", path)
        for name, measure, unit, scale in ("time", wall_time, "ms", 1e3), \
                                          ("memory", peak_memory, "MiB", 1):
            few, many = medians(interleave(
                each(measure, commands), 9), unit, scale
            ).values()
            verdicts.check(f"{name}, large against small", many / few, at_most=1.2)


BENCHMARKS = {"watch": watch, "core": core, "core-size": core_size}
