"""Tests of each profile format, by opening it in the program that users would open it in."""
import json
import os
import re
import unicodedata

import pytest

from support.browsers import boxes, click, press, shares
from support.synthetic_recordings import AS_TEXT, awkward_job, training_job
from support.product import run
from support.recordings import folded, record_ticks
from support.tools import CACHE, output_of

SPEEDSCOPE = CACHE / "npm" / "node_modules" / "speedscope" / "dist" / "release"


@pytest.fixture
def report(tmp_path):
    def write(name, *options, job=None):
        source = (job or training_job()).save(tmp_path / "job.lwps")
        run("report", "-o", tmp_path / name, *options, source)
        return tmp_path / name
    return write


@pytest.fixture
def awkward():
    return awkward_job()


def test_the_flame_graph_zooms(browser, report):
    browser.get(report("p.svg", "--thread", "main").as_uri())
    whole = {"all": 100, "start": 100, "train": 100, "forward": 70, "backward": 20, "gemm": 20,
             "save": 10, "fsync": 10, "[waits for I/O]": 10}
    assert shares(browser) == whole
    click(browser, boxes(browser)["backward (/srv/train.py)"]["element"])
    assert shares(browser) == dict.fromkeys(["all", "start", "train", "backward", "gemm"], 100)
    click(browser, browser.find_element("id", "reset"))
    assert shares(browser) == whole


def test_the_flame_graph_searches(browser, report):
    browser.get(report("p.svg", "--thread", "main").as_uri())
    before = {label: box["fill"] for label, box in boxes(browser).items()}
    search = browser.find_element("id", "search")
    click(browser, search)
    search.send_keys("gemm|back|fsync")
    changed = {label.split(" (")[0] for label, box in boxes(browser).items()
               if box["fill"] != before[label]}
    assert changed == {"backward", "gemm", "fsync"}
    assert browser.find_element("id", "matched").text == "30.0% match"


def test_the_flame_graph_tells_python_from_native(browser, report):
    browser.get(report("p.svg").as_uri())
    shown = boxes(browser)
    for label, is_blue in ("forward (/srv/train.py)", True), ("gemm (libm.so)", False):
        red, _, blue = map(int, re.findall(r"\d+", shown[label]["fill"]))
        assert (blue > red, red > blue) == (is_blue, not is_blue)


def test_the_flame_graph_works_by_keyboard(browser, report):
    browser.get(report("p.svg", "--thread", "main").as_uri())
    press(browser, "/", "sav", "TAB", *["DOWN"] * 3, "LEFT")
    assert browser.find_element("id",
                                "details").text == "backward (/srv/train.py): 20 samples, 20.0%"
    assert browser.find_element("id", "matched").text == "10.0% match"
    press(browser, "ENTER")
    assert set(shares(browser)) == {"all", "start", "train", "backward", "gemm"}
    press(browser, "ESCAPE")
    assert shares(browser)["forward"] == 70


def test_names_stay_text_in_the_flame_graph(browser, report, awkward):
    picture = report("p.svg", job=awkward)
    browser.get(picture.as_uri())
    assert [box["text"] for box in boxes(browser).values()] \
        == ["all", *(f"{name} (/srv/train.py)" for name in AS_TEXT)]
    assert len(browser.find_elements("tag name", "script")) == 1
    assert not re.search(r"(href|src)=", picture.read_text())


def pprof(path, *options):
    return output_of("go", "tool", "pprof", *options, path,
                     env={**os.environ, "HOME": str(path.parent), "GOTOOLCHAIN": "local"})


def test_pprof_reads_the_counts_lines_and_threads(report):
    profile = report("p.pb.gz")
    rows = re.findall(r"^ +(\d+) .*% +(\d+) +[\d.]+% +(\S+) (\S+)$",
                      pprof(profile, "-top", "-lines", "-sample_index=samples"), re.MULTILINE)
    assert {name: (int(own), int(total)) for own, total, name, _ in rows} == {
        "forward": (70, 70), "read": (50, 50), "gemm": (20, 20), "fsync": (10, 10),
        "start": (0, 150), "train": (0, 100), "load": (0, 50), "backward": (0, 20), "save": (0, 10)}
    assert ("70", "70", "forward", "/srv/train.py:7") in rows
    assert "Total samples = 150s" in pprof(profile, "-top")
    assert re.search(r'50.0+s .*101 "loader-1"', pprof(profile, "-tags"))


