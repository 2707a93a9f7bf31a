"""Writes recordings with known contents, in the format that lwpstack(5) specifies."""
import json
import random
import re

# With this offset, the start time of 02:11:00 UTC is 03:11:00 in local time.
HEADER = {"lwpstack": "recording", "version": 1, "host": "gpu1", "time": "2026-01-31T02:11:00.000Z",
          "utc_offset_s": 3600, "interval_ns": 1_000_000_000}
AWKWARD = ["a;b", "\"double\" 'single' \\", "</text><script>alert(1)</script>", "]]>&amp;",
           "two\nlines\x1b[2J", "读取\ufffe"]
AS_TEXT = ["a;b", "\"double\" 'single' \\", "</text><script>alert(1)</script>", "]]>&amp;",
           r"two\x0alines\x1b[2J", r"读取\ufffe"]


class SyntheticRecording:
    """Builds a recording line by line. By default a tick is one second.

    A stack is a list of function names, outermost first. A name that begins with @ is a native
    frame, and one that begins with @@ is a native frame of the interpreter itself ("plumbing").
    One that begins with @? is guessed. A Python frame is on line 7, unless its name ends as in
    "f:9".
    """

    def __init__(self, pid=100, file="/srv/train.py", **header):
        self.lines = [{**HEADER, **header},
                      {"program": 1, "pid": pid, "ppid": 1, "cmdline": ["python", "train.py"],
                       "python": "2.7.15"}]
        self.file = str(file)
        self.frames, self.stacks, self.threads = {}, {(): 0}, {}

    def frame(self, name):
        if name not in self.frames:
            function, line = re.fullmatch(r"(?s)(.*?)(?::(\d+))?", name).groups()
            fields = {"kind": "python", "function": function, "file": self.file,
                      "line": int(line or 7)}
            if name.startswith("@"):
                fields = {"kind": "native", "function": name.lstrip("@?"),
                          "module": "/bin/python" if name[1] == "@" else "/lib/libm.so",
                          "address": "0x1010", "offset": "0x10", "plumbing": name[1] == "@",
                          "guessed": name[1] == "?"}
            self.frames[name] = len(self.frames) + 1
            self.lines.append({"frame": self.frames[name], **fields})
        return self.frames[name]

    def stack(self, names):
        if names not in self.stacks:
            caller, top = self.stack(names[:-1]), self.frame(names[-1])
            self.stacks[names] = len(self.stacks)
            self.lines.append({"stack": self.stacks[names], "top": top, "caller": caller})
        return self.stacks[names]

    def program(self, pid, **fields):
        """Adds a process, and returns its number."""
        number = 1 + sum("program" in line for line in self.lines)
        self.lines.append({**self.lines[1], "program": number, "pid": pid, **fields})
        return number

    def thread(self, tid, name, of=1):
        self.threads[tid] = len(self.threads) + 1
        self.lines.append({"thread": self.threads[tid], "of": of, "tid": tid, "name": name})

    def tick(self, slot, samples=(), **more):
        changes = [[self.threads[tid], self.stack(tuple(names)), *rest]
                   for tid, names, *rest in samples]
        micros = slot * self.lines[0]["interval_ns"] // 1000
        self.lines.append({"tick": slot, "us": micros, "set": changes, **more})

    def save(self, path):
        path.write_text("".join(json.dumps(line) + "\n" for line in self.lines))
        return path


def training_job(**options):
    """A recording of 100 seconds. The main thread spends 70 in forward, 20 in backward and 10 in
    save. A loader thread sleeps for the first 50, and then ends."""
    job = SyntheticRecording(**options)
    job.thread(100, "main")
    job.thread(101, "loader-1")
    job.tick(0, [(100, ["@start", "train", "@@eval", "forward"], "Rg"),
                 (101, ["@start", "load", "@read"], "S")])
    job.tick(50, ended=[2])
    job.tick(70, [(100, ["@start", "train", "@@eval", "backward", "@gemm"], "R")])
    job.tick(90, [(100, ["@start", "train", "@@eval", "save", "@fsync"], "D")])
    job.tick(100, end=True)
    return job


def random_job(weights, seed, ticks=1000, stay=1, **options):
    """A recording at 100 Hz of one thread, which is drawn among the functions by their weights
    every `stay` ticks."""
    job, chance = SyntheticRecording(interval_ns=10**7, **options), random.Random(seed)
    job.thread(100, "main")
    for slot in range(0, ticks, stay):
        [name] = chance.choices(list(weights), list(weights.values()))
        job.tick(slot, [(100, ["main:1", name], "Rg")])
    job.tick(ticks, end=True)
    return job


def awkward_job():
    """Its names are AWKWARD, and must be shown AS_TEXT."""
    job = SyntheticRecording()
    job.lines[1]["cmdline"] = AWKWARD
    job.thread(100, AWKWARD[2] + AWKWARD[4])
    job.tick(0, [(100, AWKWARD, "R")])
    job.tick(5, end=True)
    return job
