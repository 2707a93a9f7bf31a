"""Packs the static program into a wheel, and prints the wheel's path.

    make_wheel.py PROCESSOR NOTICES COMMAND PROGRAM FOLDER

NOTICES is the file of the libraries' licence notices. COMMAND is the name that the program is
installed under: lwpstack or py-spy. A wheel cannot hold a symbolic link, so each wheel has the
whole program.
"""
from __future__ import annotations

import base64
import hashlib
import stat
import sys
import zipfile
from pathlib import Path

from wheel_metadata import ROOT, metadata_of, stem_of

# The program needs neither Python nor a C library. The last tag is for a pip that is too old to
# know the others, as that of Python 2.7 is on musl.
PYTHONS = ["py2", "py3"]
PLATFORMS = {"x86_64": ["manylinux_2_5", "manylinux1", "musllinux_1_1", "linux"],
             "aarch64": ["manylinux_2_17", "manylinux2014", "musllinux_1_1", "linux"]}
NOTICES = "THIRD-PARTY-NOTICES"


def record_line(name: str, contents: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def write_archive(path: Path, files: dict[str, bytes]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if "/scripts/" in name else 0o644)) << 16
            archive.writestr(entry, contents, zipfile.ZIP_DEFLATED)


def make_wheel(processor: str, notices: Path, command: str, program: Path, folder: Path) -> Path:
    platforms = [f"{platform}_{processor}" for platform in PLATFORMS[processor]]
    stem = stem_of(command)
    info = f"{stem}.dist-info"
    files = {f"{stem}.data/scripts/{command}": program.read_bytes()}
    # No file may be in both wheels, or removing one would damage the other.
    for page in sorted(Path(ROOT, "man").iterdir()) if command == "lwpstack" else []:
        files[f"{stem}.data/data/share/man/man{page.suffix[1:]}/{page.name}"] = page.read_bytes()
    tags = "".join(f"Tag: {python}-none-{platform}\n"
                   for python in PYTHONS for platform in platforms)
    files[f"{info}/{NOTICES}"] = notices.read_bytes()
    files[f"{info}/METADATA"] = metadata_of(command).encode()
    files[f"{info}/WHEEL"] = (f"Wheel-Version: 1.0\nGenerator: lwpstack\nRoot-Is-Purelib: false\n"
                              f"{tags}").encode()
    record = "".join(record_line(*item) for item in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    path = folder / f"{stem}-{'.'.join(PYTHONS)}-none-{'.'.join(sorted(platforms))}.whl"
    write_archive(path, files)
    return path


if __name__ == "__main__":
    print(make_wheel(sys.argv[1], Path(sys.argv[2]), sys.argv[3], *map(Path, sys.argv[4:6])))
