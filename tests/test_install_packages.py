"""Tests of the wheels and the container image, with the real pip, uv, skopeo, umoci and runc."""
import json
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from support.installing import ROOT, STATIC, check_dump, shell
from support.jobs import PATIENCE, SCENES, children_of
from support.privileges import needs_root
from support.product import PROGRAM, run
from support.tools import find_python, from_conda, output_of, system_python, tool

OFFLINE = "--no-index --no-cache-dir --disable-pip-version-check"


def package(kind, folder):
    """Packs the static program that the tests' build has made, and returns the printed path."""
    if not STATIC.exists():
        pytest.skip("lwpstack-static is not built")
    return Path(output_of(ROOT / "scripts" / "package", kind, folder, stderr=subprocess.DEVNULL,
                          env={"PATH": "/usr/bin:/bin", "LWPSTACK_STATIC": STATIC}).strip())


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    main = package("wheel", tmp_path_factory.mktemp("wheels"))
    [second] = set(main.parent.iterdir()) - {main}
    return main, second


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    tool("umoci")
    return package("image", tmp_path_factory.mktemp("image"))


def version():
    return run("--version").stdout.split()[1]


@pytest.mark.parametrize("python", ["2.7", "3.6", "3.14t"])
def test_pip_installs_the_wheel_offline(wheels, hung, tmp_path, python):
    shell(f"{find_python(python)} -m pip install {OFFLINE} --prefix . {wheels[0]}", tmp_path)
    assert [path.name for path in (tmp_path / "bin").iterdir()] == ["lwpstack"]
    assert (tmp_path / "share/man/man1/lwpstack.1").exists()
    check_dump(hung, tmp_path / "bin" / "lwpstack")


@pytest.mark.parametrize("platform", ["musllinux_1_1_x86_64", "manylinux2014_x86_64"])
def test_pip_takes_the_wheel_for_each_c_library(wheels, tmp_path, platform):
    shell(f"{find_python('3.13')} -m pip download {OFFLINE} --only-binary :all: "
          f"--platform {platform} --find-links {wheels[0].parent} lwpstack=={version()}", tmp_path)
    assert (tmp_path / wheels[0].name).exists()


def test_uv_installs_each_wheel_and_removes_one_without_harm_to_the_other(wheels, hung, tmp_path):
    uv = f"{from_conda('installers', 'uv')} --offline --no-cache --no-config"
    shell(f"{uv} venv -p {find_python('3.13')}; {uv} pip install {wheels[0]} {wheels[1]}", tmp_path,
          VIRTUAL_ENV=str(tmp_path / ".venv"))
    stand_in = tmp_path / ".venv/bin/py-spy"
    assert "\nlwpstack| Deadlock: loader" in output_of(stand_in, "dump", "--pid", hung.pid)
    shell(f"{uv} pip uninstall lwpstack-py-spy", tmp_path, VIRTUAL_ENV=str(tmp_path / ".venv"))
    assert not stand_in.exists()
    check_dump(hung, stand_in.with_name("lwpstack"))


@pytest.mark.left_out_of_ci
def test_pip_installs_from_a_git_url(clone, hung, tmp_path):
    """Python 2.7 has the oldest pip, and the backend must run there too."""
    shell(f"{find_python('2.7')} -m pip install {OFFLINE} --prefix prefix git+file://{clone}",
          tmp_path, CFLAGS="-O0")
    assert [path.name for path in (tmp_path / "prefix" / "bin").iterdir()] == ["lwpstack"]
    check_dump(hung, tmp_path / "prefix" / "bin" / "lwpstack")


