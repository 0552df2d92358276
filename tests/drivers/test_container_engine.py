"""What stands around the wall, seen from a shell that takes the outpost's place.

The test is the node here. It speaks the contract to the driver, which runs real Podman.
"""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import container, drivers
from harness.contract import BUSYBOX, DIGEST, ROOTS_WORKLOAD, Conversation, mount, shell_programs
from harness.cordon import eventually, is_alive


@pytest.fixture(scope="session")
def options(stage):
    with drivers.prepared("container", stage) as entry:
        yield entry["options"]


@pytest.fixture
def converse(cordon, options, cleanup):
    """converse() starts the driver. Its directory has a name that must stay one word."""
    programs = shell_programs(cordon, "/files")
    nodes = set()

    def start(node='a, b="c"', options=options, env=None):
        directory = cordon.account.mkdir(cordon.root / node)
        talk = Conversation(cordon, "container", directory, programs, options, env)
        cleanup.callback(talk.close)
        nodes.add(node)
        return talk

    yield start
    for node in list(nodes):
        talk = start(node)
        for place in talk.call("list"):
            talk.call("destroy", id=place["id"])


@pytest.fixture
def podman(stage, account, options):
    return lambda *args: container.podman(stage, account, *args)


def exists(podman, talk):
    return talk.details["container"] in podman("ps", "--all", "--format={{.Names}}").split()


