"""What goes wrong around one sandbox harms no other, says what it is, and passes with its cause."""

import os
import re
import select
import shutil
import socket
import struct
import subprocess
import threading
import time
from contextlib import suppress
from glob import glob
from pathlib import Path

import pytest

from harness.api import mint
from harness.approvals import approvals, pending, rules
from harness.authority import configure, inspect
from harness.cordon import PATIENCE, eventually, read_line
from harness.records import limit
from harness.servers import HOST, free_port
from harness.services import ALLOW

DAY = 24 * 60 * 60
RESERVE_MIB = 64
SERVFAIL = b"\x81\x82"  # the flags of such an answer (RFC 1035, 4.1.1)


@pytest.fixture
def site(cordon, website):
    configure(cordon)
    return website()


def fetch(server, host=HOST):
    return f"curl -sS {host}:{server.port}/hello"


def start_pair(cordon, site, *flags, **options):
    """`job` is to meet the fault."""
    cordon.detach("neighbour", *inspect(cordon, site.port))
    cordon.detach("job", *inspect(cordon, site.port), *flags, **options)


def assert_well(cordon, site, *names):
    for name in names:
        assert cordon.exec(name, fetch(site)).out == "hello\n"
        cordon("receipts", name, "--verify")


def start_python(cordon, source, *args):
    return cordon.start("exec", "job", "--", "python3", "-ISuc", source, *map(str, args))


# A full disk. test_storage_failures.py has what it does to launches and records.


def small_disk(cordon, mount, path, size="8m"):
    """By default, too small for a node to keep a reserve on."""
    owner = f"uid={cordon.account.uid},gid={cordon.account.gid}"
    return mount("-t", "tmpfs", "-o", f"size={size},{owner}", "small", cordon.account.mkdir(path))


def free_mib(disk):
    return shutil.disk_usage(disk).free >> 20


@pytest.fixture(params=["tmpfs", "ext4"])
def state_disk(request, mount, cordon):
    """Where the test sees a state directory with room for a reserve."""
    if request.param == "tmpfs":
        return small_disk(cordon, mount, cordon.state, "160m")
    if not Path("/dev/loop-control").exists():
        pytest.skip("there are no loop devices")
    image = cordon.root / "disk"
    owner = f"root_owner={cordon.account.uid}:{cordon.account.gid}"
    # As on a disk of ordinary size, the blocks that only root may use would hold a reserve.
    subprocess.run(
        ["/sbin/mke2fs", "-qt", "ext4", "-b4096", "-m35", "-E", owner, image, "300m"], check=True
    )
    disk = mount("-o", "loop", image, cordon.account.mkdir(cordon.state))
    disk.chmod(0o700)
    return disk


def start_with_reserve(cordon, site, disk):
    before = free_mib(disk)
    start_pair(cordon, site)
    eventually(lambda: free_mib(disk) <= before - RESERVE_MIB, "a whole reserve")


def reserves(cordon):
    found = set()
    for pid in cordon.processes():
        for file in glob(f"/proc/{pid}/fd/*"):
            with suppress(OSError):
                if re.search(r"/state/#\d+ \(deleted\)$", os.readlink(file)):
                    found.add(os.stat(file).st_ino)
    return found


def cause_events(cordon, name, count):
    """Refusals that differ, since identical ones are merged."""
    source = f"""if 1:
        import socket
        for port in range(1000, 1000 + {count}):
            with socket.socket() as caller:
                caller.connect_ex(("{HOST}", port))
    """
    cordon("exec", name, "--", "python3", "-ISc", source)


@pytest.mark.parametrize("goes_on", [False, True], ids=["once", "without end"])
def test_others_go_on_when_a_workload_fills_the_state_disk(
    mount, state_disk, cordon, site, goes_on
):
    start_with_reserve(cordon, site, state_disk)
    if goes_on:
        script = "while :; do cat /dev/zero >> ~/filler 2> /dev/null; echo; sleep 0.05; done"
        read_line(cordon.start("exec", "job", "--", "sh", "-c", script))
    else:
        assert "No space left" in cordon.exec("job", "cat /dev/zero > ~/filler", code=1).err

    cause_events(cordon, "neighbour", 1000)
    assert_well(cordon, site, "neighbour")
    if not goes_on:
        cordon("allow", "neighbour", "another.example.test")
        assert cordon.sh("echo ran").out == "ran\n"

    cordon("rm", "--force", "job")
    assert "is full" not in cordon.sh("true").err
    assert sum(event["action"] == "Denied" for event in cordon.audit("neighbour")) == 1000


