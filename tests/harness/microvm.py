"""Debian's cloud kernel for the `microvm` driver, always under emulation."""

import shutil
from pathlib import Path
from typing import Any

from harness import guest

MODULE_FOLDERS = ("drivers/virtio", "drivers/char", "fs/fuse", "fs/overlayfs")


def settings(stage: Path) -> dict[str, Any]:
    """The entry `drivers.microvm` of node.yaml. The files are copied where all can read them."""
    kernel, modules = stage / "microvm/kernel", stage / "microvm/modules"
    if not kernel.exists():
        image = guest.kernel()
        source = guest.CACHE / "lib/modules" / image.name.removeprefix("vmlinuz-")
        for folder in MODULE_FOLDERS:
            shutil.copytree(source / "kernel" / folder, modules / "kernel" / folder)
        shutil.copy(source / "modules.builtin", modules)
        shutil.copy(image, kernel)
    options = {"kernel": str(kernel), "modules": str(modules), "accelerator": "tcg"}
    return {"options": {**options, "cpus": 1, "memory": "1Gi"}}
