"""The build backend (PEP 517) that pip and uv call to install lwpstack from source.

It runs in the Python that is being installed into, which can be 2.7. So it has its types in
comments, and leaves the work to scripts/package.
"""
import os
import subprocess

from wheel_metadata import ROOT, metadata_of, stem_of


class UnsupportedOperation(Exception):
    """PEP 517 gives this name to the error for a source distribution that cannot be made."""


def prepare_metadata_for_build_wheel(metadata_directory, config_settings=None):
    # type: (str, object) -> str
    """Without this, uv would compile the program twice: once only to learn its version."""
    name = stem_of("lwpstack") + ".dist-info"
    os.makedirs(os.path.join(metadata_directory, name))
    with open(os.path.join(metadata_directory, name, "METADATA"), "w") as output:
        output.write(metadata_of("lwpstack"))
    return name


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    # type: (str, object, object) -> str
    # pip sets these for its own Python, which need not be the one that scripts/package runs.
    environment = {name: value for name, value in os.environ.items()
                   if name not in ("PYTHONPATH", "PYTHONHOME")}
    path = subprocess.check_output([os.path.join(ROOT, "scripts", "package"), "wheel",
                                    wheel_directory], env=environment, universal_newlines=True)
    return os.path.basename(path.strip())


def build_sdist(sdist_directory, config_settings=None):
    # type: (str, object) -> str
    raise UnsupportedOperation("Build a wheel, or run `scripts/package tarball`.")
