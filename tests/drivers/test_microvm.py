"""What is particular to the microvm driver.

A test that takes `converse` is the node, and looks at what stands around the wall from a shell in
the outpost's place. A guest takes seconds to boot, so each test makes the most of one.
"""

import os
import secrets
import shutil
import signal
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness import guest, manual, microvm
from harness.authority import Authority, configure
from harness.contract import DIGEST, ROOTS_WORKLOAD, Conversation, mount, shell_programs
from harness.cordon import eventually, is_alive
from harness.drivers import PlacedCordon
from harness.mirror import Mirror
from harness.servers import HOST

FILES = "/live/files"
MIB = 1 << 20

as_user_only = pytest.mark.parametrize("account", ["user"], indirect=True)


@pytest.fixture
def programs(cordon):
    if cordon.is_sanitized():
        pytest.skip("a guest has no shared libraries for a sanitizer's runtime")
    directory = shell_programs(cordon, FILES)
    os.link(cordon.bin / "cordon-guest", directory / "cordon-guest")
    return directory


@pytest.fixture
def converse(cordon, stage, programs, cleanup):
    """converse(**options) starts the driver. Its directory has a name that must stay one word."""
    directory = cordon.account.mkdir(cordon.root / 'a, b="c"')

    def start(**changes):
        options = {**microvm.settings(stage)["options"], **changes}
        talk = Conversation(cordon, "microvm", directory, programs, options)
        cleanup.callback(talk.close)
        return talk

    return start


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def processes(driver):
    """{pid: name} of all in the driver's session but itself."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if os.getsid(int(entry.name)) == driver != int(entry.name):
                found[int(entry.name)] = status(entry.name)["Name"]
        except (ProcessLookupError, FileNotFoundError):
            continue
    return found


def qemu_of(driver):
    (pid,) = [pid for pid, name in processes(driver).items() if name.startswith("qemu")]
    return pid


def test_the_guest_has_a_kernel_of_its_own_and_no_network_device(cordon, converse):
    boot_id = "/proc/sys/kernel/random/boot_id"
    talk = converse().start()
    assert talk.out(f"cat {boot_id}") != Path(boot_id).read_text()
    assert talk.out("ls /sys/class/net").split() == ["lo"]
    console, file_system = "0x0003", "0x001a"  # virtio 1.2, section 5
    devices = talk.out("cat /sys/bus/virtio/devices/*/device").split()
    assert sorted(devices) == [console, file_system, file_system]
    assert talk.out("id -u; grep CapEff /proc/self/status").split() == ["1000", "CapEff:", "0" * 16]
    assert abs(int(talk.out("date +%s")) - time.time()) < 30


def test_qemu_is_unprivileged_and_sees_little_of_the_host(cordon, converse):
    canary = cordon.write(cordon.outside / "canary", "canary\n")
    talk = converse().start(mount(cordon.project))
    for pid in processes(talk.process.pid):
        assert set(status(pid)["Uid"].split()) == {str(cordon.account.uid or ROOTS_WORKLOAD)}
        assert status(pid)["NoNewPrivs"] == "1"
    assert "0" not in status(talk.process.pid)["Uid"].split()

    qemu = qemu_of(talk.process.pid)
    assert (int(status(qemu)["CapPrm"], 16), status(qemu)["Seccomp"]) == (0, "2")
    for kind in ("net", "pid", "ipc", "mnt"):
        assert os.readlink(f"/proc/{qemu}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
    assert Path(f"/proc/{qemu}/environ").read_bytes() == b""
    root = f"/proc/{qemu}/root"
    assert Path(f"{root}/share/files{cordon.project}/README").exists()
    assert not Path(f"{root}/share/files{canary}").exists()
    seen = {"dev", "etc", "initramfs", "kernel", "lib", "lib64", "proc", "share", "usr"}
    assert set(os.listdir(root)) == seen
    assert (os.listdir(f"{root}/dev"), os.listdir(f"{root}/etc")) == (["null"], ["ld.so.cache"])
    mounts = [line.split() for line in Path(f"/proc/{qemu}/mountinfo").read_text().splitlines()]
    assert {line[4] for line in mounts if line[5].startswith("rw")} <= {"/proc", "/dev/null"}


def test_the_host_enforces_the_mounts(cordon, converse):
    at, odd = cordon.project, cordon.outside / 'a,b="c"\n d'
    for name in ("shown", "secret", "kept/file", "state/key", odd / "file"):
        cordon.write(name, "text\n")
    cordon.write(cordon.outside / "other", "other\n")
    cordon.host(f"ln -s {cordon.outside}/other link; ln kept/file alias")
    talk = converse().start(
        mount(at, "read_write"),
        mount(at / "kept"),
        mount(at / "secret", "hidden"),
        mount(at / "state", "hidden"),
        mount(odd),
    )
    talk.socket.sendall(f"cd {FILES}{at}\n".encode())
    assert talk.out("cat shown secret; find state -type f") == "text\n"
    assert talk.out(f"cat {FILES}{cordon.outside}/*/file") == "text\n"
    assert "No such file" in talk.sh(f"cat {FILES}{cordon.outside}/other")[1]
    assert "No such file" in talk.sh("cat link")[1]

    assert " ro," not in talk.out("grep virtiofs /proc/mounts"), "the guest's kernel would refuse"
    talk.out("echo made > made; echo more >> alias")
    for change in ("echo >> kept/file", "touch kept/new", "rm kept/file", "chmod 0 kept/file"):
        assert "Read-only" in talk.sh(change)[1], change
    assert talk.sh(f"touch {FILES}/new")[0] == 1
    assert (cordon.read("made"), cordon.read("kept/file")) == ("made\n", "text\nmore\n")
    made = (at / "made").stat()
    assert (made.st_uid, made.st_gid) == (cordon.account.uid, cordon.account.gid)


@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_roots_guest_is_the_owner_only_where_it_is_told(cordon, converse):
    system = cordon.write(cordon.outside / "system/shadow", "system\n", 0o600).parent
    own = cordon.write(cordon.outside / "own/notes", "own\n", 0o600).parent
    talk = converse().start(mount(own), mount(system, as_owner=False))
    assert talk.out(f"cat {FILES}{own}/notes") == "own\n"
    assert "Permission denied" in talk.sh(f"cat {FILES}{system}/shadow")[1]


@as_user_only
def test_the_guest_sees_each_change_of_the_hosts_at_once(cordon, converse):
    talk = converse().start(mount(cordon.project, "read_write"))
    note = cordon.project / "note"
    assert talk.sh(f"cat {FILES}{note}")[0] == 1
    for text in ("one\n", "two\n", "much longer\n", "x\n"):
        cordon.write(note, text)
        assert talk.out(f"cat {FILES}{note}") == text
    cordon.write("other", "renamed\n").rename(note)
    assert talk.out(f"cat {FILES}{note}") == "renamed\n"
    note.unlink()
    assert talk.sh(f"cat {FILES}{note}")[0] == 1


@as_user_only
def test_a_tree_may_have_more_files_than_a_server_may_hold_open(cordon, converse):
    descriptors, files = 1024, 1500
    for number in range(files):
        cordon.write(f"many/{number // 100}/{number}", "x")
    talk = converse()
    cordon.host(f"prlimit --pid {talk.process.pid} --nofile={descriptors}:{descriptors}")
    talk.start(mount(cordon.project))
    for folder in (cordon.project / "many").iterdir():
        assert talk.out(f"cd {FILES}{folder}; cat * | wc -c") == "100\n"


@as_user_only
def test_limits_size_the_guest_and_usage_is_what_it_costs(cordon, converse):
    talk = converse(cpus=2).start(limits={"memory_bytes": 200 * MIB, "cpu_millis": 500})
    assert talk.out("nproc") == "1\n"
    available = int(talk.out("awk '/MemAvailable/ { print $2 }' /proc/meminfo")) * 1024
    assert 200 * MIB < available < talk.details["memory_bytes"] < 450 * MIB
    controllers = talk.out("cat /sys/fs/cgroup/outpost/cgroup.controllers")
    assert controllers.split() == ["cpu", "memory", "pids"]

    before = converse().call("usage", ids=["one", "unknown"])
    talk.out("dd if=/dev/zero of=/tmp/ballast bs=1M count=100")
    after = converse().call("usage", ids=["one"])
    assert list(before) == ["one"]
    assert after["one"]["cpu_ms"] > before["one"]["cpu_ms"] > 0
    assert after["one"]["memory_bytes"] > before["one"]["memory_bytes"] + 50 * MIB


@pytest.mark.parametrize("how", ["hang up", "outpost", "driver", "qemu", "destroy"])
def test_the_guest_leaves_nothing_behind(cordon, converse, how):
    talk = converse().start(mount(cordon.project))
    assert talk.out("echo up") == "up\n"
    started, later = processes(talk.process.pid), converse()
    assert later.call("list") == [{"id": "one", "digest": DIGEST}]
    if how == "hang up":
        talk.socket.sendall(b"sleep 300\n")
        talk.close()
    elif how == "outpost":
        talk.socket.sendall(b"printf 'com\\033[2Jplaint\\n' >&2; exit\n")
    elif how == "destroy":
        os.kill(qemu_of(talk.process.pid), signal.SIGSTOP)
        later.call("destroy", id="one")
        assert not any(map(is_alive, started))
    else:
        os.kill(qemu_of(talk.process.pid) if how == "qemu" else talk.process.pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, started)), "the guest to go")
    said = cordon.finish(talk.process, code=None).err
    if how == "outpost":
        assert "microvm one: com" in said and "plaint" in said and "\033" not in said
    later.call("destroy", id="one")
    assert later.call("list") == []
    assert not list(cordon.root.glob("*/places.1/*"))
    assert str(cordon.root) not in Path("/proc/self/mountinfo").read_text()


@as_user_only
def test_what_a_guest_adds_to_the_log_is_bounded(cordon, converse):
    talk = converse().start()
    talk.socket.sendall(b"head -c 20000 /dev/zero | tr '\\0' x >&2; seq 5000 >&2; exit\n")
    said = cordon.finish(talk.process).err
    assert 16000 < said.count("x") < 18000
    assert max(map(len, said.splitlines())) < 2100


@as_user_only
def test_a_guest_that_does_not_boot_says_why(cordon, converse):
    talk = converse(kernel=str(cordon.write("kernel", "not a kernel\n" * 1000)))
    assert "result" in talk.create()
    error = talk.ask("stream", id="one")["error"]["data"]
    assert error["code"] == "driver_failed"
    assert "the guest did not start: qemu" in error["message"]
    eventually(lambda: not processes(talk.process.pid), "the file servers to go")


@as_user_only
def test_the_boot_files_are_made_again_only_for_another_program(cordon, converse, programs):
    def initramfs(sandbox):
        assert "result" in converse().create(sandbox=sandbox)
        (found,) = cordon.root.glob("*/boot/*/initramfs")
        return found, found.stat().st_ctime_ns

    first = initramfs("one")
    assert initramfs("two") == first
    cordon.write(programs / "cordon-init", "upgraded")
    assert b"upgraded" in initramfs("three")[0].read_bytes()


@as_user_only
@pytest.mark.parametrize(
    ("options", "message", "hint"),
    [
        ({"qemu": "/usr/bin/absent"}, "cannot run /usr/bin/absent", "apt install qemu-system-x86"),
        ({"virtiofsd": "/usr/bin/absent"}, "cannot run /usr/bin/absent", "apt install virtiofsd"),
        ({"kernel": "/boot/absent"}, "the kernel /boot/absent", "apt install linux-image"),
        ({"modules": "/usr/share"}, "/usr/share/modules.builtin", "apt install linux-image"),
        ({"qemu": "qemu"}, "`qemu` must be an absolute path", "node.yaml"),
        ({"memory": "1Mi"}, "`memory` must be", "node.yaml"),
        ({"cpus": "many"}, "`cpus` must be", "node.yaml"),
        ({"accelerator": "xen"}, "must be kvm or tcg", "node.yaml"),
        ({"network": True}, "`network` is unknown", "node.yaml"),
    ],
)
def test_what_is_missing_or_wrong_is_named(converse, options, message, hint):
    assert "unavailable" not in converse().offer
    talk = converse(**options)
    assert message in talk.offer["unavailable"]["message"]
    assert hint in talk.offer["unavailable"]["hint"]
    assert talk.create()["error"]["data"]["code"] == "driver_unavailable"
    assert talk.call("list") == []


# Through the cordon command


@pytest.fixture
def placed(stage, account):
    with closing(PlacedCordon(stage, account, "microvm", microvm.settings(stage))) as cordon:
        yield cordon


def end_receipt(cordon, name):
    return cordon("receipts", name, "--json").json()[-1]


def test_limits_hold_with_no_cgroup_of_the_hosts(placed):
    hog = "dd if=/dev/zero of=/dev/null count=1 bs="
    script = f"{hog}32M; echo fits; exec {hog}96M"
    assert placed.sh(script, "--name", "hog", "--memory", "64Mi", code=137).out == "fits\n"
    assert end_receipt(placed, "hog")["reason"] == "memory"

    placed.detach("job", "--pids", "16", "--cpu", "0.5")
    assert placed.exec("job", "cat /sys/fs/cgroup/cpu.max").out == "50000 100000\n"
    forks = "for i in $(seq {}); do sleep 5 & done"
    assert placed.succeeds("job", forks.format(4))
    assert not placed.succeeds("job", forks.format(24))


def test_a_secret_never_enters_the_guests_memory(placed, cleanup, tmp_path):
    authority, secret = Authority(tmp_path), "sk-" + secrets.token_hex(20)
    configure(placed, authority)
    api = cleanup.enter_context(closing(Mirror(tmp_path, certificate=authority.issue())))
    host = f"{HOST}:{api.port}"
    placed("provider", "add", "api", "--host", host, "--from-env", "KEY", env={"KEY": secret})
    placed.detach("job", "--provider", "api", "--memory", "64Mi")
    echoed = placed.exec("job", f'curl -sS -H "Authorization: Bearer $KEY" https://{host}').out
    assert api.seen[0]["headers"]["Authorization"] == f"Bearer {secret}"

    driver = min(pid for pid, name in placed.processes().items() if "microvm" in name)
    held = Path(f"/proc/{qemu_of(os.getsid(driver))}/fd").iterdir()
    (memory,) = [fd.read_bytes() for fd in held if "memfd" in os.readlink(fd)]
    assert (echoed.split()[1].encode() in memory, secret.encode() in memory) == (True, False)


def test_a_subscriptions_token_is_not_let_into_a_guest(cordon):
    login = ("--agent", "codex", "--login")
    assert "[driver_cannot_enforce]" in cordon.sh("true", *login, code=125).err
    cordon.sh("true", *login, "--on", "native")


@as_user_only
def test_a_kernel_is_unpacked_as_the_manual_says(cordon, stage, cleanup):
    """apt only names the package's file, which is then packed from the tests' copy of it."""
    options = microvm.settings(stage)["options"]
    release = guest.kernel().name.removeprefix("vmlinuz-")
    download, extract = manual.commands("drivers.md", "apt download")
    download = download.replace("VERSION-cloud-amd64", release)
    file = cordon.host(f"{download} --print-uris").out.split()[1]
    control = "Package: it\nVersion: 1\nArchitecture: all\nMaintainer: it\nDescription: it\n"
    tree = cordon.write(cordon.outside / "tree/DEBIAN/control", control).parents[1]
    shutil.copytree(options["modules"], tree / "lib/modules" / release)
    shutil.copy(guest.kernel(), cordon.account.mkdir(tree / "boot"))
    cordon.command(["dpkg-deb", "--build", "-Znone", tree, file])
    cordon.host(extract)

    (kernel,), (modules,) = (cordon.home.glob(f"guest/{at}/*") for at in ("boot", "lib/modules"))
    entry = {"options": options | {"kernel": str(kernel), "modules": str(modules)}}
    placed = cleanup.enter_context(closing(PlacedCordon(stage, cordon.account, "microvm", entry)))
    assert placed.sh("uname -r", timeout=300).out == f"{release}\n"
