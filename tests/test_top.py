"""Tests of what `top` shows, and of what its keys do."""
import itertools
import json
import re
import signal
import time
from xml.etree import ElementTree

import pytest

from support.jobs import SCENES, status_of, wait_for
from support.product import dump, python_frames
from support.pythons import start_gil_contention
from support.recordings import parse_folded
from support.tools import from_conda, system_python, tool, version_of


def line_of(text, scene="on_off.py"):
    return (SCENES / scene).read_text().splitlines().index(text) + 1


def test_a_job_at_rest_is_described_as_the_kernel_describes_it(some_python, screen):
    job = some_python.start("on_off.py").settle()
    screen.start(job.pid)
    screen.expect(rf"^python3? .*  PID {job.pid}  CPython {version_of(some_python.program)}$")
    screen.expect(r"^Still for \d+s\+: no thread runs +Sampling \d+ Hz, pauses it 0\.0%$")
    memory = screen.expect(r"^CPU 0%  Memory (\d+) MiB  GIL 0%  Threads 10: 10 asleep$")
    assert abs(int(memory[1]) - int(status_of(job.pid)["VmRSS"].split()[0]) / 1024) < 2
    line = line_of("    select.epoll().poll()")
    screen.expect(rf"^ +{job.tid_of('poller')} +poller +S +0 +0 epoll +\d+s\+ "
                  rf"poll on_off.py:{line}\b")
    screen.expect(rf"^ +{job.tid_of('pool-0')} +6× pool-\* +S +0 +0 Lock gate ")
    screen.press("g").expect(rf"^ +{job.tid_of('pool-1')} pool-1 ")
    assert screen.press("q").status() == 0
    assert len(job.tids()) == 10 and job.is_free()


def test_the_hung_tensorflow_job_fits_on_one_screen(spawn, screen):
    job = spawn(from_conda("tensorflow", "python"), SCENES / "tf_hang.py").settle()
    screen.start(job.pid).expect(r"^Still for")
    screen.expect(rf"Threads {len(job.tids())}:")
    screen.expect(rf"^> *{job.pid} .* futex .* train tf_hang.py:\d+")
    screen.expect(r" 4× .* feeder tf_hang.py:\d+")
    screen.expect(r" \d\d× .*::WaitForWork$")
    screen.expect(r"^ +nsync::.*\n(.*\n)* +\[\d+ more lines\]\n(.*\n)* py train ")
    screen.press("Enter").expect(r"^ +tensorflow::DirectSession::Run\b")


def test_work_and_rest_show_in_the_header_and_the_row(some_python, screen):
    job = some_python.start("on_off.py").settle()
    screen.start(job.pid).expect(r"^Still for")
    job.ask()
    screen.expect(r"^Working: 1 thread on the move .* pauses it (?!0\.0%)")
    # 2.7 releases the GIL every hundred instructions even if no thread waits, so its share can be
    # under 100%.
    screen.expect(r"^CPU [1-9]\d+% .* GIL ([7-9]\d|100)%  Threads 10: 1 running, 9 asleep$")
    screen.expect(r"^> *\d+ +grinder +R +[1-9]\d+ +([7-9]\d|100) +crush on_off.py")
    job.ask()
    screen.expect(r"^Still for \d+s: no thread runs")
    screen.expect(r" grinder +S +0 +0 Lock gate +\d+s rest on_off.py")


def test_a_spin_is_not_taken_for_work(some_python, spawn, screen):
    job = spawn(some_python.program, "-uc", "print('ready')\nwhile 1: pass")
    screen.start(job.pid).expect(r"^Busy in one place for \d+s\+?: 1 thread")


def test_a_heartbeat_does_not_hide_a_stuck_main_thread(spawn, screen):
    job = spawn(system_python(), "-uc", """if True:
        import threading, time
        def beat():
            while True:
                time.sleep(0.3)
                time.sleep(0.3)
        threading.Thread(target=beat).start()
        print("ready")
        threading.Event().wait()""")
    screen.start(job.pid).expect(r"^Nearly idle: 1 thread on the move, the main one not for \d")


