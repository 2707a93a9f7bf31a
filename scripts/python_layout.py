#!/usr/bin/env python3
"""Print the rows of src/python/layouts_PROCESSOR.inc for the given installations of CPython.

    scripts/python_layout.py PROCESSOR PREFIX... > src/python/layouts_PROCESSOR.inc

PROCESSOR is x86_64 or aarch64, and a PREFIX is the folder that has include/python*. Nothing is run
but the compiler for that processor, PROCESSOR-linux-gnu-gcc.

A PREFIX with "+free-threaded" after it gives the row of a free-threaded build, from the headers of
an ordinary one. That is for a version of which no such build is at hand.

Each offset comes from compiling an expression against that interpreter's own headers. The fields
are described in src/python/layout.h.
"""
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from struct import unpack_from
from typing import TypeVar

Version = tuple[int, int]
Fields = dict[str, str]
T = TypeVar("T")

BANNER = "/* Made by scripts/python_layout.py from CPython's headers. */"
FREE_THREADED_SUFFIX = "+free-threaded"
# offsetof does not work on a bit field, so this field is found by setting it in a constant.
KIND_BIT = "unicode_kind_bit"


def since(version: Version, choices: dict[Version, T]) -> T:
    """The choice that applies to `version`. Each key is the first version that has its value."""
    return choices[max(first for first in choices if first <= version)]


def offsets(struct: str, **members: str) -> Fields:
    return {field: f"offsetof({struct}, {member})" for field, member in members.items()}


def headers(version: Version) -> list[str]:
    choices: dict[Version, list[str]] = {
        (2, 7): [],
        (3, 7): ["pystate"],
        (3, 8): ["pycore_pystate"],
        (3, 9): ["pycore_runtime", "pycore_interp"],
        (3, 11): ["pycore_runtime", "pycore_interp", "pycore_frame", "pycore_code", "pycore_dict"],
        (3, 13): ["pycore_runtime", "pycore_interp", "pycore_frame", "pycore_code", "pycore_dict",
                  "pycore_object"],
        (3, 14): ["pycore_runtime", "pycore_interp", "pycore_frame", "pycore_code", "pycore_dict",
                  "pycore_object", "pycore_interpframe"]}
    public = ["Python.h", "frameobject.h", "opcode.h"] + ["longintrepr.h"] * (version < (3, 0))
    return public + [f"internal/{name}.h" for name in since(version, choices)]


def traits(version: Version, free_threaded: bool) -> Fields:
    """The fields that cannot be worked out from the headers."""
    flags = {
        "free_threaded": free_threaded,
        "has_unicode": version >= (3, 0),
        "has_contexts": version >= (3, 7),
        "has_cframe": (3, 10) <= version <= (3, 12),
        "has_tagged_pointers": version >= (3, 14),
        "has_tagged_size": version >= (3, 12),
        "may_have_jit": version >= (3, 13) and not free_threaded,
        "retries_eintr": version >= (3, 5),
        "tasks_have_names": version >= (3, 8),
    }
    choices = {
        "evaluator": {(2, 7): '"PyEval_EvalFrameEx"', (3, 6): '"_PyEval_EvalFrameDefault"'},
        "collector": {(2, 7): '"collect"', (3, 10): '"gc_collect_main"'},
        "line_format": {(2, 7): "LINES_UNSIGNED_PAIRS", (3, 6): "LINES_SIGNED_PAIRS",
                        (3, 10): "LINES_RANGES", (3, 11): "LINES_LOCATIONS"},
        "frames": {(2, 7): "FRAMES_ARE_OBJECTS", (3, 11): "FRAMES_HAVE_ENTRY_FLAG",
                   (3, 12): "FRAMES_HAVE_ENTRY_FRAME"},
        "liveness": {(2, 7): "LIVE_IF_REFERENCED", (3, 4): "LIVE_BY_STATE",
                     (3, 11): "LIVE_BY_STACK_DEPTH", (3, 14): "LIVE_IF_IT_HAS_CODE"},
        "gil": {(2, 7): "GIL_IS_A_LOCK", (3, 4): "GIL_IN_VARIABLES", (3, 7): "GIL_IN_RUNTIME",
                (3, 12): "GIL_IN_INTERPRETER"},
        "dicts": {(2, 7): "DICTS_HAVE_TABLE", (3, 4): "DICTS_HAVE_KEYS", (3, 6): "DICTS_HAVE_INDEX",
                  (3, 11): "DICTS_HAVE_KINDS"},
        "attributes": {(2, 7): "ATTRIBUTES_IN_DICT", (3, 11): "ATTRIBUTES_BESIDE_DICT",
                       (3, 12): "ATTRIBUTES_OR_DICT", (3, 13): "ATTRIBUTES_INLINE"},
        "tasks": {(2, 7): "TASKS_ABSENT", (3, 4): "TASKS_IN_CLASS", (3, 7): "TASKS_IN_SETS",
                  (3, 14): "TASKS_IN_LISTS"},
    }
    return {"major": str(version[0]), "minor": str(version[1]),
            **{field: since(version, values) for field, values in choices.items()},
            **{field: "true" for field, value in flags.items() if value}}


