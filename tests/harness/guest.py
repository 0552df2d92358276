"""Boots Debian's cloud kernel under emulation, and runs tests/guest/init in it.

The guest's root is a disk image made of this machine's own Debian packages, and kept in .cache. The
build and the tests arrive as a tar archive on a second disk. There is no network device.

With --engines the root also has Podman and Docker, and only the tests of those are run.
"""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from harness.stage import CHECKOUT

CACHE = CHECKOUT / ".cache/guest"
BUILD = Path(os.environ.get("CORDON_BUILD", CHECKOUT / "build"))
KERNEL = "linux-image-cloud-amd64"
PACKAGES = (
    "bash dash coreutils findutils grep sed mawk tar mount util-linux libc-bin git curl"
    " openssl python3-pytest python3-cryptography systemd dbus dbus-user-session"
)
ENGINES = "podman runc uidmap busybox-static"
NOT_INSTALLED = "docker.io containerd crun libyajl2"  # for the guest alone: two would start daemons
LEFT_OUT = re.compile(r"/usr/share/(doc|man|info|locale|perl|zoneinfo)|/usr/lib/[^/]+/(perl|gconv)")
PATIENCE = 3600  # seconds
VERDICT = re.compile(r"guest: status (\d+)")

FILES = {
    "init": """#!/bin/sh -e
mountpoint -q /dev || mount -t devtmpfs none /dev
tar -xf /dev/nvme0n2 -C /cordon --no-same-owner
exec /cordon/tests/guest/init
""",
    "etc/passwd": """root:x:0:0::/root:/bin/sh
messagebus:x:100:100::/:/bin/false
cordon-test:x:1000:1000::/home/cordon-test:/bin/sh
""",
    "etc/group": "root:x:0:\ntty:x:5:\nmessagebus:x:100:\ncordon-test:x:1000:\n",
    "etc/subuid": "cordon-test:100000:65536\n",
    "etc/subgid": "cordon-test:100000:65536\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/resolv.conf": "",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
}


