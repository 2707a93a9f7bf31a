"""What the wheels say of themselves. The build backend uses this too, so it must run on 2.7."""
import os
import re

ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
# For each name that the program can be installed under, the distribution's name and its summary.
DISTRIBUTIONS = {
    "lwpstack": ("lwpstack", "Mixed Python and native stacks of a running job, and why it hangs"),
    "py-spy": ("lwpstack-py-spy", "lwpstack under the name py-spy, for programs that call that"),
}


def version():
    # type: () -> str
    with open(os.path.join(ROOT, "configure.ac")) as source:
        return str(re.findall(r"AC_INIT\(\[lwpstack\], \[(.*)\]\)", source.read())[0])


def stem_of(command):
    # type: (str) -> str
    """The beginning of the wheel's name, and of the names of its folders."""
    return "%s-%s" % (DISTRIBUTIONS[command][0].replace("-", "_"), version())


def metadata_of(command):
    # type: (str) -> str
    name, summary = DISTRIBUTIONS[command]
    return ("Metadata-Version: 2.1\nName: %s\nVersion: %s\nSummary: %s\nRequires-Python: >=2.7\n"
            % (name, version(), summary))
