"""What is said of the product is true: its help, manual, completions and table of folders."""
import functools
import re

import pytest

from support.jobs import TESTS
from support.product import PROGRAM, run
from support.tools import output_of, tool

ROOT = TESTS.parent
COMMANDS = ["dump", "watch", "top", "record", "report"]
PAGES = {path.name: path.read_text().replace("\\-", "-") for path in (ROOT / "man").iterdir()}
CHOICES = {"--frames": {"mixed", "python", "native", "all"}, "--stop": {"safe", "all", "none"},
           "--color": {"auto", "always", "never"},
           "-f": {"text", "tree", "html", "json", "json-wrapped", "gdb", "abrt"}}


def entries_in(roff):
    """The options that a part of a manual page lists, each as (letter, long name, value)."""
    return re.findall(r'^\.TP\n\.BI? "?(?:(-.), )?(--[a-z-]+)(?: " ([A-Z]+))?', roff, re.MULTILINE)


def shared_entries():
    """The options of lwpstack(1), by the commands that the heading above them names."""
    sections = re.findall(r"^\.SS Options of (.*)\n((?:(?!\.S[HS] ).*\n)*)", PAGES["lwpstack.1"],
                          re.MULTILINE)
    return {tuple(COMMANDS if heading == "all commands" else re.split(", | and ", heading)):
            entries_in(body) for heading, body in sections}


def in_manual(command):
    shared = [entry for commands, entries in shared_entries().items() if command in commands
              for entry in entries]
    return shared + entries_in(PAGES[f"lwpstack-{command}.1"])


@functools.cache
def in_help(command):
    return re.findall(r"^ +(?:(-.), )?(--[a-z-]+)(?: ([A-Z]+)\b)?", run(command, "--help").stdout,
                      re.MULTILINE)


def long_names(entries):
    return {name for _, name, _ in entries}


@functools.cache
def real_options(command):
    """The options that the command accepts, out of those in any manual page or any --help."""
    known = long_names(entry for other in COMMANDS for entry in in_help(other) + in_manual(other))
    return {option for option in known
            if "unknown option" not in run(command, "--help", option, status=None).stderr}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_manual_have_the_real_options(command):
    """Each is listed once: in the command's own page, or among the shared ones of lwpstack(1)."""
    assert long_names(in_help(command)) == real_options(command)
    assert sorted(in_manual(command)) == sorted(in_help(command))


def test_each_option_in_the_overview_page_is_under_a_heading_that_names_its_commands():
    shared = shared_entries()
    assert {command for commands in shared for command in commands} == set(COMMANDS)
    assert sum(shared.values(), []) == entries_in(PAGES["lwpstack.1"])


def test_manual_pages_are_well_formed_and_installed():
    assert output_of("mandoc", "-Tlint", *(ROOT / "man").iterdir()) == ""
    assert set(re.findall(r"\bman/(\S+)", (ROOT / "Makefile.am").read_text())) == set(PAGES)


def test_an_option_has_one_letter_and_one_kind_of_value():
    entries = {entry for command in COMMANDS for entry in in_help(command)}
    assert len(entries) == len(long_names(entries))


def test_every_command_expands_the_outputs_name(lifecycle, tmp_path):
    pid = lifecycle("crowd").pid
    run("record", "-d", "10ms", "-o", tmp_path / "%p.lwps", pid)
    run("report", "-o", tmp_path / "100%%.txt", tmp_path / f"{pid}.lwps")
    assert (tmp_path / "100%.txt").exists()
    assert "needs a PID" in run("record", "-o", tmp_path / "%p.lwps", "--", "true", status=2).stderr


@pytest.fixture(params=["bash", "zsh"])
def complete(request, screen, tmp_path):
    """What a real shell lists for Tab at the end of a line."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "lwpstack").symlink_to(PROGRAM)
    screen.resize(200, 150)
    folder = ROOT / "packaging" / request.param
    if request.param == "bash":
        screen.run("bash --norc")
        setup = (f". {folder}/lwpstack; bind 'TAB:possible-completions';"
                 "bind 'set completion-query-items 0'; bind 'set page-completions off'")
    else:
        screen.run(f"{tool('zsh')} -f")
        setup = (f"fpath=({folder} $fpath); autoload compinit; compinit -u -D; LISTMAX=999;"
                 "bindkey -e; bindkey '^I' list-choices; zstyle ':completion:*' verbose no")
    screen.run(f"PS1='> '; PATH={tmp_path}/bin:$PATH; {setup}; clear; echo set$?").expect("^set0")

    def offered(line, expected):
        screen.press("C-u").run("clear").until(lambda text: text.split() == [">"], "it is clear")
        screen.press(f"lwpstack {line}", "Tab")

        def words(text):
            return {word for row in text.splitlines() if not row.startswith(">")
                    for word in row.split()}
        screen.until(lambda text: expected(words(text)), f"'{line}' is completed")
    return offered


def test_completions(complete, lifecycle, tmp_path):
    complete("", lambda words: words == {*COMMANDS, "py-spy"})
    for command in COMMANDS:
        complete(f"{command} --", lambda words: words == real_options(command))
    for option, choices in CHOICES.items():
        complete(f"watch {option} ", lambda words: words == choices)
    complete("report --format ", lambda words: {"flamegraph", "tree"} < words)
    pid = str(lifecycle("crowd").pid)
    for line in "", "top ", "dump -s -p ":
        complete(line + pid[:-1], lambda words: pid in words)
    (tmp_path / "core.17").touch()
    for line in "--core co", "report co", "report -- co", "dump -so co":
        complete(line, lambda words: "core.17" in words)
    complete("watch -- setpri", lambda words: "setpriv" in words)