def thread_fields(version: Version, free_threaded: bool) -> Fields:
    fields = offsets("PyInterpreterState", interp_next="next",
                     interp_threads=since(version, {(2, 7): "tstate_head",
                                                    (3, 11): "threads.head"}),
                     interp_modules=since(version, {(2, 7): "modules", (3, 12): "imports.modules"}))
    fields |= offsets("PyThreadState", thread_next="next", thread_interp="interp",
                      thread_id="thread_id",
                      thread_top=since(version, {(2, 7): "frame", (3, 11): "cframe",
                                                 (3, 13): "current_frame"}))
    if (3, 10) <= version <= (3, 12):
        fields |= offsets("PyThreadState", thread_cframe="cframe", thread_root_cframe="root_cframe")
        fields |= offsets("__typeof__(((PyThreadState *)0)->root_cframe)",
                          cframe_previous="previous")
    if (3, 11) <= version <= (3, 12):
        fields |= offsets("_PyCFrame", cframe_frame="current_frame")
    if version >= (3, 7):
        fields |= offsets("_PyRuntimeState", runtime_interpreters="interpreters.head",
                          runtime_finalizing=since(version, {(3, 7): "finalizing",
                                                             (3, 9): "_finalizing"}))
        fields |= offsets("struct _gil_runtime_state", gil_condition="cond")
    if version == (3, 7):
        fields |= offsets("_PyRuntimeState", runtime_main="interpreters.main",
                          runtime_gil_probe="gilstate.autoInterpreterState")
    if version >= (3, 12):
        fields |= offsets("PyInterpreterState", interp_gil="ceval.gil")
        fields |= offsets("struct _gil_runtime_state", gil_holder="last_holder",
                          gil_locked="locked")
    elif version >= (3, 7):
        fields |= offsets("_PyRuntimeState", runtime_gil_holder="gilstate.tstate_current",
                          runtime_gil="ceval.gil")
    if free_threaded:
        fields |= offsets("struct _gil_runtime_state", gil_enabled="enabled")
        fields |= offsets("PyThreadState", thread_attachment="state")
    return fields


