"""Cordon's own SDKs, installed into a fresh project from a clone that is then removed."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.cordon import IDENTITY, Word
from harness.sdks import fetch
from harness.stage import CHECKOUT

NPM_INSTALL = ("npm", "install", "--loglevel=error", "--no-audit", "--no-fund", "--prefer-offline")


@contextmanager
def _clone() -> Iterator[str]:
    """What the SDKs are made from, as the work tree has it now."""
    with tempfile.TemporaryDirectory() as clone:
        built = shutil.ignore_patterns("dist", "__pycache__")
        shutil.copytree(CHECKOUT / "sdk", Path(clone, "sdk"), ignore=built)
        for name in ("package.json", ".gitignore"):
            shutil.copy(CHECKOUT / name, clone)
        git = [
            "git",
            "-C",
            clone,
            "-c",
            f"user.name={IDENTITY[0]}",
            "-c",
            f"user.email={IDENTITY[1]}",
        ]
        for words in ("init", "-qb", "main"), ("add", "."), ("commit", "-qm", "first"):
            subprocess.run([*git, *words], check=True)
        yield clone


def _install_beside_a_clone(project: Path, command: str) -> None:
    """Runs a reader's command in the project, with the clone as ./cordon."""
    with _clone() as clone:
        shutil.copytree(clone, project / "cordon")
    fetch("bash", "-ec", f'cd "$0"; PATH=$0/venv/bin:$PATH; {command}', project)
    shutil.rmtree(project / "cordon")


class Python:
    name, suffix = "Python", "py"

    def __init__(self, project: Path, command: str | None = None):
        self.project = project
        fetch("/usr/bin/python3", "-m", "venv", project / "venv")
        if command:
            _install_beside_a_clone(project, command)
            return
        with _clone() as clone:
            url = f"git+file://{clone}#subdirectory=sdk/python"
            fetch(project / "venv/bin/pip", "install", "--quiet", url)

    def build(self, name: str, source: str) -> list[Word]:
        """Adds a program to the project, and gives the command that runs it."""
        (self.project / f"{name}.py").write_text(source)
        return [self.project / "venv/bin/python", self.project / f"{name}.py"]


class TypeScript:
    name, suffix = "TypeScript", "ts"

    def __init__(self, project: Path, command: str | None = None):
        self.project = project
        project.mkdir()
        (project / "package.json").write_text('{"type": "module"}\n')
        pins = json.loads((CHECKOUT / "tests/lint-package.json").read_text())["dependencies"]
        compiler = [f"{name}@{pins[name]}" for name in ("typescript", "@types/node")]
        if command:
            fetch(*NPM_INSTALL, "--prefix", project, *compiler)
            _install_beside_a_clone(project, command)
            return
        with _clone() as clone:
            fetch(*NPM_INSTALL, "--prefix", project, f"git+file://{clone}", *compiler)

    def build(self, name: str, source: str) -> list[Word]:
        """Compiles under --strict, which tests the types that the package ships."""
        (self.project / f"{name}.ts").write_text(source)
        flags = ["--strict", "--target", "es2022", "--lib", "es2022", "--module", "nodenext"]
        tsc = ["node", "node_modules/.bin/tsc", *flags, f"{name}.ts"]
        subprocess.run(tsc, cwd=self.project, check=True)
        return ["node", self.project / f"{name}.js"]
