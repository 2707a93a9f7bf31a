"""Tests of every control of a profile's HTML page, in headless Chromium."""
import re

import pytest

from support.browsers import (actions, boxes, choose, click, console_messages, find, press, shares,
                              texts)
from support.jobs import SCENES, TESTS
from support.product import run
from support.recordings import record_ticks
from support.summaries import costly_lines, summary
from support.synthetic_recordings import (AS_TEXT, AWKWARD, SyntheticRecording, awkward_job,
                                          random_job)
from support.tools import system_python

SOURCE = """def train():
    forward()
    backward()
    save()
def forward():
    return "</script><b>" * 2
def backward():
\tgemm()
def save():
    fsync()
"""


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of a recording, and at the end checks that no script has failed."""
    def opened(job, *options):
        recording = job.save(tmp_path / "job.lwps") if hasattr(job, "save") else job
        run("report", "-o", tmp_path / "job.html", *options, recording)
        browser.get((tmp_path / "job.html").as_uri())
        return tmp_path / "job.html"
    yield opened
    assert console_messages(browser) == []


@pytest.fixture
def job(tmp_path):
    """In 100 s, rank 0 is in forward for 70, in backward for 20 and in save for 10. Rank 1 is in
    forward for the first 50, and then ends. A third thread is idle."""
    (tmp_path / "train.py").write_text(SOURCE)
    job = SyntheticRecording(file=tmp_path / "train.py")
    job.lines[1]["rank"] = 0
    job.thread(100, "main")
    job.thread(101, "pool")
    job.thread(200, "main", of=job.program(200, rank=1))
    forward = ["@@eval", "train:2", "@@eval", "forward:6"]
    job.tick(0, [(100, forward, "Rg"), (101, ["@serve", "@epoll_wait"], "S"), (200, forward, "Rg")])
    job.tick(50, ended=[3])
    job.tick(70, [(100, ["@@eval", "train:3", "backward:8", "@gemm"], "R")])
    job.tick(90, [(100, ["@@eval", "train:4", "save:10", "@fsync"], "D")])
    job.tick(100, end=True)
    return job


def lines(browser):
    return {re.search(r"(\S+) \(", row)[1]: float(row.split("%")[0])
            for row in texts(browser, "#lines tbody tr") if ".py:" in row}


def function_rows(browser):
    return texts(browser, "#functions tbody td:nth-child(5)")


def drag(browser, start, end):
    """Drags over the timeline, between two parts of its width."""
    plot = find(browser, "#plot")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", plot)
    width = plot.size["width"]
    actions(browser).move_to_element_with_offset(plot, int(width * (start - 0.5)), 0) \
        .click_and_hold().move_by_offset(int(width * (end - start)), 0).release().perform()


def test_the_page_is_one_file_that_opens_with_the_summary(browser, show, job):
    page = show(job).read_text()
    assert not re.search(r"""\b(src|href)=["'](?!#)|url\((?!#)|@import|https?://""", page)
    assert lines(browser) == {"forward": 80, "backward": 13.3, "save": 6.7}
    assert texts(browser, "#kinds .bar > span") \
        == ["80.0% running Python", "13.3% running native code", "6.7% waiting for I/O"]
    assert 'unchecked: return "</script><b>" * 2' in texts(browser, "#lines tbody tr")[0]
    assert not find(browser, "#text").get_property("open")
    click(browser, "#text summary")
    assert "Your lines that cost most" in find(browser, "#text pre").text


def test_the_switches_for_mode_frames_idle_threads_and_rank(browser, show, job):
    show(job)
    choose(browser, "#mode", "cpu")
    assert lines(browser) == {"forward": 85.7, "backward": 14.3}
    choose(browser, "#mode", "gil")
    assert lines(browser) == {"forward": 100} and function_rows(browser) == ["forward", "train"]
    choose(browser, "#mode", "wall")
    for view, has in [("python", {"train"}), ("native", {"eval", "gemm"}),
                      ("mixed", {"train", "gemm"}), ("all", {"train", "eval", "gemm"})]:
        choose(browser, "#view", view)
        assert set(shares(browser)) & {"train", "eval", "gemm"} == has
    assert texts(browser, "#lane-names button") == ['100 "main" of rank 0', '200 "main" of rank 1']
    click(browser, "#idle")
    assert shares(browser)["serve"] == 40 and len(texts(browser, "#lane-names button")) == 3
    choose(browser, "#group", "rank 1")
    assert lines(browser) == {"forward": 100}
    assert texts(browser, "#lane-names button") == ['200 "main" of rank 1']