def frame_fields(version: Version, free_threaded: bool) -> Fields:
    fields = offsets("PyCodeObject", code_name="co_name", code_file="co_filename",
                     code_first_line="co_firstlineno", code_flags="co_flags",
                     code_argcount="co_argcount",
                     code_lines=since(version, {(2, 7): "co_lnotab", (3, 10): "co_linetable"}))
    if version < (3, 11):
        fields |= offsets("PyFrameObject", frame_back="f_back", frame_code="f_code",
                          frame_position="f_lasti", frame_localsplus="f_localsplus")
        fields |= offsets("PyCodeObject", code_varnames="co_varnames", code_cellvars="co_cellvars",
                          code_freevars="co_freevars", code_bytecode="co_code")
        fields |= since(version, {
            (2, 7): offsets("PyFrameObject", frame_stack_top="f_stacktop"),
            (3, 4): offsets("PyFrameObject", frame_state="f_executing") | {"frame_executing": "1"},
            (3, 10): offsets("PyFrameObject", frame_state="f_state")
            | {"frame_executing": "FRAME_EXECUTING"}})
        return fields | {"position_unit": "2" if version == (3, 10) else "1"}
    fields |= offsets("_PyInterpreterFrame", frame_back="previous", frame_owner="owner",
                      frame_localsplus="localsplus",
                      frame_code=since(version, {(3, 11): "f_code", (3, 13): "f_executable"}),
                      frame_position=since(version, {(3, 11): "prev_instr", (3, 13): "instr_ptr"}))
    fields |= offsets("PyCodeObject", code_qualname="co_qualname", code_bytecode="co_code_adaptive",
                      code_first_traceable="_co_firsttraceable",
                      code_varnames="co_localsplusnames", code_kinds="co_localspluskinds")
    fields["owned_by_generator"] = "FRAME_OWNED_BY_GENERATOR"
    if version == (3, 11):
        fields |= offsets("_PyInterpreterFrame", frame_is_entry="is_entry")
    else:
        fields["owned_by_evaluator"] = since(version, {(3, 12): "FRAME_OWNED_BY_CSTACK",
                                                       (3, 14): "FRAME_OWNED_BY_INTERPRETER"})
    if free_threaded and version >= (3, 14):
        fields |= offsets("_PyInterpreterFrame", frame_tlbc_index="tlbc_index")
        fields |= offsets("PyCodeObject", code_tlbc="co_tlbc")
        fields |= offsets("_PyCodeArray", tlbc_entries="entries")
    return fields


def frame_slot_fields(version: Version) -> Fields:
    fields = offsets("PyCodeObject", code_names="co_names", code_stack_size="co_stacksize",
                     code_consts="co_consts")
    fields |= offsets("PyFunctionObject", function_name="func_name", function_code="func_code",
                      function_globals="func_globals", function_defaults="func_defaults",
                      function_closure="func_closure")
    if version >= (3, 11):
        return fields | offsets("_PyInterpreterFrame", frame_globals="f_globals") | offsets(
            "PyCodeObject", code_exception_table="co_exceptiontable",
            code_nlocalsplus="co_nlocalsplus")
    fields |= offsets("PyFrameObject", frame_globals="f_globals", frame_valuestack="f_valuestack",
                      frame_blocks="f_blockstack", frame_block_count="f_iblock")
    fields |= offsets("PyTryBlock", block_level="b_level")
    return fields | {"block_size": "sizeof(PyTryBlock)"}


def coroutine_fields(version: Version) -> Fields:
    if version < (3, 11):
        fields = offsets("PyGenObject", gen_frame="gi_frame")
        if version >= (3, 4):
            fields |= {"yield_from_opcode": "YIELD_FROM",
                       "yield_from_distance": "2" if version >= (3, 6) else "1"}
        if version < (3, 10):
            return fields | offsets("PyFrameObject", frame_stack_top="f_stacktop")
        return fields | {"gen_running": "FRAME_EXECUTING"} | offsets(
            "PyFrameObject", frame_stack_depth="f_stackdepth", gen_state="f_state")
    fields = offsets("PyGenObject", gen_frame="gi_iframe", gen_state="gi_frame_state")
    fields["gen_running"] = "FRAME_EXECUTING"
    if version >= (3, 13):
        fields |= {"gen_awaiting": "FRAME_SUSPENDED_YIELD_FROM", "has_awaiting_state": "1"}
    if version >= (3, 15):
        fields["slots_above_awaited"] = "1"
    if version >= (3, 14):
        return fields | offsets("_PyInterpreterFrame", frame_stack_top="stackpointer")
    return fields | offsets("_PyInterpreterFrame", frame_stack_depth="stacktop")


