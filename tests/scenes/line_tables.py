"""Prints the line table of each code object of the standard library's top folder, with the line
that the interpreter gives for each instruction: FIRST_LINE SIZE BYTE... COUNT (POSITION LINE)..."""
import ctypes
import glob
import os
import sys
import types
import warnings

warnings.simplefilter("ignore")
line_at = ctypes.pythonapi.PyCode_Addr2Line
line_at.argtypes = ctypes.py_object, ctypes.c_int


def describe(code):
    table = bytearray(code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab)
    if hasattr(code, "co_lines"):
        pairs = [(position, line or 0) for start, end, line in code.co_lines() if start < end
                 for position in {start, end - 2}]
    else:
        pairs = [(position, line_at(code, position)) for position in range(0, len(code.co_code), 2)]
    words = [code.co_firstlineno, len(table)] + list(table) + [len(pairs)]
    print(" ".join(map(str, words + [number for pair in pairs for number in pair])))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            describe(constant)


for path in sorted(glob.glob(os.path.join(os.path.dirname(os.__file__), "*.py"))):
    with open(path, "rb") as source:
        describe(compile(source.read(), path, "exec", dont_inherit=True))