def test_the_cpu_time_of_brief_children_counts(spawn, screen):
    job = spawn("bash", "-c", "echo ready; while :; do (for _ in {1..9999}; do :; done); done")
    screen.start("-s", "-r", 5, job.pid).expect(r"^CPU ([2-9]\d|10\d)% ")


def test_the_gils_holder_and_its_waiter_have_their_rows(some_python, crossing, screen):
    screen.start(start_gil_contention(some_python, crossing).pid)
    screen.expect(r" MainThread +S +0 +100 signal ")
    screen.expect(r" Thread-2.* S +\d+ +0 the GIL ")


def test_stopped_and_blocked_threads_are_counted(lifecycle, on_off, screen):
    on_off.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: on_off.states() == {"T"}, "it has stopped")
    blocked = lifecycle("vfork").settle()
    screen.resize(80, 30)
    screen.start(on_off.pid, blocked.pid).expect(r"1 in D, 10 stopped")
    screen.expect(rf"PID {on_off.pid} and 1 more")
    screen.expect(rf"^. *{blocked.pid} .* D .* (vfork|clone) ")


def test_the_selection_stays_with_its_thread_and_its_stack_is_live(on_off, screen):
    grinder = on_off.tid_of("grinder")
    screen.start(on_off.pid).press("j", "Down", "j").expect(rf"^> *{grinder} ")
    screen.expect(rf'^ Thread {grinder} "grinder"  waits for Lock gate, no timeout(.*\n)+ py rest ')
    on_off.ask()
    screen.expect(rf"TID.*\n> *{grinder} ")
    screen.expect(r"holds the GIL, running(.*\n)+ py crush .*\n py (coarse|fine) ")
    screen.press("j", "k", "End").expect(r"^>.* pool-\*")
    screen.press("PPage").expect(rf"^> *{grinder} ")
    screen.press("s", "s", "s").expect(rf"TID▾(.*\n)+> *{grinder} ")


def test_frame_modes_and_the_whole_stack(on_off, screen):
    screen.start(on_off.pid).press("/", "poller", "Enter").expect_no("grinder")
    screen.press("Enter").expect(r"^\[Threads\].*\n Thread.*\n +epoll_p?wait .*\n(.*\n)* py named ")
    screen.press("f").expect(r"python frames.*\n Thread.*\n py poll ")
    screen.press("f").expect(r"native frames(.*\n)+ +_PyEval_EvalFrameDefault")
    screen.expect_no(" py ")
    screen.press("f").expect(r"all frames(.*\n)+ py named .*\n +_PyEval_EvalFrameDefault")
    screen.press("Escape").expect("TID")
    screen.press("Escape").expect("grinder")


def test_functions_have_their_time_and_their_calls(on_off, screen):
    on_off.ask()
    screen.start("--frames", "python", on_off.pid).press("Tab")
    screen.expect(r"wall time\n.*\n> +[67]\d\.\d .* py park ")
    screen.press("m").expect(r"cpu time\n.*\n> +(9\d|100)\.\d .* py crush ")
    screen.press("Enter").expect(r"^ +\S+ +[678]\d\.\d .* caller py coarse .*\n"
                                 r" +\S+ +[123]\d\.\d .* caller py fine .*\n>.* this +py crush ")
    screen.press("k", "Enter").expect(r"caller py grind .*\n>.* py fine .*\n"
                                      r".* line +\d+  crush\(10000\)\n.* callee py crush ")
    screen.press("BSpace", "BSpace", "s", "s").expect(r"FUNCTION▾ *\n>.* py coarse ")
    screen.press("/", "oars").expect(r"FUNCTION▾ *\n>.* py coarse .*\n\n")