def test_the_container_is_unprivileged(cordon, converse, podman):
    talk = converse().start()
    status = dict(line.split(":\t") for line in talk.out("cat /proc/1/status").splitlines())
    assert {status[f"Cap{name}"] for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {"0" * 16}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    user = cordon.account.uid or ROOTS_WORKLOAD
    assert set(status["Uid"].split()) == {str(user)}
    assert talk.out("ls /sys/class/net").split() == ["lo"]
    assert talk.out("awk '$2 == \"/\" { print $4 }' /proc/mounts").startswith("ro,")

    about = json.loads(podman("inspect", talk.details["container"]))[0]
    assert Path(f"/proc/{about['State']['Pid']}").stat().st_uid == user
    assert not about["HostConfig"]["Privileged"]
    assert about["HostConfig"]["LogConfig"]["Type"] == "passthrough"
    assert about["Config"]["Labels"]["cordon.node"] == str(cordon.root / 'a, b="c"')
    assert (
        about["Config"]["CreateCommand"][-3] == talk.details["image"] == "sha256:" + about["Image"]
    )


def test_the_profile_allows_namespaces_and_still_refuses(cordon, converse):
    talk = converse().start()
    talk.out("unshare -Urmpfu --mount-proc hostname inside")
    change_root = f"unshare -Ur chroot / /files{BUSYBOX} true"
    assert "not permitted" in talk.sh(change_root)[1]
    cordon.host(change_root.replace("/files", ""), env={"PATH": "/usr/bin:/usr/sbin"})


@pytest.mark.parametrize("name", ["a,readonly=false,target=x", 'q" :z', "line\nbreak ", "-v=$x"])
def test_a_path_stays_a_path(cordon, converse, name):
    kept = cordon.write(cordon.outside / "kept" / name / "file", "kept\n").parent
    open_ = cordon.write(cordon.outside / "open" / name / "file", "open\n").parent
    talk = converse().start(mount(kept), mount(open_, "read_write"))
    assert talk.out(f"cat /files{cordon.outside}/*/*/file") == "kept\nopen\n"
    assert "Read-only" in talk.sh(f"cd /files{cordon.outside}/kept/*; touch new")[1]
    talk.out(f"cd /files{cordon.outside}/open/*; touch new")
    made = (open_ / "new").stat()
    assert (made.st_uid, made.st_gid) == (cordon.account.uid, cordon.account.gid)


def test_only_the_mounts_are_there_and_covers_hide(cordon, converse):
    for name in ("shown", "secret", "state/key", "state/boxes/home/note"):
        cordon.write(name, f"{name}\n")
    cordon.write(cordon.outside / "other", "other\n")
    at = cordon.project
    talk = converse().start(
        mount(at, "read_write"),
        mount(at / "gone", "hidden"),
        mount(at / "secret", "hidden"),
        mount(at / "state", "hidden"),
        mount(at / "state/boxes/home", "read_write"),
    )
    assert talk.out(f"cd /files{at}; cat shown secret; find state -type f") == (
        "shown\nstate/boxes/home/note\n"
    )
    assert talk.out(f"ls /files{cordon.root}") == "home\n"
    assert not (at / "gone").exists()


@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_roots_container_is_the_owner_only_where_it_is_told(cordon, converse):
    system = cordon.write(cordon.outside / "system/shadow", "system\n", 0o600).parent
    own = cordon.write(cordon.outside / "own/notes", "own\n", 0o600).parent
    talk = converse().start(mount(own), mount(system, as_owner=False))
    assert talk.out(f"cat /files{own}/notes") == "own\n"
    assert "Permission denied" in talk.sh(f"cat /files{system}/shadow")[1]
    assert talk.details["container"] not in os.listdir("/run")


def test_a_link_that_takes_a_mounts_place_is_not_followed(cordon, converse, podman):
    granted = cordon.account.mkdir(cordon.project / "granted")
    talk = converse()
    talk.details = talk.create(mount(granted))["result"]["details"]
    granted.rmdir()
    granted.symlink_to(cordon.outside)
    assert str(granted) in talk.ask("stream", id="one")["error"]["message"]
    assert not exists(podman, talk)
    assert converse().call("list") == [{"id": "one", "digest": DIGEST}]


def test_a_mount_that_holds_a_runtimes_socket_is_refused(cordon, converse):
    run = cordon.account.mkdir(cordon.outside / "run/podman").parent
    beside = cordon.account.mkdir(run / "other")
    for env in ({"XDG_RUNTIME_DIR": str(run)}, {"DOCKER_HOST": f"unix://{run}/podman/any"}):
        talk = converse(env=env)
        for mounts in ([mount(run)], [mount(cordon.outside), mount(beside, "hidden")]):
            error = talk.create(*mounts)["error"]["data"]
            assert error["code"] == "driver_cannot_enforce"
            assert "runtime's socket" in error["message"]
            talk.call("destroy", id="one")
        for mounts in ([mount(beside)], [mount(cordon.outside), mount(run, "hidden")]):
            assert "result" in talk.create(*mounts)
            talk.call("destroy", id="one")


def test_the_container_goes_with_the_stream_even_if_it_does_not_listen(cordon, converse, podman):
    talk = converse().start()
    talk.socket.sendall(b"echo deaf; sleep 300\n")
    assert talk.lines.readline() == b"deaf\n"
    assert exists(podman, talk)
    talk.close()
    cordon.finish(talk.process)
    eventually(lambda: not exists(podman, talk), "the container to go")


def test_the_stream_ends_with_the_container_and_loses_nothing(cordon, converse):
    talk = converse().start()
    talk.socket.sendall(b"echo complaint >&2; head -c 3000000 /dev/zero; exit\n")
    assert talk.lines.read() == bytes(3000000)
    assert "complaint" in cordon.finish(talk.process).err


def test_destroy_ends_just_this_nodes_container_after_a_crash(converse, podman):
    ours, theirs = converse().start(), converse("other node").start()
    pid = int(podman("inspect", "--format={{.State.Pid}}", ours.details["container"]))
    ours.process.send_signal(signal.SIGKILL)
    later = converse()
    assert later.call("list") == [{"id": "one", "digest": DIGEST}]
    assert is_alive(pid)
    later.call("destroy", id="one")
    assert not is_alive(pid)
    assert not exists(podman, ours)
    assert later.call("list") == []
    assert theirs.out("echo here") == "here\n"
    assert converse().start().out("echo again") == "again\n"


def test_an_image_that_has_only_the_tag_is_not_run(cordon, converse, podman):
    first = converse().start()
    tag = podman("image", "inspect", "--format={{index .RepoTags 0}}", first.details["image"])
    cordon.host(f"tar -cf {cordon.outside}/other.tar README")
    podman("import", cordon.outside / "other.tar", tag.strip())
    assert converse().start(sandbox="two").out("ls /cordon-* /README || true").split("\n")[:3] == [
        "ls: /README: No such file or directory",
        "/cordon-init",
        "/cordon-outpost",
    ]


@pytest.mark.parametrize("account", ["user"], indirect=True)
def test_a_missing_engine_is_named(cordon, converse):
    assert "unavailable" not in converse().offer
    cases = [
        ({}, "cannot find podman or docker", "apt install podman"),
        ({"engine": "docker"}, "cannot find docker", "apt install podman"),
        ({"engine": "/bin/true"}, "neither podman nor docker", "absolute path"),
        ({"enigne": "podman"}, "only option", "node.yaml"),
    ]
    for options, message, hint in cases:
        talk = converse(options=options, env={"PATH": str(cordon.home)})
        assert message in talk.offer["unavailable"]["message"]
        assert hint in talk.offer["unavailable"]["hint"]
        assert talk.create()["error"]["data"]["code"] == "driver_unavailable"


@pytest.mark.parametrize("account", ["user"], indirect=True)
@pytest.mark.parametrize(
    ("name", "info", "message", "hint"),
    [
        ("podman", None, "no disk", "podman info"),
        ("podman", {"version": {"Version": "3.4.4"}}, "older than", "apt install podman"),
        ("podman", {"version": {"Version": "4.3.1"}}, "subordinate ids", "--add-subuids"),
        ("docker", None, "cannot reach", "group `docker`"),
        (
            "docker",
            {"ServerVersion": "1", "SecurityOptions": ["name=rootless"]},
            "rootless",
            "Podman",
        ),
    ],
)
def test_an_unusable_engine_is_run_only_for_a_launch(cordon, converse, name, info, message, hint):
    answer = f"echo '{json.dumps(info)}'" if info else "echo no disk >&2; exit 1"
    engine = cordon.write(cordon.outside / name, f"#!/bin/sh\n: >$0.ran\n{answer}\n", 0o755)
    talk = converse(options={}, env={"PATH": str(cordon.outside)})
    assert talk.offer["protections"]["engine"] == name
    assert not engine.with_suffix(".ran").exists()
    error = talk.create()["error"]["data"]
    assert engine.with_suffix(".ran").exists()
    assert message in error["message"]
    assert hint in error["hint"]