def test_no_sandbox_uses_up_the_reserve(mount, state_disk, cordon, site):
    empty = free_mib(state_disk)
    start_with_reserve(cordon, site, state_disk)
    cordon.exec("job", "cat /dev/zero > ~/filler", code=1)
    cause_events(cordon, "job", 12000)
    assert 4000 < cordon("audit", "job").out.count("\n") < 12000
    assert "[audit_failed]" in cordon.exec("job", "true " + "x" * 999, code=125).err
    assert_well(cordon, site, "neighbour")
    warning = cordon.sh("true").err
    cause_events(cordon, "neighbour", 1000)
    assert_well(cordon, site, "neighbour")
    assert "is full" in warning

    # The room that a removal frees makes it whole again.
    cordon("rm", "--force", "job")
    eventually(lambda: free_mib(state_disk) < empty - RESERVE_MIB, "a whole reserve")


def test_the_next_node_takes_over_the_reserve(mount, state_disk, cordon, site):
    empty = free_mib(state_disk)
    start_with_reserve(cordon, site, state_disk)
    cordon.exec("job", "cat /dev/zero > ~/filler", code=1)
    cause_events(cordon, "neighbour", 6000)
    cordon("rm", "--force", "job")
    cordon("node", "stop")
    cordon.detach("job")
    eventually(lambda: free_mib(state_disk) < empty - RESERVE_MIB, "a whole reserve")
    assert len(reserves(cordon)) == 1

    # The survivor's share is whole again.
    cordon.exec("job", "cat /dev/zero > ~/filler", code=1)
    cause_events(cordon, "neighbour", 4000)
    assert_well(cordon, site, "neighbour")


def test_a_workload_that_fills_its_disk(mount, cordon, site):
    small_disk(cordon, mount, data := cordon.outside / "data")
    start_pair(cordon, site, *cordon.policy(f"filesystem_policy: {{read_write: [{data}]}}"))
    assert "No space left" in cordon.exec("job", f"cat /dev/zero > {data}/filler", code=1).err
    assert_well(cordon, site, "neighbour", "job")
    cordon.exec("job", f"rm {data}/filler; echo again > {data}/filler")


def test_no_request_leaves_unaudited_while_the_state_disk_is_full(mount, cordon, site):
    disk = small_disk(cordon, mount, cordon.state)
    start_pair(cordon, site)
    source = """if 1:
        import http.client, sys
        peer = http.client.HTTPConnection(sys.argv[1])
        for line in sys.stdin:
            peer.request("GET", "/hello")
            print(peer.getresponse().read())
    """
    client = start_python(cordon, source, f"{HOST}:{site.port}")

    def ask():
        client.stdin.write(b"\n")
        return read_line(client)

    assert "hello" in ask()
    with pytest.raises(OSError, match="No space left"):
        (disk / "filler").write_bytes(bytes(8 << 20))
    # The log's last page has room for a few events.
    assert "audit_failed" in next(a for a in (ask() for _ in range(99)) if "hello" not in a)
    assert "[audit_failed]" in cordon.exec("job", "touch ran", code=125).err
    assert not (cordon.project / "ran").exists()

    (disk / "filler").unlink()
    assert_well(cordon, site, "neighbour", "job")
    events = cordon.audit("job") + cordon.audit("neighbour")
    allowed = [e for e in events if "http_request" in e and e["action"] == "Allowed"]
    assert len(allowed) == len(site.requests)


@pytest.mark.parametrize(("place", "profile"), [("~", "workspace-write"), (".", "review")])
def test_removing_a_workload_that_filled_the_state_disk(mount, cordon, site, place, profile):
    small_disk(cordon, mount, cordon.state)
    start_pair(cordon, site, "--profile", profile)
    assert "No space left" in cordon.exec("job", f"cat /dev/zero > {place}/filler", code=1).err
    assert cordon.sh("touch ran", code=125) and not (cordon.project / "ran").exists()
    cordon("rm", "--force", "job")
    assert_well(cordon, site, "neighbour")
    cordon.sh("true")


# Descriptors

HOARDER = """
import errno, socket, sys
held = []
try:
    for _ in range(500):
        held.append(socket.create_connection((sys.argv[1], int(sys.argv[2]))))
        assert held[-1].recv(1) == b"!"
except OSError as error:
    print(errno.errorcode[error.errno])
sys.stdin.read()
"""