def output(*argv: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout


def unpack(package: str, root: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        output("apt-get", "-qq", "download", package, cwd=Path(scratch))
        tar = 'dpkg-deb --fsys-tarfile "$0"/*.deb | tar -x --keep-directory-symlink -C "$1"'
        output("sh", "-c", tar, scratch, root)


def kernel() -> Path:
    """Unpacked, and not installed. Its modules are in CACHE/lib/modules."""
    if not (CACHE / "lib").exists():
        name = re.findall(r"Depends: (linux-image-\S+)", output("apt-cache", "depends", KERNEL))[0]
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            unpack(name, Path(scratch))
            shutil.copytree(Path(scratch, "boot"), CACHE / "boot", dirs_exist_ok=True)
            Path(scratch, "lib").rename(CACHE / "lib")
    return max(CACHE.glob("boot/vmlinuz-*"))


def library_packages() -> list[str]:
    linked = output("ldd", BUILD / "cordond", BUILD / "cordon-supervisor", BUILD / "cordon-image")
    names = set(re.findall(r"(\S+) => ", linked))
    owners = output("dpkg-query", "--search", *(f"*/x86_64-linux-gnu/{name}" for name in names))
    return [line.split(":")[0] for line in owners.splitlines()]


def needed_packages(more: str) -> dict[str, str]:
    """PACKAGES and `more`, Cordon's libraries and what they depend on, with their versions."""
    fields = "${db:Status-Status}|${Package}|${Version}|${Provides}|${Pre-Depends},${Depends}\n"
    versions, needs, providers = {}, {}, {}
    for line in output("dpkg-query", "--show", "--showformat", fields).splitlines():
        status, name, version, provides, depends = line.split("|", 4)
        if status == "installed":
            versions[name], needs[name] = version, depends
            providers.update(dict.fromkeys(re.findall(r"(?:^|, )([^ ,]+)", provides), name))
    found: dict[str, str] = {}
    wanted = PACKAGES.split() + more.split() + library_packages()
    while wanted:
        name = wanted.pop()
        name = name if name in versions else providers.get(name, "")
        if name and name not in found:
            found[name] = versions[name]
            wanted += re.findall(r"(?:^|[,|]) *([a-z0-9][^ ,:|]*)", needs[name])
    return found


def copy_packages(packages: list[str], root: Path) -> None:
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    listed = {Path(line) for line in output("dpkg-query", "--listfiles", *packages).splitlines()}
    compiled = {file.parent / "__pycache__" for file in listed if file.suffix == ".py"}
    for file in sorted(listed.union(*(directory.glob("*.pyc") for directory in compiled))):
        if not file.is_absolute() or LEFT_OUT.match(str(file)):
            continue
        target = root / file.parent.resolve().relative_to("/") / file.name
        is_copyable = file.is_symlink() or (file.is_file() and os.access(file, os.R_OK))
        if is_copyable and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, target, follow_symlinks=False)


def add_engines(root: Path) -> None:
    for package in NOT_INSTALLED.split():
        unpack(package, root)
    shutil.copy(max(CACHE.glob("lib/modules/*/kernel/fs/overlayfs/overlay.ko")), root)


def root_disk(engines: bool) -> Path:
    kind = "engines" if engines else "root"
    packages = needed_packages(ENGINES if engines else "")
    recipe = repr(sorted(packages.items())).encode() + Path(__file__).read_bytes()
    disk = CACHE / f"{kind}-{hashlib.sha256(recipe).hexdigest()[:12]}.ext4"
    if disk.exists():
        return disk
    for outdated in CACHE.glob(f"{kind}-*.ext4"):
        outdated.unlink()
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        root, draft = Path(scratch, "root"), Path(scratch, "draft")
        copy_packages(list(packages), root)
        if engines:
            add_engines(root)
        for name in ("cordon", "dev", "home", "proc", "root", "run", "sys", "tmp", "var/tmp"):
            (root / name).mkdir(parents=True, exist_ok=True)
        for name, text in FILES.items():
            (root / name).write_text(text)
        (root / "init").chmod(0o755)
        (root / "usr/bin/awk").symlink_to("mawk")
        output("/sbin/mke2fs", "-qt", "ext4", "-O", "^has_journal", "-d", root, draft, "2G")
        draft.rename(disk)
    return disk


def pack_checkout(archive: Path, arguments: list[str]) -> None:
    words = archive.with_name("arguments")
    words.write_text(f"set -- {shlex.join(arguments)}\n")
    with tarfile.open(archive, "w") as tar:
        for program in filter(Path.is_file, BUILD.glob("cordon*")):
            tar.add(program, f"build/{program.name}")
        for name in ("conftest.py", "e2e", "guest", "harness"):
            tar.add(CHECKOUT / "tests" / name, f"tests/{name}")
        for name in ("deploy/systemd", "docs", "pyproject.toml"):
            tar.add(CHECKOUT / name, name)
        tar.add(words, words.name)


def boot(image: Path, disks: list[Path]) -> int:
    """Gives the status that the guest reports, and 1 if it reports none."""
    argv = ["timeout", "--foreground", str(PATIENCE), "qemu-system-x86_64", "-accel", "tcg"]
    argv += ["-cpu", "qemu64", "-smp", "1", "-m", "1024", "-nodefaults", "-nic", "none"]
    argv += ["-display", "none", "-serial", "stdio", "-no-reboot", "-device", "nvme,serial=disks"]
    for index, disk in enumerate(disks):
        path = str(disk).replace(",", ",,")
        argv += ["-drive", f"file={path},if=none,id=d{index},format=raw,snapshot=on"]
        argv += ["-device", f"nvme-ns,drive=d{index}"]
    options = "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 loglevel=1 panic=-1"
    argv += ["-kernel", str(image), "-append", f"{options} mitigations=off"]
    status = 1
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
        for raw in qemu.stdout or ():
            line = raw.decode(errors="replace").rstrip()
            print(line, flush=True)
            if verdict := VERDICT.search(line):
                status = int(verdict[1])
    return status


def main(arguments: list[str]) -> int:
    os.umask(0o022)
    CACHE.mkdir(parents=True, exist_ok=True)
    image, root = kernel(), root_disk("--engines" in arguments)
    arguments = [word for word in arguments if word != "--engines"]
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        pack_checkout(Path(scratch, "checkout.tar"), arguments)
        status = boot(image, [root, Path(scratch, "checkout.tar")])
    print(f"guest: {'failed' if status else 'passed'} in {time.monotonic() - began:.0f} s")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