def test_the_flame_graph_zooms_and_marks(on_off, screen):
    screen.start("--frames", "python", on_off.pid).press("3")
    screen.expect(r"^ 60\.0% .* py park ")
    screen.expect(r"│idle {43}│")  # six threads of ten, on 80 columns
    screen.press("Up").expect(r"^ 60\.0% .* py idle ")
    screen.press("Enter").expect(r"zoomed *\n>idle\n│park\n")
    screen.press("Escape").expect(r"^│all")
    screen.press("/", "park", "Enter").expect(r" 70\.0% match")


def test_pause_freezes_the_screen_and_reset_empties_the_profile(on_off, screen):
    screen.start(on_off.pid).press("2", "m", "Space").expect("PAUSED")
    frozen = screen.expect(r"No thread has been seen running(.*\n)+Tab ").string
    on_off.ask()
    time.sleep(1.2)  # two redraws
    on_off.ask()
    assert screen.text() == frozen
    screen.press("Space").expect("py crush")
    screen.expect("^Still")
    screen.press("r").expect("No thread has been seen running")


def test_the_rate_goes_down_and_up(on_off, screen):
    screen.start("-r", 20, on_off.pid).press("-", "-").expect("Sampling at 5 Hz")
    screen.expect(r"Sampling [456] Hz")
    screen.press("+").expect(r"Sampling (9|10|11) Hz")


def test_a_saved_dump_is_what_dump_gives(on_off, screen, tmp_path):
    screen.start(on_off.pid).press("d", "job.json", "Enter").expect("Saved job.json")
    [saved] = json.loads((tmp_path / "job.json").read_text())["processes"]
    assert {thread["tid"]: python_frames(thread) for thread in saved["threads"]} \
        == {thread["tid"]: python_frames(thread) for thread in dump(on_off)["threads"]}
    name = screen.press("d", "Enter").expect(rf"Saved (lwpstack-{on_off.pid}-\d+-\d+\.txt)")[1]
    text = (tmp_path / name).read_text()
    assert "6 threads" in text and "\033" not in text


def test_the_profile_is_saved_in_the_mode_that_is_shown(on_off, screen, tmp_path):
    on_off.ask()
    screen.start("--mode", "gil", on_off.pid).press("2").expect(r"\d\.\d\ds +py crush")
    name = screen.press("w", "Enter").expect(r"Saved (\S+\.svg)")[1]
    assert "crush" in "".join(ElementTree.parse(tmp_path / name).getroot().itertext())
    screen.press("w", "gil.folded", "Enter").expect("Saved gil.folded")
    screen.press("m", "w", "wall.folded", "Enter").expect("Saved wall.folded")
    for name, has_sleepers in ("gil.folded", False), ("wall.folded", True):
        stacks = str(parse_folded((tmp_path / name).read_text()))
        assert "crush" in stacks and ("park" in stacks) == has_sleepers


@pytest.mark.parametrize("key, name, reason", [
    ("d", "precious", "it exists"), ("w", "a.json", "must end in .svg"),
    ("w", "a.trace.json", "must end in .svg"), ("d", "a.lwps", "must end in .txt"),
    ("d", "no/a.txt", "No such file")])
def test_a_file_that_cannot_be_saved_says_why(on_off, screen, tmp_path, key, name, reason):
    (tmp_path / "precious").write_text("kept")
    screen.start(on_off.pid).expect("^Still")
    screen.press(key, name, "Enter").expect(reason)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


def test_a_long_run_merges_its_rarest_stacks_and_says_so(spawn, screen):
    job = spawn(system_python(), SCENES / "random_stacks.py")
    screen.start("-r", 1000, "--no-lines", job.pid).press("2", "/", "rare", "Enter")
    screen.expect(r"^>.*\[rare calls\]")
    assert screen.press("q").status() == 0


