"""Tests that `report` follows a wait from the dump of one host into that of another. The hosts are
pairs of network and UTS namespaces, with a virtual cable between them."""
import json
import time

import pytest

from support.jobs import SCENES, wait_for
from support.privileges import needs_root
from support.product import PROGRAM, run
from support.tools import output_of, system_python

pytestmark = needs_root


@pytest.fixture
def dump_both(spawn, tmp_path):
    """Starts a server on the host db and a client on web, and returns the paths of their dumps."""
    hosts = {name: spawn("unshare", "-n", "-u", "sh", "-c", f"hostname {name}; echo ready; read x")
             for name in ("db", "web")}

    def on(name):
        return ["nsenter", "-t", hosts[name].pid, "-n", "-u"]

    def dumped(scene):
        output_of(*on("db"), "ip", "link", "add", "name", "cable", "type", "veth", "peer", "name",
                  "cable", "netns", hosts["web"].pid)
        for number, name in enumerate(hosts, 1):
            output_of(*on(name), "sh", "-c", f"ip addr add 10.0.0.{number}/24 dev cable && "
                      "ip link set cable up")
        jobs = {name: spawn(*on(name), system_python(), SCENES / "two_hosts.py", role, "10.0.0.1")
                for name, role in zip(hosts, [scene, "client"])}
        assert scene == "deaf_server" or jobs["db"].read_line() == "asked"
        for job in jobs.values():
            job.settle()
        # The waits must overlap by more than two clocks may differ.
        settled = time.monotonic()
        wait_for(lambda: time.monotonic() > settled + 2, "the waits have lasted")
        for name, job in jobs.items():
            output_of(*on(name), PROGRAM, "--no-lines", "-o", tmp_path / "%h.json", job.pid)
        return [tmp_path / f"{name}.json" for name in hosts], jobs["db"].pid
    return dumped


def merged(*paths):
    return json.loads(run("report", "-f", "json", *paths).stdout)


@pytest.mark.parametrize("scene, words", [("stuck_server", "whose peer is"),
                                          ("deaf_server", "not yet accepted by")])
def test_a_chain_goes_on_into_another_dump(dump_both, scene, words):
    paths, server = dump_both(scene)
    whole = merged(*paths)
    root, client = whole["summary"]
    assert whole["findings"] == [] and "in read_config" in root["text"] and root["behind"] == 1
    assert f"to 10.0.0.1:5000, {words} process {server} (" in client["text"]
    assert ") on db" in client["text"] and " on db" not in merged(paths[1])["summary"][0]["text"]


def test_a_cycle_through_two_hosts(dump_both, tmp_path):
    paths, _ = dump_both("waiting_server")
    assert [merged(path)["findings"] for path in paths] == [[], []]
    [finding] = merged(*paths)["findings"]
    assert finding["kind"] == "deadlock"
    assert sorted(thread["host"] for thread in finding["threads"]) == ["db", "web"]
    run("report", "-o", tmp_path / "all.json", *paths)
    assert merged(tmp_path / "all.json")["findings"] == [finding]

    def changed(old, new):
        for path in paths:
            path.with_suffix(".changed").write_text(path.read_text().replace(old, new))
        return merged(*tmp_path.glob("*.changed"))["findings"]

    # The waits may not have been at one time, a request is still on its way, and each host has a
    # loopback network of its own.
    taken = json.loads(paths[0].read_text())["processes"][0]["time"]
    assert changed(taken, "2020-01-01T00:00:00.000Z") == []
    assert changed('"unsent": 0', '"unsent": 5') == [] and changed("10.0.0.", "127.0.0.") == []