def test_the_command_line_gives_the_first_settings(browser, show, job):
    show(job, "--mode", "cpu", "--frames", "python", "--idle", "--from", "60")
    assert shares(browser) == {"all": 100, "train": 100, "forward": 33, "backward": 67}
    assert find(browser, "#idle").is_selected() and find(browser,
                                                         "#from").get_property("value") == "60"


def test_dragging_on_the_timeline_selects_a_span_for_all_views(browser, show, job):
    show(job)
    drag(browser, 0.805, 0.995)
    assert find(browser, "#span-chip").text == "80 to 100 s ×"
    assert lines(browser) == {"backward": 50, "save": 50}
    assert shares(browser)["save"] == 50 and "forward" not in shares(browser)
    assert "forward" not in function_rows(browser)
    assert texts(browser, "#source tbody tr")[9] == "50.0% 50.0% 10 fsync()"
    click(browser, "#span-chip")
    assert lines(browser)["forward"] == 80
    drag(browser, 0.405, 0.105)
    assert lines(browser) == {"forward": 100}
    click(browser, "#plot")
    assert lines(browser)["forward"] == 80
    assert re.fullmatch(r"(49|50) s, .00 .main. of rank .: .*", find(browser, "#lane-details").text)


def test_the_timeline_has_each_threads_state(browser, show, job):
    show(job)
    colors = browser.execute_script("""
        const canvas = document.querySelector("#plot canvas");
        const {width, height} = canvas;
        const {data} = canvas.getContext("2d").getImageData(0, 0, width, height);
        const at = (x, y) => [...data.slice(4 * (y * width + Math.floor(x * width))).slice(0, 4)];
        return [at(0.3, 9), at(0.8, 9), at(0.95, 9), at(0.3, 27), at(0.8, 27)];""")
    legend = [swatch.value_of_css_property("background-color")
              for swatch in browser.find_elements("css selector", "#kinds .swatch")]
    python, native, io = ([*map(int, re.findall(r"\d+", color)[:3]), 255] for color in legend)
    assert colors == [python, native, io, python, [0, 0, 0, 0]]


def test_the_timeline_works_by_keyboard_and_selects_a_thread(browser, show, job):
    show(job)
    find(browser, "#from").send_keys("")
    press(browser, "CONTROL+a", "90", "ENTER")
    assert lines(browser) == {"save": 100}
    press(browser, "TAB", "CONTROL+a", "95", "ENTER")
    assert find(browser, "#span-chip").text == "90 to 95 s ×"
    press(browser, "ESCAPE", "TAB", "TAB", "ENTER")
    assert find(browser, "#thread-chip").text == '200 "main" of rank 1 ×' and lines(browser) == {
        "forward": 100
    }
    press(browser, "ENTER", "TAB", "RIGHT", "RIGHT", "SHIFT+RIGHT")
    assert find(browser, "#span-chip").text == "5 to 20 s ×" and not texts(browser, "#thread-chip")
    click(browser, "#lane-names button")
    click(browser, "#thread-chip")
    assert not texts(browser, "#thread-chip")


def test_the_flame_graph_zooms_searches_inverts_and_shows_lines(browser, show, job):
    show(job, "--pid", 100)
    whole = {
        "all": 100,
        "train": 100,
        "forward": 70,
        "backward": 20,
        "gemm": 20,
        "save": 10,
        "fsync": 10,
        "[waits for I/O]": 10
    }
    assert shares(browser) == whole
    click(browser, boxes(browser)["backward (train.py)"]["element"])
    assert shares(browser) == dict.fromkeys(["all", "train", "backward", "gemm"], 100)
    assert find(browser, "#details").text == "backward (train.py): 20.0%, 20.00 s"
    click(browser, "#to-source")
    assert texts(browser, "#source .chosen") == ["20.0% 20.0% 8 gemm()"]
    click(browser, "#reset")
    assert shares(browser) == whole
    press(browser, "/", "gemm|back|fsync")
    assert find(browser, "#matched").text == "30.0% match"
    assert len(texts(browser, "#frames .hit")) == 3
    press(browser, "ESCAPE")
    click(browser, "#by-line")
    assert {"train (train.py:2)", "train (train.py:3)", "save (train.py:10)"} <= set(boxes(browser))
    click(browser, "#by-line")
    click(browser, "#invert")
    assert [title.split(":")[0] for title in texts(browser, '#frames > [y="18"]')] \
        == ["forward (train.py)", "gemm (libm.so)", "[waits for I/O]"]
    find(browser, "#search").send_keys("")
    press(browser, "TAB", "DOWN", "RIGHT", "ENTER")
    assert list(shares(browser)) == ["all", "gemm", "backward", "train"]
    press(browser, "ESCAPE")
    assert shares(browser)["forward"] == 70