def test_the_program_and_the_wheels_carry_the_notices_of_the_linked_libraries(wheels):
    notices = output_of(STATIC, "--licenses")
    for name in ("libc6-dev", "libgcc-12-dev", "libunwind-dev", "libelf-dev", "libdw-dev",
                 "libiberty-dev", "libjansson-dev", "libncurses-dev", "zlib1g-dev", "liblzma-dev",
                 "libdeflate-dev", "libbz2-dev", "uthash-dev"):
        assert Path("/usr/share/doc", name, "copyright").read_text() in notices, name
    for name in "LGPL-2.1", "LGPL-3", "GPL-2", "GPL-3":
        assert Path("/usr/share/common-licenses", name).read_text() in notices
    for wheel in map(zipfile.ZipFile, wheels):
        files = {Path(name).name: wheel.read(name) for name in wheel.namelist()}
        assert files["THIRD-PARTY-NOTICES"].decode() == notices
        assert b"License" not in files["METADATA"]


def test_a_program_that_is_not_static_is_not_packed(tmp_path):
    said = shell(f"! {ROOT}/scripts/package wheel .", tmp_path, LWPSTACK_STATIC=PROGRAM)
    assert "is not a static program" in said and not list(tmp_path.iterdir())


def test_skopeo_reads_the_image(image):
    facts = json.loads(output_of("skopeo", "inspect", "--config", f"oci-archive:{image}"))
    assert (facts["os"], facts["architecture"]) == ("linux", "amd64")
    assert facts["config"]["Labels"]["org.opencontainers.image.version"] == version()


def runc_command(bundle, change):
    """Edits a bundle's configuration, and returns the command that runs it with no cgroup."""
    config = json.loads((bundle / "config.json").read_text())
    config["process"]["terminal"] = False
    config["linux"].pop("resources", None)
    config["linux"]["namespaces"] = [{"type": kind} for kind in ("pid", "mount", "network", "uts")]
    config["mounts"] = [mount for mount in config["mounts"] if mount["type"] != "cgroup"]
    change(config)
    (bundle / "config.json").write_text(json.dumps(config))
    return [tool("runc"), "--root", bundle / "state", "--rootless=true", "run", "--bundle", bundle,
            f"{bundle.parent.name}-{bundle.name}"]


@needs_root
def test_the_image_reads_a_job_in_another_container(image, spawn, tmp_path):
    """As with `kubectl debug --target`, the two containers share only their PID namespace."""
    shell(f"""mkdir layout job job/rootfs; tar -C layout -xf {image}
              umoci unpack --image layout:{version()} tool; cd job; runc spec
              for name in bin lib lib64; do ln -s usr/$name rootfs/$name; done
              cp {system_python()} {SCENES}/{{watchdog,common}}.py rootfs""", tmp_path)
    assert (tmp_path / "tool/rootfs/usr/share/doc/lwpstack/THIRD-PARTY-NOTICES").read_text() \
        == output_of(STATIC, "--licenses")

    def start_job(config):
        config["process"].update(args=["/python3", "/watchdog.py", "hung"],
                                 user={"uid": 1234, "gid": 1234})
        config["mounts"].append({"destination": "/usr", "source": "/usr", "type": "bind",
                                 "options": ["rbind", "ro"]})

    def debug(*command, capabilities=("CAP_SYS_PTRACE", "CAP_DAC_OVERRIDE")):
        def change(config):
            config["process"]["args"] = command
            config["process"]["capabilities"] = dict.fromkeys(
                ["bounding", "effective", "permitted"], capabilities)
            config["linux"]["namespaces"][0]["path"] = f"/proc/{pid}/ns/pid"
        return subprocess.run(runc_command(tmp_path / "tool", change), capture_output=True,
                              stdin=subprocess.DEVNULL, text=True, timeout=PATIENCE)

    entry_point = json.loads((tmp_path / "tool/config.json").read_text())["process"]["args"]
    runc = spawn(*runc_command(tmp_path / "job", start_job)).await_hang()
    [pid] = children_of(runc.pid)
    try:
        text = debug(*entry_point, "1").stdout
        assert "wait for each other" in text and re.search(r"py cross .*\n +with inner:\n", text)
        assert "    cross (watchdog.py:" in debug("py-spy", "dump", "--pid", "1").stdout
        assert "CAP_SYS_PTRACE" in debug("lwpstack", "1", capabilities=()).stderr
    finally:
        runc.process.stdin.close()
        runc.process.wait(PATIENCE)
