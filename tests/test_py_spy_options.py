"""py-spy's command line: its options and exit statuses, and what lwpstack's own commands say to
them. The real py-spy supplies the lists."""
import re

import pytest

from support.jobs import TESTS
from support.product import PROGRAM, run
from support.py_spy import ours, real
from support.tools import find_python, output_of

COMMANDS = ["dump", "record", "top"]


def options_in(text):
    return set(re.findall(r"^ +(?:(-.), )?(--[a-z-]+)", text, re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_py_spys_options_and_they_are_in_the_manual(command):
    expected = options_in(real(command, "--help").stdout)
    assert options_in(ours(command, "--help").stdout) == expected and len(expected) > 8
    assert ours("help", command).stdout == ours(command, "-h").stdout
    manual = (TESTS.parent / "man" / "lwpstack-py-spy.1").read_text().replace("\\-", "-")
    assert [name for _, name in expected if name not in manual] == []


def test_the_name_py_spy_selects_that_command_line(tmp_path):
    (tmp_path / "py-spy").symlink_to(PROGRAM)
    said = output_of(tmp_path / "py-spy", "--version")
    assert said.split()[0] == "py-spy" and run("--version").stdout.strip() in said
    assert said.split()[1].startswith("0.4.")


def test_exit_statuses_are_py_spys(spawn, tmp_path):
    pid = spawn(find_python("3.13"), "-c", "print('ready', flush=True); input()").settle().pid
    native = spawn("sh", "-c", "echo ready; read line").pid
    lines = ["", "-V", "help", "bogus", "dump", "dump --bogus", f"dump -p {pid} extra",
             f"dump -p {pid} -p {pid}", f"dump -p {hex(pid)}", f"dump -p={pid}",
             f"dump --pid={pid}", "dump -p 99999999", f"dump -p {native}", "dump -c nothing",
             "record", f"record -p {pid} -f x", f"record -p {pid} -d 1 -o nowhere/a",
             f"record -p {pid} -F --nolineno", f"record -p {native} -o a",
             f"record -p {pid} -d 0 -f raw -o b --hideprogress", "record -o a -- no-such-program",
             "record -o a python -u", f"top -p {pid}", f"top -p {pid} --delay x"]

    def statuses(program):
        return {line: program(*line.split(), status=None, cwd=tmp_path).returncode
                for line in lines}

    got = statuses(ours)
    assert [path.name for path in tmp_path.iterdir()] == ["b"]
    assert got == statuses(real) and set(got.values()) == {0, 1, 2}


@pytest.mark.parametrize("line, cause", [
    ("dump -p x", "bad process ID"), ("dump -p 1 -c core", "either"),
    ("record -p 1 -- true", "either"), ("record -p 1 -r 0", "bad --rate"),
    ("record -p 1 -d soon", "bad --duration"), ("record -p 1 --output=", "bad --output")])
def test_usage_on_which_py_spy_crashes_or_guesses_is_an_error(line, cause):
    assert cause in ours(*line.split(), status=2).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_lwpstacks_own_commands_name_their_option_for_each_of_py_spys(command):
    own = options_in(run(command, "--help").stdout)
    known = {word for option in own for word in option}
    foreign = {word for option in options_in(real(command, "--help").stdout) for word in option
               if word and word not in known}
    assert {"--native", "-n", "--nonblocking"} <= foreign
    for word in foreign:
        [advice] = re.findall(r"^For py-spy's --[a-z-]+: (.*)", run(command, word, status=2).stderr,
                              re.MULTILINE)
        named = re.findall(r"(?<!\w)--?[a-z][a-z-]*", advice)
        assert named and set(named) <= known, (word, advice)


@pytest.mark.parametrize("line, advice", [
    ("record -p 1 -i", "use --idle"), ("record -i -p 1", "use --idle"), ("-sn 1", "--frames mixed"),
    ("record -f raw -p 1", "use -f folded"), ("record -f chrometrace -p 1", "use -f trace")])
def test_an_option_that_means_something_else_here_is_explained(line, advice):
    assert advice in run(*line.split(), status=2).stderr


@pytest.mark.parametrize("line", ["record --locals", "watch -i 1"])
def test_an_option_that_py_spys_command_lacks_too_gets_no_such_advice(line):
    assert "py-spy" not in run(*line.split(), status=2).stderr