def test_a_frameworks_calls_are_folded_until_they_are_searched(browser, show):
    job = SyntheticRecording()
    job.thread(100, "main")
    framework = [f"layer{depth}" for depth in range(60)]
    for name in framework:
        job.frame(name)
        job.lines[-1]["file"] = "/env/lib/python2.7/site-packages/web/app.py"
    job.tick(0, [(100, [*framework, "handler"], "Rg")])
    job.tick(10, end=True)
    show(job)
    assert list(
        shares(browser)) == ["all", "layer0", "[folded calls of libraries]", "layer59", "handler"]
    press(browser, "/", "layer50")
    assert find(browser, "#matched").text == "100.0% match"
    assert browser.execute_script("""
        const hit = document.querySelector("#frames .hit rect").getBoundingClientRect();
        const pane = byId("frames").parentElement.getBoundingClientRect();
        return hit.top >= pane.top && hit.bottom <= pane.bottom;""")
    press(browser, "ESCAPE")
    assert len(shares(browser)) == 5
    click(browser, "#fold")
    assert list(shares(browser)) == ["all", *framework, "handler"]


def test_a_narrow_window_still_has_the_lines_in_view(browser, show, job, request):
    request.addfinalizer(lambda: browser.set_window_size(1200, 800))
    browser.set_window_size(500, 800)
    show(job)
    link = find(browser, "#lines tbody button").rect
    assert link["x"] + link["width"] < 500
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_the_table_of_functions_sorts_filters_and_leads_to_the_source(browser, show, job):
    show(job)
    own, total, name, _ = browser.find_elements("css selector", "#functions th button")
    assert function_rows(browser)[:3] == ["forward", "gemm", "save"]
    click(browser, total)
    assert function_rows(browser)[:2] == ["train", "forward"]
    name.send_keys("\n")
    assert function_rows(browser) == ["backward", "forward", "gemm", "save", "train"]
    press(browser, "ENTER")
    assert function_rows(browser) == ["train", "save", "gemm", "forward", "backward"]
    find(browser, "#filter").send_keys("SAV")
    assert texts(browser, "#functions tbody tr")[0].startswith("6.7% 10.00 s 6.7% 10.00 s save ")
    click(browser, "#functions tbody button")
    assert texts(browser, "#source .chosen") == ["6.7% 6.7% 10 fsync()"]


def test_the_source_has_each_lines_heat_and_its_calls(browser, show, job):
    show(job)
    rows = browser.find_elements("css selector", "#source tbody tr")
    heat = [
        float((re.findall(r"[\d.]+", row.value_of_css_property("background-color")))[3])
        for row in rows
    ]
    assert heat[5] == heat[1] > heat[7] > heat[9] > heat[0] == 0
    assert texts(browser, "#source tbody tr")[:2] == ["1 def train():", "80.0% 2 forward()"]
    assert "unchecked" in find(browser, "#source-remark").text
    click(browser, "#next-line")
    assert texts(browser, "#source .chosen") == ["13.3% 13.3% 8 gemm()"]
    assert texts(browser, "#calls p") == ["Line 8 is called from train (train.py:3) 13.3%",
                                          "Line 8 calls gemm (libm.so) 13.3%"]
    click(browser, "#calls button")
    assert texts(browser, "#source .chosen") == ["13.3% 3 backward()"]
    click(browser, "#source tbody tr:nth-child(4)")
    assert texts(browser, "#calls button") == ["save (train.py) 6.7%"]
    click(browser, "#lines tbody button")
    assert texts(browser, "#source .chosen")[0].startswith("80.0% 80.0% 6 return")


def test_no_source_leaves_it_out(browser, show, job):
    assert "gemm()" not in show(job, "--no-source").read_text()
    assert "13.3% 13.3% 8 in backward" in texts(browser, "#source tbody tr")
    assert find(browser, "#source-remark").text == "Its source was left out"


def test_a_real_job_has_the_summarys_figures_and_checked_source(browser, show, spawn, tmp_path):
    job = spawn(system_python(), SCENES / "slow_service.py")
    path = record_ticks(tmp_path / "real.lwps", 600, "-r", 500, job.pid)
    show(path, "--idle")
    click(browser, "#idle")
    for mode in "wall", "cpu":
        choose(browser, "#mode", mode)
        name, line = next(iter(costly_lines(summary("--mode", mode, path)).items()))
        [row] = [row for row in texts(browser, "#lines tbody tr") if name in row]
        assert float(row.split("%")[0]) == pytest.approx(line["total"], abs=0.15)
    assert find(browser, "#source-remark").text == ""
    choose(browser, "#mode", "wall")
    click(browser, "#idle")
    [library] = [
        text for text in texts(browser, "#file")
        for text in re.findall(r"threading.py, up to \S+", text)
    ]
    choose(browser, "#file", library)
    assert "waiter.acquire()" in texts(browser, "#source .chosen")[0]