def greenlet_fields(version: Version) -> Fields:
    """What a suspended greenlet keeps of its thread's state."""
    fields = {"exception_state_size": since(version, {
        (2, 7): "3 * sizeof(void *)", (3, 7): "sizeof(void *) + sizeof(_PyErr_StackItem)"})}
    if version >= (3, 11):
        fields |= offsets("PyFrameObject", frame_object_data="f_frame")
    return fields


def object_fields(version: Version) -> Fields:
    fields = offsets("PyObject", object_type="ob_type") | {"object_body": "sizeof(PyObject)"}
    fields |= offsets("PyVarObject", object_size="ob_size")
    fields |= offsets("PyTypeObject", type_name="tp_name", type_flags="tp_flags",
                      type_basicsize="tp_basicsize", type_dict_offset="tp_dictoffset",
                      type_dict="tp_dict", type_bases="tp_bases", type_base="tp_base",
                      type_subclasses="tp_subclasses", type_members="tp_members")
    fields |= offsets("PyBytesObject", bytes_data="ob_sval")
    fields |= offsets("PyTupleObject", tuple_items="ob_item")
    fields |= offsets("PyListObject", list_items="ob_item")
    fields |= offsets("PySetObject", set_used="used", set_mask="mask", set_table="table")
    fields |= offsets("setentry", set_key="key")
    fields |= offsets("PyDictObject", dict_used="ma_used")
    fields |= offsets("PyLongObject", long_digits=since(
        version, {(2, 7): "ob_digit", (3, 12): "long_value.ob_digit"}))
    if version < (3, 0):
        return fields | offsets("PyDictObject", dict_mask="ma_mask", dict_keys="ma_table") \
            | offsets("PyUnicodeObject", unicode_length="length", unicode_data_pointer="str")
    fields |= offsets("PyDictObject", dict_keys="ma_keys", dict_values="ma_values")
    fields |= offsets("PyASCIIObject", unicode_length="length")
    fields |= offsets("PyUnicodeObject", unicode_data_pointer="data")
    fields |= {"unicode_ascii_data": "sizeof(PyASCIIObject)",
               "unicode_compact_data": "sizeof(PyCompactUnicodeObject)", KIND_BIT: "0"}
    if version < (3, 11):
        # These are in Objects/dict-common.h, which is not installed.
        return fields | {"keys_size": "8", "keys_count": "32",
                         "keys_data": "32" if version < (3, 6) else "40"}
    fields |= offsets("PyDictKeysObject", keys_size="dk_log2_index_bytes", keys_kind="dk_kind",
                      keys_count="dk_nentries", keys_data="dk_indices")
    fields |= offsets("PyDictValues", values_items="values")
    fields |= offsets("PyHeapTypeObject", type_cached_keys="ht_cached_keys")
    fields["object_dict"] = "MANAGED_DICT_OFFSET" if version >= (3, 13) else "-24"
    if version >= (3, 13):
        fields |= offsets("PyDictValues", values_valid="valid")
    return fields


def debug_offset_fields(version: Version, free_threaded: bool) -> Fields:
    """For each field that a running process publishes, its position in _Py_DebugOffsets.

    The keys begin with "@", which keeps them apart from the fields' own offsets.
    """
    if version < (3, 13):
        return {}
    groups = {
        "pyobject": {"object_type": "ob_type"},
        "runtime_state": {"runtime_interpreters": "interpreters_head",
                          "runtime_finalizing": "finalizing"},
        "interpreter_state": {"interp_next": "next", "interp_threads": "threads_head",
                              "interp_modules": "imports_modules", "interp_gil": "ceval_gil"},
        "thread_state": {"thread_next": "next", "thread_interp": "interp",
                         "thread_top": "current_frame", "thread_id": "thread_id"},
        "interpreter_frame": {"frame_back": "previous", "frame_code": "executable",
                              "frame_position": "instr_ptr", "frame_localsplus": "localsplus",
                              "frame_owner": "owner"},
        "code_object": {"code_name": "name", "code_qualname": "qualname", "code_file": "filename",
                        "code_lines": "linetable", "code_first_line": "firstlineno",
                        "code_varnames": "localsplusnames", "code_kinds": "localspluskinds",
                        "code_bytecode": "co_code_adaptive"},
    }
    if version >= (3, 14):
        groups["interpreter_frame"]["frame_stack_top"] = "stackpointer"
        groups["gen_object"] = {"gen_frame": "gi_iframe", "gen_state": "gi_frame_state"}
    if version >= (3, 14) and free_threaded:
        groups["interpreter_frame"]["frame_tlbc_index"] = "tlbc_index"
        groups["code_object"]["code_tlbc"] = "co_tlbc"
    return {f"@{field}": f"offsetof(_Py_DebugOffsets, {group}.{member})"
            for group, members in groups.items() for field, member in members.items()}


