"""Cordon's own SDKs, installed into a fresh project from a clone that is then removed."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from harness.cordon import IDENTITY, Word
from harness.sdks import fetch
from harness.stage import CHECKOUT

Origin = Literal["git", "path"]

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


class Python:
    name, suffix = "Python", "py"

    def __init__(self, project: Path, origin: Origin = "git"):
        self.project = project
        fetch("/usr/bin/python3", "-m", "venv", project / "venv")
        with _clone() as clone:
            url = f"git+file://{clone}#subdirectory=sdk/python"
            source = url if origin == "git" else f"{clone}/sdk/python"
            fetch(project / "venv/bin/pip", "install", "--quiet", source)

    def build(self, name: str, source: str) -> list[Word]:
        """Adds a program to the project, and gives the command that runs it."""
        (self.project / f"{name}.py").write_text(source)
        return [self.project / "venv/bin/python", self.project / f"{name}.py"]


class TypeScript:
    name, suffix = "TypeScript", "ts"

    def __init__(self, project: Path, origin: Origin = "git"):
        self.project = project
        project.mkdir()
        (project / "package.json").write_text('{"type": "module"}\n')
        pins = json.loads((CHECKOUT / "tests/lint-package.json").read_text())["dependencies"]
        compiler = [f"{name}@{pins[name]}" for name in ("typescript", "@types/node")]
        with _clone() as clone:
            source = [f"git+file://{clone}"] if origin == "git" else ["--install-links", clone]
            fetch(*NPM_INSTALL, "--prefix", project, *source, *compiler)

    def build(self, name: str, source: str) -> list[Word]:
        """Compiles under --strict, which tests the types that the package ships."""
        (self.project / f"{name}.ts").write_text(source)
        flags = ["--strict", "--target", "es2022", "--lib", "es2022", "--module", "nodenext"]
        tsc = ["node", "node_modules/.bin/tsc", *flags, f"{name}.ts"]
        subprocess.run(tsc, cwd=self.project, check=True)
        return ["node", self.project / f"{name}.js"]