def test_the_comparison(browser, show, tmp_path):
    old = random_job({"gone:3": 40, "same:9": 60}, 1).save(tmp_path / "old.lwps")
    show(random_job({"came:20": 30, "same:9": 60, "also:30": 10}, 2), "--baseline", old)
    rows = texts(browser, "#changes > table tbody tr")
    assert [(row[0], row.split()[4]) for row in rows] == [("−", "gone"), ("+", "came"),
                                                          ("+", "also")]
    click(browser, "#changes summary")
    assert len(texts(browser, "#changes details tbody tr")) == 3
    click(browser, boxes(browser, "change-frames")["gone (/srv/train.py)"]["element"])
    assert set(shares(browser, "change-frames")) == {"all", "main", "gone"}
    assert re.search(r"gone .*: -0\.\d+; 0\.\d+ before and 0\.000 after",
                     find(browser, "#change-details").text)
    click(browser, "#change-reset")
    find(browser, "#change-search").send_keys("same")
    assert float(find(browser, "#change-matched").text.split("%")[0]) == pytest.approx(60, abs=3)


def test_the_straggler(browser, show):
    show(TESTS / "data" / "recording-1-ranks.lwps")
    assert find(browser, "#peers h3").text.startswith("The straggler is rank 1")
    click(browser, browser.find_element("xpath", "//*[@id='peers']//button[.='rank 1']"))
    assert next(iter(lines(browser))) == "log_metrics"
    click(browser, browser.find_element("link text", "Source"))
    assert browser.execute_script("return scrollY") > 500


def test_light_and_dark(browser, show, job):
    def brightness():
        return int(
            re.search(r"\d+",
                      find(browser, "body").value_of_css_property("background-color"))[0])
    for scheme, is_light in ("dark", False), ("light", True):
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        show(job)
        assert (brightness() > 128) == is_light
        press(browser, "TAB", "ENTER")
        assert (brightness() > 128) != is_light


def test_the_targets_text_stays_text(browser, show, tmp_path):
    job = awkward_job()
    job.lines[0]["host"] = AWKWARD[2]
    show(job, "--baseline", random_job({"f": 1}, 1).save(tmp_path / "old.lwps"))
    assert list(boxes(browser)) == ["all", *(f"{name} (train.py)" for name in AS_TEXT)]
    assert AS_TEXT[2] in find(browser, "header p").text and AS_TEXT[2] in browser.title
    assert len(browser.find_elements("tag name", "script")) == 2


@pytest.mark.parametrize("name", ["recording-1.lwps", "recording-1-tasks.lwps"])
def test_earlier_recordings_open(browser, show, name):
    show(TESTS / "data" / name)
    assert lines(browser) and len(shares(browser)) > 3
    assert bool(texts(browser, "#tasks tbody tr")) == ("tasks" in name)
    assert bool(texts(browser, "#loop tbody tr")) == ("blocked the event loop"
                                                      in summary(TESTS / "data" / name))


def test_a_profile_with_more_stacks_than_a_page_holds_keeps_all_its_time(browser, show):
    job = SyntheticRecording(interval_ns=10**7)
    for tid in range(100, 105):
        job.thread(tid, "worker")
    for slot in range(14000):
        job.tick(
            slot,
            [(tid, [f"step:{1 + slot % 4 // 3}", f"@a{slot % 120}", f"@b{slot // 120}", f"@c{tid}"
                    ], "R") for tid in range(100, 105)])
    job.tick(14000, end=True)
    assert show(job, "--frames", "all").stat().st_size < 4_000_000
    assert texts(browser, "#lines tbody td:first-child") == ["75.0%", "25.0%"]
    assert find(
        browser,
        "#scope").text == "11.7 min of wall time" and "[rare calls]" in function_rows(browser)


def test_an_empty_recording_and_the_profile_of_record_and_top(browser, show, on_off, screen,
                                                              tmp_path):
    job = SyntheticRecording()
    job.tick(0, end=True)
    show(job)
    assert "No wall time" in find(browser, "#scope").text
    run("record", "-d", "300ms", "-o", tmp_path / "direct.html", on_off.pid)
    screen.start(on_off.pid).press("2").expect(r"py park ")
    screen.press("w", str(tmp_path / "top.html"), "Enter").expect("Saved")
    for name in "direct.html", "top.html":
        browser.get((tmp_path / name).as_uri())
        assert "park" in lines(browser) and "acquire" in texts(browser, "#lines tbody tr")[0]