@pytest.mark.parametrize("terminal", ["screen", "xterm"])
def test_the_mouse_selects_sorts_and_scrolls(on_off, screen, terminal):
    screen.start("--frames", "all", on_off.pid, prefix=f"TERM={terminal}").click("poller")
    screen.expect(r"^>.* poller ")
    screen.mouse(65, 5, 6)
    screen.expect(r"^>.* pool-\* ")
    top = screen.expect(r"^ Thread .* like it.*\n(.{40})")[1]
    screen.mouse(65, 5, 18)
    screen.expect_no(re.escape(top))
    screen.click("NAME")
    screen.expect(r"NAME▾.*\n.* MainThread .*\n.* grinder ")
    screen.click("Flame")
    screen.expect(r"\[Flame\](.*\n)+.*│idle")
    screen.click("idle")
    screen.expect(r"^ 60\.0% .* py idle ")
    screen.click("Quit")
    assert screen.status() == 0


def test_every_key_of_the_bar_is_on_the_help_screen_which_fits(on_off, screen):
    screen.start(on_off.pid).resize(200, 24)
    keys = set()
    for page, word in ("1", "Group"), ("2", "Calls"), ("3", "Zoom"):
        bar = screen.press(page).expect(rf"^Tab View .*{word}.* Rate .*")[0]
        keys |= set(re.findall(r"(\S+) [A-Z]\w+ ?", bar.replace("+ -", "+")))
    screen.resize(80, 24)
    text = screen.press("?").expect(r"last 2 s\.\n The arrows scroll").string
    assert keys - set(re.findall(r"^ (\S+)", text, re.MULTILINE)) == {"?"}
    screen.press("x").expect(r"\? Help q Quit")


def test_subprocesses_come_and_go(spawn, screen):
    job = spawn("sh", "-c", "echo ready; read a; sleep 600 & echo $!; read a; kill $!; read a")
    screen.start("-s", job.pid).expect("Threads 1:")
    child = job.ask()
    screen.expect(rf"^. *{child} +{child} +sleep +S .*nanosleep")
    job.process.stdin.write(b"\n")
    screen.expect("Threads 1:")


@pytest.mark.not_in_aarch64_guest("too slow")
def test_keys_work_on_two_thousand_threads(spawn, screen):
    job = spawn(system_python(), SCENES / "sized.py", 2000, 3000).settle()
    screen.start(job.pid).expect(" 2000× ")
    screen.press("g", "End").expect(rf"2002/2002(.*\n)+> *{job.tids()[-1]} ")
    screen.expect("the frame above repeats 2999 more times")


def test_keys_answer_while_a_tick_is_stuck(lifecycle, screen):
    job = lifecycle("vfork").settle()
    screen.launch("--stop", "all", "--timeout", "5m", job.pid, prefix="ASAN_OPTIONS=detect_leaks=0")
    screen.expect("Reading the job")
    screen.press("?").expect("any other key goes back")
    assert screen.press("x", "q").status() == 0
    wait_for(job.is_free, "no thread is held")


def test_waits_are_in_words_and_a_finding_is_a_banner(some_python, hang, screen, tmp_path):
    job = hang(some_python, "rlocks")
    loader, saver = job.tid_of("loader"), job.tid_of("saver")
    screen.resize(130, 30)
    screen.start("--no-group", job.pid)
    screen.expect(rf"^ Deadlock: loader \({loader}\) and saver \({saver}\) wait for each other *\n"
                  rf" loader .* waits for RLock index_lock, held")
    screen.expect(rf"^. *{saver} saver .* RLock cache_lock \(futex\) ")
    screen.expect(rf'"MainThread"  waits for RLock cache_lock, held by loader \({loader}\)')
    screen.press("d", str(tmp_path / "saved.json"), "Enter").expect("Saved")
    [finding] = json.loads((tmp_path / "saved.json").read_text())["findings"]
    assert [thread["tid"] for thread in finding["threads"]] == [loader, saver]


