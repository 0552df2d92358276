"""One account's Cordon: a fresh home, Cordon directory and Git project, and ways to act in them."""

import json
import os
import re
import select
import signal
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harness.accounts import Account
from harness.stage import remove_tree

T = TypeVar("T")
Word = str | bytes | Path

PATIENCE = 60.0  # seconds; only a hang should ever use them up
SYSTEM_PATH = "/usr/bin:/bin"
IDENTITY = ("Ada Tester", "ada@example.test")
SANITIZER_REPORT = re.compile(rb"==\d+==.*Sanitizer|\w+Sanitizer:|: runtime error: ")


def eventually(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


def is_alive(pid: int) -> bool:
    """False for a zombie too: an orphan's new parent may be slow to reap it."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def read_line(child: subprocess.Popen[bytes]) -> str:
    """The next line of a running process's output."""
    assert child.stdout
    assert select.select([child.stdout], [], [], PATIENCE)[0], f"no output from {child.args!r}"
    return child.stdout.readline().decode()


@dataclass(repr=False)
class Result:
    command: str
    code: int
    stdout: bytes
    stderr: bytes

    @property
    def out(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def err(self) -> str:
        return self.stderr.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.stdout)

    def __repr__(self) -> str:
        output = f"stdout: {self.out[-3000:]}\nstderr: {self.err[-3000:]}"
        return f"<{self.command[:600]}\nexit {self.code}\n{output}>"


class Cordon:
    """Calling it runs the `cordon` command.

    Every method that runs something to its end takes the options of `command`. Above all it
    fails the test unless the exit status is `code`, which is 0 by default; None accepts any.
    """

    driver = "native"

    def __init__(self, stage: Path, account: Account):
        self.account = account
        self.root = Path(tempfile.mkdtemp(prefix="", dir=stage))
        self.root.chmod(0o755)
        account.give(self.root)
        self.home = account.mkdir(self.root / "home")
        self.outside = account.mkdir(self.root / "outside")  # granted by nothing
        self.config = self.root / "cordon/config"
        self.state = self.root / "cordon/state"
        self.sockets = self.root / "cordon/run"
        # Links of its own tell this instance's processes from those of tests running beside it.
        self.bin = account.mkdir(self.root / "bin")
        for program in (stage / "bin").iterdir():
            os.link(program, self.bin / program.name)
        self.program = self.bin / "cordon"
        self.env = {
            "PATH": f"{self.bin}:{SYSTEM_PATH}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "CORDON_HOME": str(self.root / "cordon"),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "exitcode=86"),
            "UBSAN_OPTIONS": os.environ.get("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1"),
        }
        self._children: list[subprocess.Popen[bytes]] = []
        self._directories = [self.root]
        self._diagnostics: list[bytes | bytearray] = []
        self.write(
            self.home / ".gitconfig", "[user]\n\tname = {}\n\temail = {}\n".format(*IDENTITY)
        )
        self.project = self.repository(self.home / "project")

    # Files on the host. A relative path is in the project.

    def write(self, path: Path | str, content: str | bytes, mode: int = 0o644) -> Path:
        """Writes a file that the account owns. Text is dedented."""
        path = Path(path) if Path(path).is_absolute() else self.project / path
        self.account.mkdir(path.parent)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        path.chmod(mode)
        self.account.give(path)
        return path

    def read(self, path: Path | str) -> str:
        return (self.project / path).read_text()

    def repository(self, path: Path) -> Path:
        """Makes a Git repository with one commit, of README, on `main`."""
        self.write(path / "README", "hello\n")
        self.host("git init -qb main && git add README && git commit -qm first", cwd=path)
        return path

    def directory_in(self, parent: str) -> Path:
        """A directory of the account's in a shared place such as /tmp, removed at the end."""
        path = Path(tempfile.mkdtemp(prefix="cordon-test.", dir=parent))
        self.account.give(path)
        self._directories.append(path)
        return path

    def policy(self, text: str) -> list[str]:
        """Saves a policy outside the project, and gives the flags that select it."""
        count = len(list(self.root.glob("policy-*.yaml")))
        return ["--policy", str(self.write(self.root / f"policy-{count}.yaml", text))]

    def pin(self, hosts: Mapping[str, str]) -> None:
        """Sets `hosts` in node.yaml. Call it before the first sandbox starts."""
        self.write(self.config / "node.yaml", f"hosts: {json.dumps(hosts)}\n")

    # Any process, on the host

    def spawn(
        self,
        argv: Sequence[Word],
        *,
        cwd: Path | str | None = None,
        env: Mapping[str, str | None] | None = None,
        **popen: Any,
    ) -> subprocess.Popen[bytes]:
        """Starts a process as the account, on pipes. `env` adds variables; None removes one."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        defaults = {**pipes, "umask": 0o022, "bufsize": 0, "start_new_session": True}
        child = subprocess.Popen(
            argv,
            cwd=cwd or self.project,
            env={k: v for k, v in {**self.env, **(env or {})}.items() if v is not None},
            **{**defaults, **self.account.credentials, **popen},
        )
        self._children.append(child)
        return child

    def finish(
        self,
        child: subprocess.Popen[bytes],
        *,
        code: int | None = 0,
        input: bytes | None = None,
        timeout: float = PATIENCE,
    ) -> Result:
        """Waits for a process from `spawn`, and collects the rest of its output."""
        stdout, stderr = child.communicate(input, timeout)
        self._children.remove(child)
        result = Result(str(child.args), child.wait(), stdout or b"", stderr or b"")
        self.watch(result.stdout)
        self.watch(result.stderr)
        assert code is None or result.code == code, f"expected exit {code} from {result}"
        return result

    def command(
        self,
        argv: Sequence[Word],
        *,
        code: int | None = 0,
        input: bytes | None = None,
        timeout: float = PATIENCE,
        **options: Any,
    ) -> Result:
        """`spawn`, then `finish`. Without `input`, standard input is /dev/null."""
        if input is None:
            options.setdefault("stdin", subprocess.DEVNULL)
        return self.finish(self.spawn(argv, **options), code=code, input=input, timeout=timeout)

    def host(self, script: str, **options: Any) -> Result:
        """Runs a script outside any sandbox, under `bash -e`, with `cordon` on its PATH."""
        return self.command(["bash", "-ec", textwrap.dedent(script)], **options)

    # The cordon command

    def __call__(self, *args: Word, **options: Any) -> Result:
        return self.command([self.program, *args], **options)

    def start(self, *args: Word, **options: Any) -> subprocess.Popen[bytes]:
        return self.spawn([self.program, *args], **options)

    def sh(self, script: str, *flags: Word, **options: Any) -> Result:
        """Runs a script under `sh -e` in a new sandbox."""
        return self("run", *flags, "--", "sh", "-ec", textwrap.dedent(script), **options)

    def python(self, source: str, *flags: Word, **options: Any) -> Result:
        return self("run", *flags, "--", "python3", "-ISc", textwrap.dedent(source), **options)

    def detach(self, name: str, *flags: Word, script: str = "exec sleep 300") -> None:
        self.sh(script, "-d", "--name", name, *flags)

    def exec(self, name: str, script: str, **options: Any) -> Result:
        return self("exec", name, "--", "sh", "-ec", textwrap.dedent(script), **options)

    def succeeds(self, name: str, script: str) -> bool:
        """Whether a script succeeds in a running sandbox. That it could not be run is a failure."""
        result = self.exec(name, script, code=None)
        assert result.code not in (125, 126, 127), result
        return result.code == 0

    def inspect(self, name: str) -> Any:
        return self("inspect", name, "--json").json()

    def audit(self, name: str) -> list[Any]:
        return [json.loads(line) for line in self("audit", name, "--json").out.splitlines()]

    def is_sanitized(self) -> bool:
        """Then no program is static, and freed memory is kept back, so sizes mean nothing."""
        return b"__asan_init" in (self.bin / "cordon-supervisor").read_bytes()

    def node_pid(self) -> int:
        return int(self("node", "status", "--json").json()["pid"])

    def processes(self) -> dict[int, str]:
        """The program's name for each live process that runs one of this instance's programs."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                try:
                    program = os.readlink(entry / "exe")
                except PermissionError:  # it is not dumpable
                    program = os.fsdecode((entry / "cmdline").read_bytes().split(b"\0")[0])
                if Path(program).parent == self.bin:
                    found[int(entry.name)] = Path(program).name
        return found

    # The end

    def watch(self, output: bytes | bytearray) -> None:
        """Has `output` searched for sanitizer reports at the end."""
        self._diagnostics.append(output)

    def close(self) -> None:
        """Ends what was started and removes its files. Fails on any sanitizer's report."""
        try:
            self._end_children()
            self._end_node()
        finally:
            for pid in self.processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            eventually(lambda: not self.processes(), "killed processes to go")
            for log in self.root.rglob("node.log"):
                self.watch(log.read_bytes())
                print(log.read_text(errors="replace"), end="")
            for directory in self._directories:
                remove_tree(directory)
        for output in self._diagnostics:
            if found := SANITIZER_REPORT.search(output):
                report = output[max(found.start() - 200, 0) :][:8000].decode(errors="replace")
                raise AssertionError(f"a sanitizer reported:\n{report}")

    def _end_children(self) -> None:
        for child in list(self._children):
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            if child.stderr and not child.stderr.closed:
                os.set_blocking(child.stderr.fileno(), False)
                self.watch(child.stderr.read() or b"")
            for stream in filter(None, (child.stdin, child.stdout, child.stderr)):
                stream.close()

    def _end_node(self) -> None:
        """An orderly end, so that the leak checker gets its turn in every process."""
        if not self.processes():
            return
        for sandbox in self("ps", "--json", cwd=self.root).json():
            self("rm", "--force", sandbox["name"], cwd=self.root, code=None)
        self("node", "stop", cwd=self.root)
        eventually(lambda: not self.processes(), "Cordon's processes to leave")
