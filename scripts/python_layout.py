#!/usr/bin/env python3
"""Print the rows of src/python/layouts_x86_64.inc for the given interpreters.

    scripts/python_layout.py PYTHON... > src/python/layouts_x86_64.inc

Each offset comes from compiling an expression against that interpreter's own headers.
"""
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

Version = tuple[int, int]

BANNER = "/* Made by scripts/python_layout.py from CPython's headers. */"
ASK = """
import json, sys, sysconfig
print(json.dumps([sys.version_info[:2], sysconfig.get_paths()["include"]]))
"""


def offsets(struct: str, **members: str) -> dict[str, str]:
    return {field: f"offsetof({struct}, {member})" for field, member in members.items()}


def headers(version: Version) -> list[str]:
    if version >= (3, 11):
        internal = ["runtime", "interp", "frame"]
        return ["Python.h"] + [f"internal/pycore_{name}.h" for name in internal]
    return ["Python.h", "frameobject.h"]


def traits(version: Version) -> dict[str, str]:
    """What headers do not say."""
    modern = version >= (3, 11)
    return {
        "major": str(version[0]),
        "minor": str(version[1]),
        "evaluator": '"_PyEval_EvalFrameDefault"' if modern else '"PyEval_EvalFrameEx"',
        "line_format": "LINES_LOCATIONS" if modern else "LINES_UNSIGNED_PAIRS",
        "has_runtime": json.dumps(modern),
        "has_cframe": json.dumps(modern),
        "has_unicode": json.dumps(version >= (3, 0)),
    }


def expressions(version: Version) -> dict[str, str]:
    fields = offsets("PyInterpreterState", interp_next="next")
    fields |= offsets("PyThreadState", thread_next="next", thread_interp="interp",
                      thread_id="thread_id")
    fields |= offsets("PyObject", object_type="ob_type")
    fields |= offsets("PyVarObject", object_size="ob_size")
    fields |= offsets("PyCodeObject", code_name="co_name", code_file="co_filename",
                      code_first_line="co_firstlineno")
    fields |= offsets("PyBytesObject", bytes_data="ob_sval")
    if version >= (3, 0):
        fields |= offsets("PyASCIIObject", text_length="length", text_state="state")
        fields |= offsets("PyUnicodeObject", text_data_pointer="data")
        fields["text_ascii_data"] = "sizeof(PyASCIIObject)"
        fields["text_compact_data"] = "sizeof(PyCompactUnicodeObject)"
    if version >= (3, 11):
        fields |= offsets("_PyRuntimeState", runtime_interpreters="interpreters.head",
                          runtime_gil_holder="gilstate.tstate_current")
        fields |= offsets("PyInterpreterState", interp_threads="threads.head")
        fields |= offsets("PyThreadState", thread_top="cframe", thread_root_cframe="root_cframe")
        fields |= offsets("_PyCFrame", cframe_frame="current_frame", cframe_previous="previous")
        fields |= offsets("_PyInterpreterFrame", frame_back="previous", frame_code="f_code",
                          frame_position="prev_instr", frame_is_entry="is_entry",
                          frame_owner="owner")
        fields["owned_by_generator"] = "FRAME_OWNED_BY_GENERATOR"
        fields |= offsets("PyCodeObject", code_qualname="co_qualname", code_lines="co_linetable",
                          code_bytecode="co_code_adaptive",
                          code_first_traceable="_co_firsttraceable")
    else:
        fields |= offsets("PyInterpreterState", interp_threads="tstate_head")
        fields |= offsets("PyThreadState", thread_top="frame")
        fields |= offsets("PyFrameObject", frame_back="f_back", frame_code="f_code",
                          frame_position="f_lasti")
        fields |= offsets("PyCodeObject", code_lines="co_lnotab")
    return fields


def evaluate(version: Version, include: str, fields: dict[str, str]) -> dict[str, str]:
    source = ["#define Py_BUILD_CORE"]
    source += [f"#include <{name}>" for name in headers(version) + ["stddef.h"]]
    source += ["int main(void) {"]
    source += [f'printf("%d\\n", (int)({value}));' for value in fields.values()]
    source += ["return 0; }"]
    with tempfile.TemporaryDirectory() as folder:
        program = str(Path(folder, "probe"))
        compiler = os.environ.get("CC", "cc").split()
        subprocess.run([*compiler, "-w", "-I", include, "-x", "c", "-", "-o", program],
                       input="\n".join(source), text=True, check=True)
        return dict(zip(fields, subprocess.check_output([program], text=True).split()))


def row(python: str) -> str:
    (major, minor), include = json.loads(subprocess.check_output([python, "-c", ASK]))
    version = (major, minor)
    values = traits(version) | evaluate(version, include, expressions(version))
    text = " ".join(f".{field}={value}," for field, value in values.items())
    lines = textwrap.wrap(text, 84, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(["{", *lines, "},"]).replace("=", " = ")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print("\n".join([BANNER, *map(row, sys.argv[1:])]))


if __name__ == "__main__":
    main()
