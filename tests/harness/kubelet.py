"""A real kubelet and containerd, in a QEMU guest: a kubelet rewrites its machine's settings.

The guest's only network is a tap device in the caller's network namespace, which must be private.
"""

import hashlib
import json
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import guest
from harness.cordon import eventually
from harness.guest import output
from harness.stage import CHECKOUT

GATEWAY, ADDRESS, PODS = "10.213.0.1", "10.213.0.2", "10.214.0.0/24"
PAUSE = "example.test/pause"
INIT = CHECKOUT / "tests/cluster/init"
SUITE = "forky"  # the first Debian whose containerd can give a pod a user namespace
PACKAGES = "busybox-static libc6 libseccomp2 runc containerd containernetworking-plugins"
MODULES = (
    "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci failover"
    " net_failover virtio_net veth overlay"
)
PATIENCE = 600  # seconds

CONTAINERD = f"""version = 3
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "{PAUSE}:latest"
[plugins."io.containerd.cri.v1.runtime".cni]
bin_dirs = ["/usr/lib/cni"]
"""
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "ptp",
            "ipam": {"type": "host-local", "subnet": PODS, "routes": [{"dst": "0.0.0.0/0"}]},
        }
    ],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": "/etc/ca.pem"}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "tlsCertFile": "/etc/kubelet.pem",
    "tlsPrivateKeyFile": "/etc/kubelet.key",
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "runtimeRequestTimeout": "10m",
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "50Mi"},
}


def unpack_packages(scratch: Path, root: Path, packages: str) -> None:
    """From this machine's mirror, and without a change to its own lists."""
    targets = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirror = output("apt-get", *targets).split()[0]
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (scratch / "sources.list").write_text(f"deb [signed-by={keys}] {mirror} {SUITE} main\n")
    apt = ["apt-get", "-qq", "-oAPT::Sandbox::User=root", "-oDir::State::Status=/dev/null"]
    apt += [f"-oDir::Etc::SourceList={scratch}/sources.list"]
    for name in ("State::Lists", "Cache", "Etc::SourceParts"):
        apt += [f"-oDir::{name}={tempfile.mkdtemp(dir=scratch)}"]
    output(*apt, "update")
    output(*apt, "download", *packages.split(), cwd=scratch)
    for package in scratch.glob("*.deb"):
        output("dpkg-deb", "--extract", package, root)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")


def root_disk(kubelet: Path) -> Path:
    recipe = repr((kubelet.stat().st_size, SUITE, PACKAGES, MODULES)).encode() + INIT.read_bytes()
    disk = guest.CACHE / f"kubelet-{hashlib.sha256(recipe).hexdigest()[:12]}.ext4"
    if disk.exists():
        return disk
    for outdated in guest.CACHE.glob("kubelet-*.ext4"):
        outdated.unlink()
    with tempfile.TemporaryDirectory(dir=guest.CACHE) as scratch:
        root, draft = Path(scratch, "root"), Path(scratch, "draft")
        for name in ("dev", "modules", "proc", "run", "sys", "tmp", "var/log"):
            (root / name).mkdir(parents=True)
        unpack_packages(Path(scratch), root, PACKAGES)
        for index, name in enumerate(MODULES.split()):
            module = max(guest.CACHE.glob(f"lib/modules/**/{name}.ko"))
            shutil.copy(module, root / f"modules/{index:02}-{name}.ko")
        shutil.copy(kubelet, root / "usr/bin")
        shutil.copy(INIT, root)
        output("/sbin/mke2fs", "-qt", "ext4", "-O", "^has_journal", "-d", root, draft, "8G")
        draft.rename(disk)
    return disk


def shell(command: str, input: bytes = b"") -> str:
    """Runs one line in the guest, as root. It must succeed."""
    with socket.create_connection((ADDRESS, 23), PATIENCE) as connection:
        connection.sendall(f"{command}\n".encode() + input)
        connection.shutdown(socket.SHUT_WR)
        text, _, status = connection.makefile(errors="replace").read().rpartition("\n")
    assert status == "0", f"{command}: {text}"
    return text


def put(path: str, content: Any) -> None:
    text = content if isinstance(content, str) else json.dumps(content)
    shell(f"mkdir -p {Path(path).parent}; cat >{path}", text.encode())


def load(archive: Path, name: str) -> None:
    """The image is then known as NAME:latest."""
    shell(f"ctr -n k8s.io images import --base-name {name} -", archive.read_bytes())


def is_up() -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((ADDRESS, 23)) == 0


def boot(disk: Path, log: Path, stack: ExitStack) -> None:
    kernel, path = guest.kernel(), str(disk).replace(",", ",,")
    output("ip", "tuntap", "add", "guest", "mode", "tap")
    output("ip", "address", "add", f"{GATEWAY}/24", "dev", "guest")
    output("ip", "link", "set", "guest", "up")
    output("ip", "route", "add", PODS, "via", ADDRESS)
    options = "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 quiet mitigations=off"
    options += " tsc=reliable"  # Go reads the clock all the time, and any other is slow to emulate
    argv = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64", "-smp", "1", "-m", "3072"]
    argv += ["-nodefaults", "-display", "none", "-serial", f"file:{log}", "-no-reboot"]
    argv += ["-drive", f"file={path},if=none,id=root,format=raw,snapshot=on"]
    argv += ["-device", "nvme,serial=root,drive=root"]
    argv += ["-netdev", "tap,id=tap,ifname=guest,script=no,downscript=no"]
    argv += ["-device", "virtio-net-pci,netdev=tap,romfile="]
    argv += ["-kernel", str(kernel), "-append", f"{options} address={ADDRESS} gateway={GATEWAY}"]
    qemu = subprocess.Popen(argv, stdin=subprocess.DEVNULL)
    stack.callback(qemu.wait)
    stack.callback(qemu.kill)


def start(files: dict[str, Any], pause: Path) -> None:
    """`files` has the kubeconfig and the certificates, by their names in /etc."""
    eventually(is_up, "the guest", PATIENCE)
    ours = {
        "containerd/config.toml": CONTAINERD,
        "cni/net.d/pods.conflist": NETWORK,
        "kubelet.json": KUBELET,
        "passwd": "root:x:0:0::/:/bin/sh\n",
        "hosts": "127.0.0.1 localhost\n",
        "resolv.conf": "",
        "machine-id": "0123456789abcdef0123456789abcdef\n",
    }
    for name, content in (ours | files).items():
        put(f"/etc/{name}", content)
    shell("GOGC=400 containerd >/var/log/containerd 2>&1 </dev/null &")
    shell("until [ -S /run/containerd/containerd.sock ]; do sleep 1; done")
    load(pause, PAUSE)
    flags = f"--config=/etc/kubelet.json --kubeconfig=/etc/kubeconfig --node-ip={ADDRESS}"
    flags += " --housekeeping-interval=1m"
    shell(f"GOGC=400 kubelet {flags} >/var/log/kubelet 2>&1 </dev/null &")
