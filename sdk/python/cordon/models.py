"""The node's answers, as it sends them. Times are milliseconds since the epoch."""

from typing import Any, Literal, NotRequired, TypedDict

Bytes = str | list[int]
"""An argument or a path: its byte values where it is not UTF-8."""

Scope = Literal["once", "sandbox", "project"]
ApprovalState = Literal[
    "pending", "approved", "rejected", "expired", "allowed", "denied", "cancelled"
]


class ErrorDetail(TypedDict):
    code: str
    message: str
    hint: NotRequired[str]
    file: NotRequired[str]
    line: NotRequired[int]
    column: NotRequired[int]


class NodeStatus(TypedDict):
    pid: int
    version: str
    running: int
    config: Bytes
    state: Bytes
    run: Bytes
    url: NotRequired[str]


class Check(TypedDict):
    name: str
    result: Literal["ok", "failed", "absent", "skipped"]
    detail: str
    error: NotRequired[ErrorDetail]


class Driver(TypedDict):
    name: str
    state: str
    os: NotRequired[str]
    error: NotRequired[ErrorDetail]


class Provider(TypedDict):
    name: str
    type: str | None
    url: str | None
    hosts: list[str]
    enabled: bool
    updated: int
    variables: list[str]


class PolicyVersion(TypedDict):
    digest: str
    revision: int
    provider_revision: int


class Enforced(PolicyVersion):
    status: Literal["pending", "loaded", "failed"]


class End(TypedDict):
    reason: str
    code: int
    time: int
    error: NotRequired[ErrorDetail]


class Setup(TypedDict):
    attempts: int
    output: str


class Published(TypedDict):
    host_port: int
    port: int


class Ports(TypedDict):
    listening: list[int]
    published: list[Published]


class Usage(TypedDict, total=False):
    cpu_ms: int
    memory_bytes: int
    processes: int
    threads: int


class Hold(TypedDict):
    scope: str
    time: int
    reason: NotRequired[str]


class SandboxInfo(TypedDict):
    name: str
    id: str
    state: Literal["running", "stopped"]
    identity: str
    command: list[Bytes]
    workdir: str
    passed_env: list[str]
    driver: str
    created: int
    started: int
    supervisor_pid: int | None
    policy: PolicyVersion
    enforced: Enforced
    setup: Setup
    end: End | None
    ports: NotRequired[Ports]
    image: NotRequired[str]
    usage: NotRequired[Usage]
    hold: NotRequired[Hold]
    agent_env: NotRequired[list[str]]


class Refusal(TypedDict):
    subject: str
    reason: str
    rule: str
    layer: str
    revision: int
    count: int
    time: NotRequired[int]
    remedy: NotRequired[str]
    host: NotRequired[str]
    port: NotRequired[int]


class Compiled(TypedDict):
    digest: str
    text: str
    notices: list[str]
    obstacle: NotRequired[ErrorDetail]


class Revision(TypedDict):
    name: str
    digest: str
    revision: int
    changed: bool
    widens: list[str]
    narrows: list[str]
    relaunch: NotRequired[bool]
    notices: NotRequired[list[str]]


class Question(TypedDict, total=False):
    """One of `url`, `command` and `tool`; the rest describe a `url`."""

    url: str
    command: str
    tool: str
    method: str
    headers: list[str]
    body: str
    message: str
    programs: list[str]
    address: str
    caller: str


class Explanation(TypedDict):
    verdict: Literal["allow", "deny", "ask", "audit"]
    digest: str
    input: dict[str, Any]
    rule: NotRequired[str]
    layer: NotRequired[str]
    reason: NotRequired[str]
    code: NotRequired[str]


class Decision(TypedDict):
    approved: bool
    by: str
    scope: NotRequired[Scope]
    answer: NotRequired[str]
    reason: NotRequired[str]


class Approval(TypedDict):
    """`summary` and `detail` are escaped for display. All other text is the workload's own."""

    id: str
    sandbox: str
    kind: Literal["network", "command", "tool", "patch", "question"]
    state: ApprovalState
    subject: dict[str, Any]
    summary: str
    detail: list[str]
    created: int
    expires: int
    asks: int
    waiting: int
    scopes: list[Scope]
    default_scope: Scope
    rule: NotRequired[str]
    locked: NotRequired[bool]
    program: NotRequired[str]
    reason: NotRequired[str]
    flags: NotRequired[list[dict[str, Any]]]
    escalated: NotRequired[bool]
    decision: NotRequired[Decision]


class Receipt(TypedDict):
    kind: Literal["launch", "revision", "hold", "release", "end"]
    version: int
    sandbox: str
    time: int
    policy_digest: str
    revision: int
    provider_revision: int
    sequence: NotRequired[int]
    previous: NotRequired[str]
    signature: NotRequired[str]
    driver: NotRequired[str]
    protections: NotRequired[dict[str, Any]]
    previous_digest: NotRequired[str]
    reason: NotRequired[str]
    code: NotRequired[int]


class Finding(TypedDict):
    code: str
    message: str


class Verification(TypedDict):
    ok: bool
    sandbox: str
    key: str
    signer: Literal["given", "this_node", "unknown"]
    receipts: dict[str, int]
    audit: dict[str, int]
    findings: list[Finding]
    finding_count: int


class Change(TypedDict):
    path: Bytes
    change: Literal["added", "modified", "deleted"]
    type: str
    conflict: NotRequired[str | None]


class Changes(TypedDict):
    changes: list[Change]
    protected: list[Bytes]


class Diff(Changes):
    patch: bytes


class ReceiptSummary(TypedDict):
    """`digest` is the receipt's hash, which the next in its chain has as `previous`."""

    kind: str
    sequence: int
    digest: str
    policy_digest: str
    revision: int
    provider_revision: int
    reason: NotRequired[str]
    code: NotRequired[int]


class Event(TypedDict):
    """Ignore a `type` that you do not know. After a `gap`, list afresh what you keep track of."""

    id: str
    type: str
    time: NotRequired[int]
    sandbox: NotRequired[str]
    sandbox_id: NotRequired[str]
    receipt: NotRequired[ReceiptSummary]
    approval_id: NotRequired[str]
    state: NotRequired[ApprovalState]
    approval: NotRequired[Approval]
    event: NotRequired[dict[str, Any]]
    message: NotRequired[str]
