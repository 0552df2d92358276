"""A caller's options and environment, as the members of a request."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar

from cordon._errors import CordonError
from cordon._node import Node, Word, given
from cordon.models import Bytes

T = TypeVar("T")
PolicyText = Mapping[str, Any] | str
"""A policy as data, or as YAML."""


class LaunchOptions(TypedDict, total=False):
    """The options of `cordon run`."""

    name: str
    workdir: Word  # the current directory by default
    policy: PolicyText
    policy_files: Sequence[Word]
    profile: Literal["workspace-write", "read-only", "review"]
    allow: Sequence[str]
    providers: Sequence[str]
    env: Mapping[str, Word]  # stored with the sandbox
    pass_env: Sequence[str]  # variables of yours, of which only the names are stored
    publish: Sequence[int | str]
    expose: Sequence[int]
    agent: str
    login: bool | str  # or an account's name
    ssh_agent: bool
    image: str
    on: str  # a driver
    cpu: float
    memory: int | str  # bytes, or as "4Gi"
    pids: int
    timeout: float | str  # seconds, or as "2h"


AS_TYPED = ("name", "profile", "agent", "image", "cpu", "memory", "pids", "timeout")
LISTS = ("allow", "providers", "publish", "expose")


def encode(word: Word) -> Bytes:
    raw = os.fsencode(word)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return list(raw)


def listed(items: Iterable[T]) -> list[T]:
    """A string is a sequence too, and its letters would be taken for the items."""
    if isinstance(items, str | bytes):
        hint = 'give a list, even of one; a shell line is ["sh", "-c", LINE]'
        raise CordonError("usage", "a string stands where a list belongs", hint)
    return list(items)


def texts(items: Iterable[object]) -> list[str]:
    return [str(item) for item in listed(items)]


def words(items: Iterable[Word]) -> list[Bytes]:
    return [encode(item) for item in listed(items)]


def _lookup(names: Iterable[str]) -> dict[str, str]:
    """A trailing * makes a name a prefix."""
    wanted = set(names)
    prefixes = tuple(name[:-1] for name in wanted if name.endswith("*"))
    present = (name for name in list(os.environ) if name in wanted or name.startswith(prefixes))
    return {name: os.environ[name] for name in present} if wanted else {}


def _check_names(names: Iterable[str]) -> list[str]:
    for name in (checked := listed(names)):
        if not re.fullmatch(r"[^=*\s]+", name):
            hint = "a name has no space, '=' or '*' in it"
            raise CordonError("usage", "that is not a variable's name", hint)
    return checked


def _entries(variables: Mapping[str, Word]) -> list[str]:
    for name, value in variables.items():
        if not isinstance(value, str | bytes | os.PathLike):
            raise CordonError("usage", f"the value of {name} is not text", "pass it through str()")
    return [f"{name}={os.fsdecode(value)}" for name, value in variables.items()]


def umask() -> int:
    """os.umask would change it under other threads."""
    with open("/proc/self/status", "rb", buffering=0) as status:
        return int(status.read(256).partition(b"\nUmask:")[2].split(None, 1)[0], 8)


def describe_process(
    node: Node, env: Mapping[str, Word] | None, pass_env: Sequence[str], *, again: bool = False
) -> dict[str, Any]:
    """A later start keeps the variables of the first, apart from those of its terminal."""
    own = _check_names(env or {})
    taken = _lookup(node.variables["terminal"] + ([] if again else node.variables["process"]))
    return {
        "env": words(_entries(taken) + _entries(env or {})),
        "passed_env": words(_entries(_lookup(_check_names(pass_env)))),
        # These name things of the host's, so an image has its own.
        "inherited": [n for n in taken if re.match(r"PATH$|LANG|LC_", n) and n not in own],
        "umask": umask(),
    }


def describe_host(node: Node, *, registries: bool = False) -> dict[str, Bytes]:
    names = node.variables["host"] + (node.variables["registries"] if registries else [])
    return {name: encode(value) for name, value in _lookup(names).items()}


def _lend(names: Iterable[str]) -> dict[str, Any]:
    return given(agent_env=_lookup(names) or None)


def describe_restart(node: Node, record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **describe_process(node, None, record["passed_env"], again=True),
        **_lend(record.get("agent_env", ())),
        "host_env": describe_host(node),
    }


def _policy_text(policy: PolicyText) -> str:
    # JSON is YAML, apart from the escapes of surrogate pairs.
    return policy if isinstance(policy, str) else json.dumps(dict(policy), ensure_ascii=False)


def describe_policies(policy: PolicyText | None, files: Sequence[Word]) -> list[dict[str, Bytes]]:
    found = []
    for file in listed(files):
        path = Path(os.path.abspath(os.fsdecode(file)))
        try:
            found.append({"file": encode(path), "text": encode(path.read_bytes())})
        except OSError as cause:
            message = f"cannot read the policy {path}: {cause.strerror}"
            raise CordonError("file_unreadable", message, "name a YAML file") from cause
    if policy is not None:
        found.append({"file": "<policy>", "text": encode(_policy_text(policy))})
    return found


def _describe_place(workdir: Word) -> dict[str, Any]:
    home = os.environ.get("HOME", "")
    if not os.path.isabs(home):
        hint = "set HOME: the sandbox's own home takes the same path"
        raise CordonError("no_home", "HOME is not set to an absolute path", hint)
    try:
        real = os.path.realpath(os.fsdecode(workdir))
        inode = os.stat(f"{real}/").st_ino
    except OSError as cause:
        message = f"cannot work in {os.fsdecode(workdir)}: {cause.strerror}"
        raise CordonError("workdir_unusable", message, "name a directory that exists") from cause
    return {"workdir": encode(real), "workdir_inode": inode, "home": encode(home)}


def _as_typed(options: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := options.keys() - LaunchOptions.__annotations__.keys():
        raise CordonError("usage", f"there is no option {min(unknown)}", "see LaunchOptions")
    typed = given(**options)
    if isinstance(typed.get("timeout"), int | float):
        typed["timeout"] = f"{round(typed['timeout'] * 1000)}ms"
    if typed.get("login") is True:
        typed["login"] = "default"
    return typed


def _may_be_agent(node: Node, program: Word) -> bool:
    name, place = os.path.basename(os.fsdecode(program)), node.variables["agents_directory"]
    directory = place if isinstance(place, str) else os.fsdecode(bytes(place))
    return name.lower() in node.variables["agents"] or os.path.exists(f"{directory}/{name}.yaml")


def describe_launch(node: Node, command: Sequence[Word], options: LaunchOptions) -> dict[str, Any]:
    typed = _as_typed(options)
    policies = describe_policies(typed.get("policy"), typed.get("policy_files", ()))
    request = {
        "command": words(command),
        **_describe_place(typed.get("workdir", ".")),
        **{key: str(typed[key]) for key in AS_TYPED if key in typed},
        **{key: texts(typed[key]) for key in LISTS if typed.get(key)},
        **{key: typed[key] for key in ("login", "ssh_agent") if typed.get(key)},
        **given(policies=policies or None, driver=typed.get("on")),
    }
    if "agent" in request or (command and _may_be_agent(node, command[0])):
        plan = node.call("POST", "/v1/agents/plan", request)
        request |= _lend(plan.get("variables", ()))
    request["host_env"] = describe_host(node, registries="allow" in request)
    return request | describe_process(node, typed.get("env"), typed.get("pass_env", ()))
