"""Runs each command of docs/permissions.md as it is written there."""
import json
import re
import shutil
import subprocess

import pytest

from support.guests import set_yama, sysctl_file
from support.jobs import TESTS, wait_for
from support.product import PROGRAM
from support.recordings import folded, samples_in, stacks_of

GUIDE = (TESTS.parent / "docs" / "permissions.md").read_text()
# A command that is added to the guide needs a test here.
PLAIN, LAUNCH, LOWER_YAMA, WITH_SUDO, IN_CONTAINER, ALLOW_PERF = \
    re.findall(r"```sh\n(.*)\n```", GUIDE)


def test_debians_defaults_allow_your_own_job_without_perf_events(user):
    assert sysctl_file("kernel.yama.ptrace_scope").read_text() == "0\n"
    assert sysctl_file("kernel.perf_event_paranoid").read_text() == "3\n"
    user.start("exec python3 train.py hang")
    user.await_job()
    assert "py wait_for_ever" in user.run(PLAIN).stdout


def test_under_yama_the_message_leads_to_a_remedy(user):
    set_yama(1)
    user.start("exec python3 train.py")
    user.await_job()
    message = user.run(PLAIN, status=1).stderr
    assert "Yama allows tracing only of descendants" in message and "ptrace_scope=0" in message
    assert "py load_batches" in user.run(WITH_SUDO).stdout
    user.run(LOWER_YAMA)
    assert "py load_batches" in user.run(PLAIN).stdout


def test_under_yama_a_launched_commands_child_is_recorded(user):
    set_yama(1)
    recorder, path = user.start(LAUNCH), user.folder / "train.lwps"
    user.await_job()
    wait_for(lambda: any({"train_step", "_start"} <= {frame.get("function") for frame in stack}
                         for stack in stacks_of(path)), "a running thread was stopped")
    user.tell_job("quit")
    result = user.finish(recorder)
    assert result.stdout == "done\n" and "cannot" not in result.stderr
    assert samples_in(folded(path), "load_batches")


def test_perf_events_can_be_allowed(user):
    user.start("exec python3 train.py")
    user.await_job()
    traced = f"strace -f -e trace=perf_event_open {PLAIN}"
    assert not re.search(r"perf_event_open.* = \d", user.run(traced).stderr)
    user.run(ALLOW_PERF)
    assert re.search(r"perf_event_open.* = \d", user.run(traced).stderr)


@pytest.fixture
def container(user):
    """Runs train.py as the user 1234 in a container called job, which has the host's /usr."""
    bundle = user.folder / "bundle"
    (bundle / "rootfs").mkdir(parents=True)
    for name in "bin", "lib", "lib64":
        (bundle / "rootfs" / name).symlink_to(f"usr/{name}")
    shutil.copy(f"{PROGRAM}-static", bundle / "rootfs" / "lwpstack")
    user.folder.chmod(0o777)
    subprocess.run(["runc", "spec"], cwd=bundle, check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(terminal=False, args=["/usr/bin/python3", "train.py", "hang"],
                             cwd="/job", user={"uid": 1234, "gid": 1234})
    config["mounts"] += [{"destination": "/usr", "source": "/usr", "options": ["rbind", "ro"]},
                         {"destination": "/job", "source": str(user.folder), "options": ["bind"]}]
    (bundle / "config.json").write_text(json.dumps(config))
    subprocess.run(["runc", "run", "--detach", "job"], cwd=bundle, check=True)
    assert user.await_job() == 1
    yield
    subprocess.run(["runc", "delete", "--force", "job"], check=True)


def test_a_container_from_its_host_and_from_inside(user, container):
    set_yama(1)
    assert re.search(r"Thread \d+ \(1 inside\).*py wait_for_ever", user.run(WITH_SUDO).stdout, re.S)
    assert re.search(r"Thread 1 .*py wait_for_ever", user.run(IN_CONTAINER).stdout, re.S)
    for capability, cause in ("CAP_SYS_PTRACE", "root lacks"), ("CAP_DAC_OVERRIDE", "/proc need"):
        without = IN_CONTAINER.replace(f"--cap {capability} ", "")
        assert f"{cause} {capability}" in user.run(without, status=1).stderr
