"""Benchmarks of profiles for people: whether their figures are right, and what their pages cost."""
import json
import random
import signal
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from support.browsers import console_messages, start_browser, texts
from support.jobs import SCENES, Job
from support.product import command
from support.pythons import chosen
from support.recordings import read_lines, recording
from support.summaries import changes, costly_lines, summary, thread_times
from support.synthetic_dumps import rank_dump, save
from support.synthetic_recordings import SyntheticRecording
from support.tools import find_python, system_python

from .measure import execute, interleave, medians
from .merge import RANKS, torch_job

HOUR_SLOTS, THREADS = 360000, 86


def record_service(python, path, *arguments):
    """Returns the job's own percentages for its two slow lines."""
    with Job(python, SCENES / "slow_service.py", *arguments) as job:
        with recording(path, "--force", job.pid):
            for seconds in 30, 0:
                job.process.send_signal(signal.SIGUSR1)
                own = json.loads(job.read_line())
                time.sleep(seconds)
    return own


def shares(verdicts):
    """the shares of the slow lines of slow_service.py against its own timing, and its comparison"""
    with tempfile.TemporaryDirectory() as root:
        old, new = Path(root, "old.lwps"), Path(root, "new.lwps")
        for version in chosen(["2.7", "3.11", "3.13"]):
            own = record_service(find_python(version), old)
            lines = costly_lines(summary(old)).values()
            for name, expected in zip(["the scan", "the sleep"], own):
                [shown] = [line["total"] for line in lines if line["source"].endswith(name)]
                print(f"  {version}, {name}: {shown:.1f}%, and {expected:.1f}% by the job")
                verdicts.check("points of error", abs(shown - expected), at_most=3)
            record_service(find_python(version), new, "fixed")
            sources = [row[3] for row in changes(summary("--baseline", old, new))]
            place = [source.endswith("the scan") for source in sources].index(True) + 1
            verdicts.check("place of the scan among the changes", place, at_most=1)


def bursts(verdicts):
    """the CPU time of threads with bursts from 50 us to 20 ms, against their own clocks"""
    with tempfile.TemporaryDirectory() as root:
        path = Path(root, "job.lwps")
        with Job(system_python(), SCENES / "equal_bursts.py", 10) as job, recording(path, job.pid):
            used = json.loads(job.ask())
        times = thread_times(summary("--mode", "cpu", path))
    for name, seconds in used.items():
        print(f"  bursts of {name}: {times[name]['cpu']:.2f} s, and {seconds:.2f} s by the thread")
        verdicts.check("relative error", abs(times[name]["cpu"] / seconds - 1), at_most=0.1)


def repeated_minute(path):
    """A real minute of busy_pool.py, followed by the same ticks 59 times."""
    with Job(system_python(), SCENES / "busy_pool.py") as job:
        subprocess.run(command("record", "-d", "60s", "-o", path, job.pid), check=True)
    *lines, last = read_lines(path)
    ticks = [line for line in lines if "tick" in line]
    per_minute = {key: max(tick.get(key, 0) for tick in [*ticks, last])
                  for key in ("tick", "us", "late", "lost")}
    with path.open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
        for minute in range(1, 60):
            for tick in ticks:
                moved = {key: tick[key] + minute * step
                         for key, step in per_minute.items() if key in tick}
                file.write(json.dumps({**tick, "sources": [], **moved}) + "\n")
        end = {key: 60 * step for key, step in per_minute.items()}
        file.write(json.dumps({**end, "end": True}) + "\n")
    return [path]


def generated_hour(path):
    """At each tick, eight threads change to any of 200,000 stacks, each 25 frames deep."""
    job, chance = SyntheticRecording(interval_ns=10**7), random.Random(1)
    stacks = []
    for _ in range(200000):
        stack = chance.choice(stacks)[:chance.randrange(15, 25)] if stacks else ()
        stacks.append(stack + tuple(f"f{chance.randrange(2000)}:{chance.randrange(1, 9)}"
                                    for _ in range(25 - len(stack))))
    for tid in range(100, 100 + THREADS):
        job.thread(tid, f"worker-{tid}")
    for slot in range(HOUR_SLOTS):
        tids = chance.sample(list(job.threads), 8 if slot else THREADS)
        job.tick(slot, [(tid, chance.choice(stacks), "R") for tid in tids])
    job.tick(HOUR_SLOTS, end=True)
    return [job.save(path)]


def dumps_in(folder, dumps):
    folder.mkdir()
    return save(folder, dumps)


def time_to_use(browser, page):
    """The seconds from asking for the page until it has been drawn with its contents."""
    browser.get("about:blank")
    browser.get(page.as_uri())
    milliseconds = browser.execute_async_script(
        "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now())))")
    assert texts(browser, "#lines tbody tr, .entry") and not console_messages(browser)
    return milliseconds / 1000


def pages(verdicts):
    """the size of HTML pages of large jobs, and the time until they are usable"""
    inputs = {
        "an hour of busy_pool.py": repeated_minute, "a generated hour": generated_hour,
        "10,000 ranks, one stuck": partial(dumps_in, dumps=torch_job(RANKS)),
        "10,000 ranks, all different": partial(
            dumps_in, dumps=(rank_dump(rank, rank == 2, variant=rank) for rank in range(RANKS)))}
    with tempfile.TemporaryDirectory() as root:
        files = {name: Path(root, f"{index}.html") for index, name in enumerate(inputs)}
        for name, page in files.items():
            paths = inputs[name](page.with_suffix(""))
            seconds, result = execute(command("report", "-f", "html", *paths))
            assert result.returncode == 0, result.stderr
            page.write_bytes(result.stdout)
            print(f"  {name}: {sum(path.stat().st_size for path in paths) / 1e6:.0f} MB of input, "
                  f"reported in {seconds:.1f} s")
            verdicts.check("MB of the page", len(result.stdout) / 1e6, at_most=10)
        with start_browser(Path(root, "browser")) as browser:
            results = interleave({name: partial(time_to_use, browser, page)
                                  for name, page in files.items()}, 5)
    for name, seconds in medians(results, "s").items():
        verdicts.check(f"seconds until usable, {name}", seconds, at_most=2)


BENCHMARKS = {"profile-shares": shares, "profile-bursts": bursts, "pages": pages}
