"""Builds programs for other releases of glibc than the system's."""
import pytest

from .processor import MACHINE
from .tools import CACHE

# Those of CentOS 7, of RHEL 8 and of Ubuntu 24.04.
GLIBCS = ["2.17", "2.28", "2.39"]


def flags_for(glibc):
    """The compiler's flags for a program that runs on that release of glibc."""
    root = CACHE / "envs" / f"glibc-{glibc}" / f"{MACHINE}-conda-linux-gnu" / "sysroot"
    if not root.exists():
        pytest.skip(f"no glibc {glibc} in {CACHE}")
    [loader] = (root / "lib64").glob("ld-linux-*.so.?")
    return [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", "-idirafter",
            "/usr/include", "-idirafter", f"/usr/include/{MACHINE}-linux-gnu",
            "-Wl,--disable-new-dtags",
            f"-Wl,-rpath,{root}/lib64,--dynamic-linker,{loader}"]