def start_node_with(cordon, descriptors):
    """Once it has a sandbox, it does not make way for a caller with a higher limit."""
    cordon.host(f"ulimit -n {descriptors}; cordon run -d -- sleep 300")


def greet_and_hold(peer):
    peer.sendall(b"!")
    peer.recv(1)


@pytest.mark.parametrize("most", [300, 301])  # a connection takes two
def test_a_workload_that_uses_up_its_supervisors_descriptors(cordon, site, serve, most):
    server = serve(greet_and_hold)
    start_node_with(cordon, most)
    start_pair(cordon, site, "--allow", f"{HOST}:{server.port}")
    hoarder = start_python(cordon, HOARDER, HOST, server.port)
    assert read_line(hoarder) == "ENOBUFS\n"
    assert cordon.audit("job")[-1]["firewall_rule"]["name"] == "limit"
    assert (most - 128) / 2 - 20 < server.connections
    assert_well(cordon, site, "neighbour")
    cordon.exec("job", "true")
    cordon("allow", "job", "other.example.test")
    cordon.finish(hoarder, input=b"")
    eventually(lambda: cordon.succeeds("job", f"{fetch(site)} -f"), "its connections to be closed")


GREETER = """
import socket
listener, held = socket.create_server(("", 8080)), []
while True:
    held.append(listener.accept()[0])
    held[-1].send(b"!")
"""


@pytest.mark.parametrize("most", [300, 301])
def test_a_caller_that_uses_up_a_services_descriptors(cordon, most):
    start_node_with(cordon, most)
    cordon.write("greeter.py", GREETER)
    cordon.detach("b", "--expose", "8080", script="exec python3 -IS greeter.py")
    eventually(lambda: cordon.inspect("b")["ports"]["listening"], "the service")
    cordon.detach("job", *ALLOW)
    hoarder = start_python(cordon, HOARDER, "b.cordon.internal", 8080)
    assert read_line(hoarder) == "EACCES\n"
    assert "too many connections" in cordon.audit("job")[-1]["status_detail"]
    assert sum(event["action"] == "Allowed" for event in cordon.audit("b")) > 50
    cordon.exec("b", "true")


@pytest.mark.parametrize("most", [300, 301])
def test_visitors_that_use_up_the_descriptors_of_a_published_port(cordon, cleanup, most):
    start_node_with(cordon, most)
    cordon.write("greeter.py", GREETER)
    port = free_port()
    cordon.detach("job", "--publish", f"{port}:8080", script="exec python3 -IS greeter.py")
    eventually(lambda: cordon.inspect("job")["ports"]["listening"], "the server")

    def is_greeted():
        with suppress(ConnectionResetError):
            peer = cleanup.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
            return peer.recv(1) == b"!"

    greeted = sum(bool(is_greeted()) for _ in range(most))
    assert (most - 128) / 2 - 20 < greeted < (most - 128) / 2
    assert cordon.audit("job")[-1]["firewall_rule"]["name"] == "limit"
    cordon.exec("job", "true")


ASKER = """
import socket, sys
held = [socket.socket() for _ in range(250)]
for n, peer in enumerate(held):
    peer.setblocking(False)
    peer.connect_ex((f"h{n}.example.test", 81))
print("asked")
sys.stdin.read()
"""


@pytest.fixture
def silent_resolver(low_ports, mount, cordon):
    mount("--bind", cordon.write("resolv.conf", "nameserver 127.0.0.1\n"), "/etc/resolv.conf")
    with socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.1", 53))
        yield resolver


def test_look_ups_that_use_up_a_supervisors_descriptors(silent_resolver, cordon):
    start_node_with(cordon, 300)
    cordon.detach("job", "--allow", "*.example.test:81")
    assert read_line(start_python(cordon, ASKER)) == "asked\n"
    assert "limit" in {event["firewall_rule"]["name"] for event in cordon.audit("job")}
    cordon.exec("job", "true")


