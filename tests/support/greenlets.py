"""An interpreter with greenlet for each version of CPython."""
import functools
import tempfile
from pathlib import Path

from .pythons import Python, home_of
from .tools import find_python, output_of

# conda-forge has no build for these. Its package for another version has source that fits.
SOURCES = {"3.4": ("web-3.6", "gcc", "greenlet.c"), "3.5": ("web-3.6", "gcc", "greenlet.c"),
           "3.15": ("web", "g++", "greenlet.cpp")}


@functools.cache
def compile_greenlet(version, public_folder):
    environment, compiler, name = SOURCES[version]
    source = next(home_of(environment).glob("lib/python3.*/site-packages/greenlet/" + name))
    [headers] = home_of(version).glob("include/python3.*")
    package = Path(tempfile.mkdtemp(dir=public_folder), "site-packages", "greenlet")
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(source.with_name("__init__.py").read_text())
    output_of(compiler, "-O1", "-s", "-w", "-shared", "-fPIC", "-I", headers, "-I",
              headers / "internal" / "mimalloc", source, "-o", package / "_greenlet.so")
    return package.parent


def python_with_greenlet(version, spawn, public_folder):
    if version in SOURCES:
        return Python(spawn, find_python(version),
                      {"PYTHONPATH": compile_greenlet(version, public_folder)})
    return Python(spawn, find_python("web" if version == "3.12" else f"web-{version}"))
