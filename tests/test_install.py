"""Tests of installing lwpstack from a clone, a tarball, a Debian package and the static binary. The
builds are unoptimised, to be quick."""
import shutil

import pytest

from support.installing import STATIC, check_dump, shell
from support.privileges import needs_root
from support.tools import output_of, tool


def test_it_installs_into_a_prefix(clone, hung, tmp_path):
    shell(f"""autoreconf -i; mkdir build; cd build
              ../configure --prefix={tmp_path}/prefix CFLAGS=-O0; make -j2 install""", clone)
    shutil.rmtree(clone)
    check_dump(hung, tmp_path / "prefix" / "bin" / "lwpstack")
    for path in "man/man1/lwpstack.1", "bash-completion/completions/lwpstack", \
            "zsh/site-functions/_lwpstack":
        assert (tmp_path / "prefix" / "share" / path).exists()


@needs_root
def test_the_debian_package_installs_runs_and_removes(clone, hung, tmp_path):
    """The package is built from the source tarball, so this tests that too. dpkg installs into a
    private root, and checks dependencies against a copy of this machine's package database."""
    tool("dh")
    dpkg = f"dpkg --admindir={tmp_path}/admin --instdir={tmp_path}/root --log=/dev/null"
    shell(f"""mkdir -p ../root ../admin/{{info,updates}}; cp /var/lib/dpkg/status ../admin
              cp /var/lib/dpkg/info/format ../admin/info
              {dpkg} -i $(scripts/package deb)""", clone, DEB_BUILD_OPTIONS="noopt noautodbgsym")
    check_dump(hung, tmp_path / "root" / "usr" / "bin" / "lwpstack")
    status = shell(f"{dpkg} -s lwpstack", clone)
    assert "install ok installed" in status and "libunwind8" in status
    assert (tmp_path / "root/usr/share/zsh/vendor-completions/_lwpstack").exists()
    shell(f"{dpkg} --purge lwpstack", clone)
    assert not [path for path in tmp_path.glob("root/**/*") if not path.is_dir()]


@pytest.fixture
def empty_root(tmp_path):
    """The command that runs the static binary in a chroot with nothing else but /proc and /dev."""
    if not STATIC.exists():
        pytest.skip("lwpstack-static is not built")
    root = tmp_path / "root"
    for name in "proc", "dev":
        (root / name).mkdir(parents=True)
    shutil.copy(STATIC, root / "lwpstack")
    (tmp_path / "enter").write_text(f"""mount -t proc proc {root}/proc
                                        mount --rbind /dev {root}/dev
                                        exec chroot {root} /lwpstack "$@"\n""")
    return [tool("unshare"), "--mount", "sh", "-e", str(tmp_path / "enter")]


@needs_root
def test_the_static_program_dumps_in_an_empty_root(empty_root, hung):
    assert "no dynamic section" in output_of("readelf", "-d", STATIC)
    check_dump(hung, *empty_root)


@needs_root
@pytest.mark.parametrize("terminal", ["xterm-256color", "screen", "tmux-256color"])
def test_the_static_program_runs_top_in_an_empty_root(empty_root, hung, screen, terminal):
    screen.run(f"TERM={terminal} LC_ALL=en_US.UTF-8 {' '.join(empty_root)} top {hung.pid}")
    screen.expect("Deadlock: loader")
    screen.press("End").expect(r"^> *\d+ +2x ")
    assert screen.text().isascii()
    screen.press("Tab").expect(r"\[Functions\]")
    assert screen.press("q").status() == 0
