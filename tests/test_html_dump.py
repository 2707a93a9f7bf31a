"""Tests of every control of a dump's HTML page, in headless Chromium."""
import os

import pytest

from support.browsers import click, console_messages, find, press, texts
from support.jobs import TESTS
from support.product import run
from support.synthetic_dumps import rank_dump, save, torch_rank
from support.synthetic_recordings import AS_TEXT, AWKWARD
from support.tools import system_python

DEADLOCK = """import os, threading
cache_lock, model_lock, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
def load():
    with cache_lock:
        both.wait()
        with model_lock:  # <b>
            pass
def follow():
    both_held.wait()
    with cache_lock:
        pass
both_held = threading.Event()
for target in load, follow, threading.Event().wait:
    threading.Thread(target=target, name=target.__name__).start()
with model_lock:
    both.wait()
    both_held.set()
    os.write(1, b"ready\\n")
    with cache_lock:
        pass
"""


@pytest.fixture
def show(browser, tmp_path):
    def opened(*arguments):
        run(*arguments, "-o", tmp_path / "dump.html")
        browser.get((tmp_path / "dump.html").as_uri())
        return tmp_path / "dump.html"
    yield opened
    assert console_messages(browser) == []


@pytest.fixture
def deadlock(spawn, tmp_path):
    (tmp_path / "job.py").write_text(DEADLOCK)
    return spawn(system_python(), tmp_path / "job.py").settle()


def arrows(browser):
    """Each arrow of the drawing, as the names of the boxes at its two ends."""
    return {tuple(name.split(" (")[0] for name in ends) for ends in browser.execute_script("""
        const origin = document.getElementById("arrows").getBoundingClientRect();
        const nameAt = ({x, y}) => [...document.querySelectorAll(".node")].find(node => {
            const box = node.getBoundingClientRect();
            return x + origin.left > box.left - 2 && x + origin.left < box.right + 2 &&
                   y + origin.top > box.top - 2 && y + origin.top < box.bottom + 2;
        }).firstChild.textContent;
        return [...document.querySelectorAll("#arrows g path")].map(
            path => [0, path.getTotalLength()].map(at => nameAt(path.getPointAtLength(at))));""")}


def open_groups(browser):
    return [text.split('"')[1] for text in texts(browser, ".group[open] summary")]


def test_a_deadlock_has_its_verdict_and_its_drawing(browser, show, deadlock):
    show("--no-lines", deadlock.pid)
    assert find(browser, ".finding h3").text.startswith("Deadlock (inferred): MainThread")
    assert "Try: " in find(browser, ".finding").text and len(texts(browser, ".entry")) == 4
    assert arrows(browser) == {("MainThread", "load"), ("load", "MainThread"), ("follow", "load")}
    assert not browser.execute_script("""
        const origin = document.getElementById("arrows").getBoundingClientRect();
        const boxes = [...document.querySelectorAll(".node")].map(n => n.getBoundingClientRect());
        const isHidden = ({x, y}) => boxes.some(box =>
            x + origin.left > box.left && x + origin.left < box.right &&
            y + origin.top > box.top + 1 && y + origin.top < box.bottom - 1);
        return [...document.querySelectorAll("#arrows g path")].some(path =>
            [...Array(99).keys()].some(
                part => isHidden(path.getPointAtLength(path.getTotalLength() * part / 99))));""")
    assert sorted(texts(browser, "#arrows text")) == ["Lock cache_lock"] * 2 + ["Lock model_lock"]
    assert {name.split()[0] for name in texts(browser, ".accused b")} >= {"MainThread", "load"}


def test_the_stacks_fold_and_are_searched(browser, show, deadlock):
    show("--no-lines", deadlock.pid)
    assert sorted(open_groups(browser)) == ["MainThread", "follow", "load"]
    click(browser, "#unfold")
    assert len(open_groups(browser)) == 4
    click(browser, "#fold")
    assert open_groups(browser) == []
    browser.find_element("xpath", "//button[starts-with(., 'follow')]").send_keys("\n")
    assert open_groups(browser) == ["follow"]
    press(browser, "ENTER")
    assert open_groups(browser) == []
    press(browser, "/", "# <b>")
    assert open_groups(browser) == ["load"] and len(texts(browser, ".group")) == 1
    assert find(browser, "#matched").text == "1 of 4 groups match"
    assert browser.execute_script("return [...CSS.highlights.get('search')].map(String)") == [
        "# <b>"
    ]
    press(browser, "ESCAPE")
    assert len(texts(browser, ".group")) == 4
    click(browser, "#theme")
    assert find(browser, "html").get_attribute("data-theme") == "dark"


def test_no_source_leaves_the_lines_out_of_a_saved_dump(show, deadlock, tmp_path):
    run("--no-lines", "-o", tmp_path / "d.json", deadlock.pid)
    assert "with model_lock" in show("report", tmp_path / "d.json").read_text()
    assert "with model_lock" not in show("report", "--no-source", tmp_path / "d.json").read_text()


def test_the_dumps_of_many_hosts(browser, show, tmp_path):
    stuck = {"kind": "read", "object": "/data/shard-2", "timed": False, "age_s": 90}
    paths = save(tmp_path, (torch_rank(rank, 64, caller="load_batch", wait=stuck) if rank == 2
                            else torch_rank(rank, 64, "all_reduce") for rank in range(64)))
    show("report", *paths)
    assert "rank 2 is in load_batch" in find(browser, ".finding").text
    assert {(waiter[:12], owner.split()[-1]) for waiter, owner in arrows(browser)} \
        == {("ranks 0-1,3-", "MainThread"), ("MainThread", "/data/shard-2")}
    assert len(texts(browser, ".group")) == 2 and "and other hosts" in find(browser,
                                                                            "header p").text


def test_groups_beyond_the_limit_are_counted(browser, show, tmp_path):
    show("report", *save(tmp_path,
                         (rank_dump(rank, depth=1, variant=rank) for rank in range(3100))))
    shown = browser.execute_script("return document.querySelectorAll('.group').length")
    assert shown + int(find(browser, "#stacks .warning").text.split()[0]) == 3101


def test_the_targets_text_stays_text(browser, show, tmp_path):
    stuck = {"kind": "read", "object": AWKWARD[2], "timed": False, "age_s": 90}
    dump = torch_rank(0, 1, caller=AWKWARD[2], wait=stuck, name=AWKWARD[4])
    dump["processes"][0].update(cmdline=AWKWARD, host=AWKWARD[2])
    dump["processes"][0]["threads"][0]["frames"][0].update(source=AWKWARD[2], locals={"<i>": "<i>"})
    page = show("report", *save(tmp_path, [dump]))
    for part in "header", "#verdict", "#drawing", ".group", "#processes":
        assert AS_TEXT[2] in find(browser, part).text
    assert len(browser.find_elements("css selector", "script, i")) == 2
    assert "\x1b" not in page.read_text() and os.stat(page).st_mode & 0o077 == 0


@pytest.mark.parametrize("path", sorted((TESTS / "data").glob("dump-*.json")),
                         ids=lambda path: path.stem)
def test_earlier_dumps_open(browser, show, path):
    show("report", path)
    assert texts(browser, ".entry") and texts(browser, ".group")