def test_the_banner_goes_when_the_lock_is_released(spawn, screen, tmp_path):
    path = tmp_path / "lock"
    holder = spawn(system_python(), SCENES / "file_lock_holder.py", "flock", env={"LOCKED": path})
    job = spawn(tool("flock"), path, "-c", "exec sleep 600", ready=False)
    screen.resize(200, 30)
    screen.start(job.pid)
    screen.expect(rf"^ Blocked by a process: .* held by process {holder.pid} ")
    holder.process.kill()
    screen.until(lambda text: "Blocked" not in text and " child sleep" in text, "it has gone")


def test_a_file_lock_whose_holder_works_gets_no_finding(spawn, screen, tmp_path):
    path = tmp_path / "lock"
    spawn(tool("flock"), "--no-fork", path, system_python(), "-uc",
          "import time\nprint('ready')\nwhile True: time.sleep(9)")
    job = spawn(tool("flock"), path, "true", ready=False)
    screen.resize(200, 30)
    screen.start(job.pid).expect(r"Still for [3-9]")
    paths = (tmp_path / f"{number}.json" for number in itertools.count())

    def save_confirmed_wait():
        """top reads waits less often after a read was slow."""
        path = next(paths)
        screen.press("d", str(path), "Enter").expect(f"Saved {path}")
        saved = json.loads(path.read_text())
        return saved["processes"][0]["threads"][0].get("wait", {}).get("confirmed") and saved

    assert wait_for(save_confirmed_wait, "top has confirmed the wait")["findings"] == []


def test_the_odd_worker_out_is_a_banner(spawn, screen):
    job = spawn(system_python(), SCENES / "workers.py", "at_barrier")
    screen.resize(160, 30)
    screen.start("-s", job.pid)
    screen.expect(rf"^ Odd one out: processes .* process {job.read_line()} is in load_batch ")


@pytest.mark.not_in_aarch64_guest("the remark on too few processors takes that line")
def test_idle_threads_are_counted_and_set_aside(some_python, screen):
    screen.start(some_python.start("slow_service.py", "long").pid).press("2")
    screen.expect(r"set aside: 20 idle threads; i includes them")
    screen.expect(r"FUNCTION *\n> +\S+ .* py (permissions|legacy_lookup) ")
    screen.press("i").expect(r"FUNCTION *\n> +9\d\.\d .* py \S*wait ")
    screen.expect_no("set aside")


def test_the_flame_view_opens_at_own_code_below_a_deep_library(spawn, screen, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "deep.py").write_text(
        "def descend(depth, handler):\n    descend(depth - 1, handler) if depth else handler()\n")
    (tmp_path / "app.py").write_text(
        "import deep\ndef handle():\n    print('ready', flush=True)\n    while True: pass\n"
        "deep.descend(60, handle)\n")
    job = spawn(system_python(), tmp_path / "app.py",
                env={"PYTHONPATH": tmp_path / "site-packages"})
    screen.start(job.pid).press("3").expect(r"^>(py )?handle ?")


@pytest.mark.parametrize("width", [120, 160, 250])
def test_a_wide_terminal_shows_a_sockets_whole_address(spawn, screen, width):
    job = spawn(system_python(), "-c", """if True:
        import socket
        server = socket.create_server(("127.100.200.250", 0))
        client = socket.create_connection(server.getsockname())
        print("ready", server.getsockname()[1], sep="\\n", flush=True)
        client.recv(1)""")
    screen.resize(width, 24)
    screen.start(job.pid).expect(rf"^>.* 127\.100\.200\.250:{job.read_line()} ")


def test_the_threads_of_ranks_have_their_rank(spawn, screen):
    jobs = [spawn(system_python(), "-c", "print('ready', flush=True); input()",
                  env={"RANK": rank, "WORLD_SIZE": 8}).settle() for rank in (5, 7)]
    screen.start(*(job.pid for job in jobs)).expect(r"PID +RANK +TID")
    for job, rank in zip(jobs, (5, 7)):
        screen.expect(rf"{job.pid} +{rank} +{job.pid} ")
