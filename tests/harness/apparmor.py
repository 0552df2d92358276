"""AppArmor's parser from a later Debian, since Debian 12's is too old for Cordon's profile.

Run as a program, this unpacks it in .cache. It is not installed, and loads nothing into the kernel.
"""

import tempfile
from pathlib import Path

from harness.kubelet import unpack_packages
from harness.stage import CHECKOUT

ROOT = CHECKOUT / ".cache/apparmor"
PACKAGES = "apparmor libc6 libzstd1"


def checking_parser() -> list[str]:
    """The command that compiles a profile, and stops short of loading it."""
    (loader,) = ROOT.glob("usr/lib/*/ld-linux*")
    parser = [loader, "--library-path", loader.parent, ROOT / "usr/sbin/apparmor_parser"]
    options = ["--config-file=/dev/null", f"--base={ROOT}/etc/apparmor.d", "--skip-cache"]
    return [*map(str, parser), *options, "--skip-kernel-load"]


if __name__ == "__main__":
    ROOT.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT.parent) as scratch:
        unpack_packages(Path(scratch), Path(scratch, "root"), PACKAGES)
        Path(scratch, "root").rename(ROOT)