def test_names_stay_text_in_pprof(report, awkward):
    raw = pprof(report("p.pb.gz", job=awkward), "-raw")
    assert all(f" {name} /srv/train.py:7" in raw for name in AS_TEXT)


def speedscope_stacks(path):
    jsonschema = pytest.importorskip("jsonschema")
    if not SPEEDSCOPE.exists():
        pytest.skip(f"no speedscope in {CACHE}")
    document = json.loads(path.read_text())
    jsonschema.validate(document, json.loads((SPEEDSCOPE / "file-format-schema.json").read_text()))
    names = [frame["name"].rsplit(" (", 1)[0] for frame in document["shared"]["frames"]]
    return {profile["name"]: [([names[index] for index in stack], weight) for stack, weight
                              in zip(profile["samples"], profile["weights"], strict=True)]
            for profile in document["profiles"]}


def test_the_speedscope_file_has_each_threads_stacks_in_order(report):
    assert speedscope_stacks(report("p.speedscope.json", "--frames", "python")) == {
        '100 "main"': [(["train", "forward"], 70), (["train", "backward"], 20),
                       (["train", "save"], 10)],
        '101 "loader-1"': [(["load"], 50)]}


def slices(path):
    """Reads a Chrome trace. For each TID, lists its slices' names, depths, starts and ends in
    seconds."""
    found, unfinished = {}, {}
    for event in json.loads(path.read_text())["traceEvents"]:
        stack = unfinished.setdefault(event["tid"], [])
        if event["ph"] == "B":
            stack.append([event["name"].rsplit(" (", 1)[0], len(stack), event["ts"] / 1e6])
            found.setdefault(event["tid"], []).append(stack[-1])
        elif event["ph"] == "E":
            stack.pop().append(event["ts"] / 1e6)
    assert not any(unfinished.values())
    return found


def test_the_trace_has_a_slice_for_each_call(report):
    assert slices(report("p.trace.json", "--frames", "python")) == {
        100: [["train", 0, 0, 100], ["forward", 1, 0, 70], ["backward", 1, 70, 90],
              ["save", 1, 90, 100]],
        101: [["load", 0, 0, 50]]}
    assert slices(report("p.trace.json", "--frames", "python", "--mode", "cpu", "--from", "60")) \
        == {100: [["train", 0, 0, 30], ["forward", 1, 0, 10], ["backward", 1, 10, 30]]}


@pytest.mark.parametrize("name, title", [("p.speedscope.json", '100 "main"'),
                                         ("p.trace.json", "main")])
def test_speedscope_itself_opens_both_timelines(browser, report, name, title):
    from selenium.webdriver.support.wait import WebDriverWait
    browser.get((SPEEDSCOPE / "index.html").as_uri())
    patience = WebDriverWait(browser, 60)
    patience.until(lambda _: browser.find_element("id", "file")).send_keys(str(report(name)))
    patience.until(lambda _: "(1/2)" in browser.find_element("tag name", "body").text)
    assert title in browser.find_element("tag name", "body").text


def test_names_stay_text_in_the_other_formats(report, awkward):
    assert list(speedscope_stacks(report("p.speedscope.json", job=awkward)).values()) \
        == [[(AS_TEXT, 5)]]
    assert [name for name, *_ in slices(report("p.trace.json", job=awkward))[100]] == AS_TEXT
    [line] = report("p.folded", job=awkward).read_text().splitlines()
    labels = [name.replace(";", r"\x3b") + " (/srv/train.py)" for name in AS_TEXT]
    assert line == ";".join(labels) + " 5"
    summary = report("p.txt", job=awkward).read_text()
    assert all(name in summary for name in AS_TEXT)


@pytest.mark.parametrize("form", ["text", "folded", "flamegraph", "speedscope", "trace"])
def test_a_real_targets_stray_bytes_stay_text(some_python, tmp_path, form):
    path = record_ticks(tmp_path / "job.lwps", 2, some_python.start("escape_codes.py").settle().pid)
    for text in path.read_text(), run("report", "-f", form, "--no-group", path).stdout:
        assert [c for c in text if unicodedata.category(c) in ("Cc", "Cf") and c != "\n"] == []
        assert "xfe.py" in text
    assert sum(folded(path).values()) >= 2