def test_a_node_without_descriptors_refuses_launches_and_ends_no_sandbox(cordon, site):
    start_pair(cordon, site)
    node = cordon.node_pid()
    limit(node, "nofile", 48)
    results = [cordon("run", "--json", "-d", "--", "sleep", "300", code=None) for _ in range(40)]
    errors = [result.json()["error"] for result in results if result.code != 0]
    assert 0 < len(errors) < len(results)
    assert [error for error in errors if "Too many open files" not in error["message"]] == []
    running = [sandbox["name"] for sandbox in cordon("ps", "--json").json()]
    assert len(running) == 2 + len(results) - len(errors)
    assert cordon.exec("job", fetch(site)).out == "hello\n"
    for name in set(running) - {"neighbour", "job"}:
        assert cordon("stop", name, "--json").json()["end"]["reason"] == "stopped"
    assert_well(cordon, site, "neighbour", "job")
    cordon("rm", "--stopped")
    cordon.sh("true")
    assert cordon.node_pid() == node


# The clock

# libfaketime opens its file for each reading, which a confined supervisor may not.
SHIFTED_CLOCK = """
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *shift = &(int64_t){ 0 };

__attribute__((constructor)) static void map_shift(void)
{
    int fd = open(getenv("SHIFT_FILE") ?: "", O_RDONLY);
    shift = mmap(NULL, sizeof *shift, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
}

int clock_gettime(clockid_t clock, struct timespec *ret)
{
    int status = (int)syscall(SYS_clock_gettime, clock, ret);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
        ret->tv_sec += *shift;
    return status;
}

time_t time(time_t *ret)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return ret ? *ret = now.tv_sec : now.tv_sec;
}

/* Cordon sets absolute timers only by the calendar. */
int timerfd_settime(int fd, int flags, const struct itimerspec *when, struct itimerspec *old)
{
    struct itimerspec real = *when;
    if ((flags & TFD_TIMER_ABSTIME) && real.it_value.tv_sec)
        real.it_value.tv_sec -= *shift;
    return (int)syscall(SYS_timerfd_settime, fd, flags, &real, old);
}
"""


@pytest.fixture
def set_clock(cordon):
    """set_clock(SECONDS) shifts the calendar of the node and its supervisors, and no other."""
    if cordon.is_sanitized():
        pytest.skip("the sanitizer's library must be the first")
    library, file = cordon.root / "clock.so", cordon.write(cordon.root / "shift", bytes(8))
    build = ["cc", "-shared", "-fPIC", "-o", library, "-xc", "-"]
    subprocess.run(build, input=SHIFTED_CLOCK.encode(), check=True)
    for name in ("cordond", "cordon-supervisor"):
        real = (cordon.bin / name).rename(cordon.bin / f"{name}.real")
        script = f'#!/bin/sh\nSHIFT_FILE={file} LD_PRELOAD={library} exec {real} "$@"\n'
        cordon.write(cordon.bin / name, script, 0o755)

    def shift(seconds):
        with file.open("r+b") as in_place:
            in_place.write(struct.pack("q", seconds))

    return shift


@pytest.mark.parametrize("days", [1, -5])
def test_a_clock_jump_moves_no_deadline(cordon, set_clock, site, days):
    asks = rules(cordon, {"ask": {"host": "host.cordon.internal"}})
    start_pair(cordon, site, "--timeout", "1h", *asks)
    cordon.detach("brief", "--timeout", "1s")
    token = {"CORDON_TOKEN": mint(cordon, "reviewer", ttl="1h")}
    asker = cordon.start("exec", "job", "--", *fetch(site, "host.cordon.internal").split())
    approval = pending(cordon, waiting=1)

    set_clock(days * DAY)
    cordon("wait", "brief", code=124)
    assert_well(cordon, site, "neighbour", "job")
    cordon("approve", approval["id"], "--once")
    assert cordon.finish(asker).out == "hello\n"
    # A token's end is a date.
    assert ("[token_invalid]" in cordon("ps", env=token, code=None).err) == (days > 0)
    cordon.sh("true", "--name", "new")
    for stamp in (cordon.inspect("new")["started"], cordon.audit("neighbour")[-1]["time"]):
        assert round((stamp / 1000 - time.time()) / DAY) == days
    set_clock(0)
    assert_well(cordon, site, "neighbour", "job")


# The network


