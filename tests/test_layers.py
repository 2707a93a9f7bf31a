"""The source is laid out as the table of folders in docs/architecture.md says."""
import re
from collections import Counter

import pytest

from support.jobs import TESTS

ROOT = TESTS.parent
HEADERS = ROOT / "include" / "lwpstack"


def read_table():
    """Maps each folder to all that it may use: those in its row, and those that they may use."""
    section = (ROOT / "docs" / "architecture.md").read_text().split("## Folders")[1]
    allowed = {}
    for name, uses in re.findall(r"^\| `(\w+)` \|[^|]*\|([^|]*)\|$", section.split("\n## ")[0],
                                 re.MULTILINE):
        # A row can name only rows above it, so the table has no cycle.
        allowed[name] = {name}.union(*(allowed[other] for other in re.findall(r"\w+", uses)))
    return allowed


def folder_of(header):
    """lwpstack/target.h and lwpstack/target_elf.h both belong to `target`."""
    return re.fullmatch(r"lwpstack/([a-z]+)(_\w+)?\.h", header)[1]


def sources():
    """Yields the folder, the path and the text of each C file."""
    for path in (ROOT / "src").glob("*/*.[ch]"):
        yield path.parent.name, path, path.read_text()
    for path in HEADERS.iterdir():
        yield folder_of(f"lwpstack/{path.name}"), path, path.read_text()


def test_each_folder_has_a_row_and_a_header():
    folders = {path.name for path in (ROOT / "src").iterdir()}
    assert set(read_table()) == folders
    assert {name for name in folders if not (HEADERS / f"{name}.h").exists()} == {"cli"}


def test_includes_follow_the_table_of_folders():
    allowed = read_table()
    includes = [(folder, path, header) for folder, path, text in sources()
                for header in re.findall(r'#include "(.*/.*)"', text)]
    assert {folder for folder, _, _ in includes} == set(allowed)
    assert [(path, header) for folder, path, header in includes
            if folder_of(header) not in allowed[folder]] == []


def test_only_trace_calls_ptrace():
    assert {folder for folder, _, text in sources()
            if re.search(r"<sys/ptrace\.h>|SYS_ptrace|_UPT_\w+\(", text)} == {"trace"}


def test_no_two_structs_share_a_name():
    names = Counter(name for _, _, text in sources()
                    for name in re.findall(r"\b(?:struct|union|enum) (\w+) \{", text))
    assert names["snapshot"] == 1
    assert [name for name, count in names.items() if count > 1] == []


def test_each_header_opens_with_a_comment():
    openings = {path: text[:2] for _, path, text in sources() if path.suffix == ".h"}
    assert len(openings) > len(read_table())
    assert [path for path, opening in openings.items() if opening != "/*"] == []


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_the_files_and_identifiers_that_a_page_names_exist(page):
    quoted = re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text())
    files = [name for name in quoted if re.fullmatch(r"[a-z]+/[a-z0-9_*/-]+\.\w+", name)]
    words = [name for name in quoted if re.fullmatch(r"struct \w+|enum \w+|[a-z]+(_[a-z]+)+", name)]
    assert files and words
    assert [name for name in files if not [*ROOT.glob(name), *ROOT.glob(f"src/{name}")]] == []
    code = "".join(text for _, _, text in sources()) + (ROOT / "scripts/common.sh").read_text()
    assert [word for word in words if not re.search(rf"\b(SYS_)?{word}\b", code)] == []