def compile_data(processor: str, include: Path, source: list[str]) -> bytes:
    """The bytes of the one variable that the source defines."""
    with tempfile.TemporaryDirectory() as folder:
        compiled, data = Path(folder, "probe.o"), Path(folder, "data")
        subprocess.run([f"{processor}-linux-gnu-gcc", "-w", "-c", "-fdata-sections", "-I", include,
                        "-I", include / "internal" / "mimalloc", "-x", "c", "-", "-o", compiled],
                       input="\n".join(source), text=True, check=True)
        subprocess.run([f"{processor}-linux-gnu-objcopy", "-O", "binary", "-j", ".data.probe",
                        compiled, data], check=True)
        return data.read_bytes()


def evaluate(processor: str, version: Version, free_threaded: bool, include: Path,
             fields: Fields) -> Fields:
    """Replace each C expression by its value."""
    source = ["#define Py_BUILD_CORE"] + ["#define Py_GIL_DISABLED 1"] * free_threaded
    source += [f"#include <{name}>" for name in headers(version) + ["stddef.h"]]
    members = f"int values[{len(fields)}];" + " PyASCIIObject text;" * (KIND_BIT in fields)
    values = "{%s}" % ", ".join(fields.values()) + ", {.state.kind = 1}" * (KIND_BIT in fields)
    data = compile_data(processor, include, [
        *source, f"struct __attribute__((packed)) {{ {members} }} probe = {{ {values} }};"])
    found = dict(zip(fields, map(str, unpack_from(f"<{len(fields)}i", data))))
    if KIND_BIT in fields:
        found[KIND_BIT] = str(int.from_bytes(data[4 * len(fields):], "little").bit_length() - 1)
    return found


def row(processor: str, prefix: str) -> str:
    """The initialiser of struct layout for the CPython that is installed in `prefix`."""
    [header] = Path(prefix.removesuffix(FREE_THREADED_SUFFIX)).glob("include/python*/patchlevel.h")
    include = header.parent
    major, minor = re.findall(r"#define PY_M..OR_VERSION\s+(\d+)", header.read_text())
    version = (int(major), int(minor))
    free_threaded = include.name.endswith("t") or prefix.endswith(FREE_THREADED_SUFFIX)
    expressions = (thread_fields(version, free_threaded) | frame_fields(version, free_threaded)
                   | frame_slot_fields(version) | coroutine_fields(version)
                   | greenlet_fields(version) | object_fields(version)
                   | debug_offset_fields(version, free_threaded))
    values = traits(version, free_threaded) \
        | evaluate(processor, version, free_threaded, include, expressions)
    words = [f".{field}={value}," for field, value in values.items() if field[0] != "@"]
    debug_offsets = [f"AT({field[1:]},{value})," for field, value in values.items()
                     if field[0] == "@"]
    if debug_offsets:
        words += [".debug_offsets={", *debug_offsets, "},"]
    lines = textwrap.wrap(" ".join(words), 88, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(["{", *lines, "},"]).replace("=", " = ")


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    print("\n".join([BANNER, *(row(sys.argv[1], prefix) for prefix in sys.argv[2:])]))


if __name__ == "__main__":
    main()