def test_a_dead_resolver(silent_resolver, cordon, site):
    """It is silent at first, and then fails each query. Pinned names do not need it."""
    inspected, tunnelled = "inspected.example.test", "tunnelled.example.test"
    flags = [*inspect(cordon, site.port, inspected), "--allow", f"{tunnelled}:{site.port}"]
    start_pair(cordon, site, *flags)
    request = cordon.start("exec", "job", "--", *fetch(site, inspected).split())
    assert select.select([silent_resolver], [], [], PATIENCE)[0]
    assert_well(cordon, site, "neighbour", "job")
    tunnel = start_python(cordon, HOARDER, tunnelled, site.port)

    def both_have_failed():
        while select.select([silent_resolver], [], [], 0)[0]:
            query, sender = silent_resolver.recvfrom(512)
            silent_resolver.sendto(query[:2] + SERVFAIL + query[4:], sender)
        return len(select.select([request.stdout, tunnel.stdout], [], [], 0)[0]) == 2

    eventually(both_have_failed, "the look-ups to fail")
    error = cordon.finish(request).json()["error"]
    assert error["code"] == "upstream_unreachable" and inspected in error["message"]
    # After two seconds `connect` succeeds, and the failure is a reset.
    assert read_line(tunnel) in ("EHOSTUNREACH\n", "ECONNRESET\n")
    events = [e for e in cordon.audit("job") if tunnelled in e.get("dst_endpoint", {}).values()]
    assert [event["activity_name"] for event in events] == ["Open", "Refuse"]
    assert events[1]["status_detail"] == "the name does not resolve"


def test_a_stalled_upstream(cordon, site, serve):
    gives_up = threading.Event()
    stalled = serve(lambda peer: gives_up.wait(60))
    start_pair(cordon, site, *inspect(cordon, stalled.port))
    parallel = ["curl", "-s", "--parallel", "--parallel-immediate", "-w", "\n"]
    waiting = cordon.start("exec", "job", "--", *parallel, f"{HOST}:{stalled.port}/[1-50]")
    eventually(lambda: stalled.connections == 50, "the requests")
    assert_well(cordon, site, "neighbour", "job")
    cordon("allow", "job", "other.example.test")
    assert waiting.poll() is None
    gives_up.set()
    assert cordon.finish(waiting).out.count('"upstream_failed"') == 50


# Floods. Each goes on until the test has looked around, and tells how its tries ended.

FLOOD = """
import collections, errno, http.client, json, os, select, socket, sys

def connects(n):
    socket.create_connection((f"h{n}.example.test", 81))

def execs(n):
    program = "/bin/false" if n % 2 else "/bin/true"
    return os.waitstatus_to_exitcode(os.waitpid(os.posix_spawn(program, [program], {}), 0)[1])

def proposals(n):
    portal = http.client.HTTPConnection("cordon.internal")
    portal.request("POST", "/v1/proposals", json.dumps({"host": f"h{n}.example.test"}))
    return json.load(portal.getresponse()).get("error", {}).get("code", "pending")

def output(n):
    return os.write(to_workload, b"x" * 65535 + b"\\n")

to_workload = os.open("pipe", os.O_WRONLY)
os.dup2(os.open("/dev/null", os.O_WRONLY), 2)  # each refused exec says so there
ends = collections.Counter()
for n in range(20000):
    try:
        ends[globals()[sys.argv[1]](n)] += 1
    except OSError as error:
        ends[errno.errorcode[error.errno]] += 1
    if n == 400:
        print("flooding")
    if n >= 400 and select.select([0], [], [], 0)[0]:
        break
print(json.dumps(ends))
"""
FLOOD_ENDS = {
    "connects": {"EACCES"},
    "execs": {"0", "126"},
    "proposals": {"pending", "approval_limit"},
    "output": {"65536"},
}


def own_kib(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.parametrize("kind", FLOOD_ENDS)
def test_a_flood(cordon, site, kind):
    configure(cordon, audit_budget="256Ki")
    cordon.host("mkfifo pipe")
    start_pair(cordon, site, *rules(cordon, {"deny": {"command": "false"}}), script="cat <> pipe")
    job = cordon.inspect("job")
    before = {pid: own_kib(pid) for pid in (job["supervisor_pid"], cordon.node_pid())}
    flood = start_python(cordon, FLOOD, kind)
    assert read_line(flood) == "flooding\n"
    assert_well(cordon, site, "neighbour")
    assert cordon.exec("job", fetch(site)).out == "hello\n"
    cordon.sh("true")
    assert set(cordon.finish(flood, input=b"\n").json()) == FLOOD_ENDS[kind]

    assert cordon.is_sanitized() or all(own_kib(pid) - kib < 8192 for pid, kib in before.items())
    files = Path(job["policy"]["file"]).parent.iterdir()
    assert sum(file.stat().st_blocks * 512 for file in files) < 18 << 20
    assert len(approvals(cordon, "job")) == 64 * (kind == "proposals")
    assert_well(cordon, site, "job")
