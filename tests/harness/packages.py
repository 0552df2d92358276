"""Packages, laid out on a Site as their registry would serve them."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from pathlib import Path
from typing import Any

from harness.servers import HOST, Site


def url(site: Site, path: str) -> str:
    return f"https://{HOST}:{site.port}/{path}"


def write_tarball(path: Path, top: str, files: dict[str, str]) -> None:
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


def publish_to_npm(site: Site, manifest: dict[str, Any], files: dict[str, str]) -> None:
    tarball = site.directory / f"{manifest['name']}.tgz"
    write_tarball(tarball, "package", {"package.json": json.dumps(manifest), **files})
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    dist = {"tarball": url(site, f"{manifest['name']}.tgz"), "integrity": f"sha512-{digest}"}
    versions = {manifest["version"]: {**manifest, "dist": dist}}
    document = {"name": manifest["name"], "dist-tags": {"latest": manifest["version"]}}
    times = {manifest["version"]: "2020-01-01T00:00:00Z"}  # Yarn takes nothing new, or undated
    document |= {"versions": versions, "time": times}
    (site.directory / manifest["name"]).write_text(json.dumps(document))


def publish_wheel(site: Site, name: str, source: str) -> None:
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    directory = site.directory / "simple" / name  # its listing is a valid index page
    directory.mkdir(parents=True)
    with zipfile.ZipFile(directory / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
