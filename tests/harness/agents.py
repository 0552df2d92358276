"""The real coding agents at pinned versions, and a scripted model for them to talk to.

programs = agents.install(stage)                # once a session
model = agents.connect(cordon, programs, Authority(tmp_path), [Run("date"), Edit(...)])
cordon("run", "--", *agents.ONE_TURN["claude"])
model.results, model.keys, model.requests
"""

import fcntl
import itertools
import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.authority import Authority, configure
from harness.cordon import Cordon
from harness.sdks import fetch, link_or_copy
from harness.servers import HOST, Server
from harness.stage import CHECKOUT

# Each was at least a week old when it was pinned. Later releases of Pi need Node 22.
PACKAGES = {
    "@anthropic-ai/claude-code": "2.1.358",
    "@openai/codex": "0.177.4",
    "@earendil-works/pi-coding-agent": "0.74.2",
    "opencode-ai": "1.19.5",
}
KEY = "sk-ant-api03-made-up-for-a-test-" + "Zebra4Quartz7Maple" * 3
DONE = "The scripted turn is over."
ONE_TURN = {
    "claude": ["claude", "-p", "Go", "--dangerously-skip-permissions"],
    "codex": ["codex", "exec", "--dangerously-bypass-approvals-and-sandbox", "Go"],
    "pi": ["pi", "--provider", "anthropic", "-p", "Go"],
    "opencode": ["opencode", "run", "-m", "anthropic/claude-sonnet-4-5", "Go"],
}

Json = dict[str, Any]


def install(stage: Path) -> Path:
    """Gives the directory of the agents' commands, which every account can read."""
    cache = CHECKOUT / ".cache/agents"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "installed").open("a+") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        mark.seek(0)
        if mark.read() != json.dumps(PACKAGES):
            pins = [f"{name}@{version}" for name, version in PACKAGES.items()]
            quiet = ("--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts")
            fetch("npm", "install", *quiet, "--prefix", cache, *pins)
            # These two link their native programs into place.
            fetch("node", cache / "node_modules/@anthropic-ai/claude-code/install.cjs")
            fetch("node", cache / "node_modules/opencode-ai/postinstall.mjs")
            mark.truncate(0)
            mark.write(json.dumps(PACKAGES))
    modules = stage / "agents/node_modules"
    if not modules.exists():
        shutil.copytree(cache / "node_modules", modules, symlinks=True, copy_function=link_or_copy)
    return modules / ".bin"


@dataclass
class Run:
    command: str


@dataclass
class Edit:
    path: Path
    old: str  # a whole line
    new: str


@dataclass
class Call:
    """Any tool, as the agent names it. Text for `input` makes it a custom tool of Codex's."""

    name: str
    input: Json | str


Step = Run | Edit | Call


def calls_for(agent: str, step: Step) -> list[Call]:
    if isinstance(step, Call):
        return [step]
    if isinstance(step, Run):
        return [
            {
                "claude": Call("Bash", {"command": step.command}),
                "codex": Call("exec_command", {"cmd": step.command, "yield_time_ms": 30000}),
                "pi": Call("bash", {"command": step.command}),
                "opencode": Call("bash", {"command": step.command, "description": "A step"}),
            }[agent]
        ]
    path, old, new = str(step.path), step.old, step.new
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
    return {
        "claude": [
            Call("Read", {"file_path": path}),
            Call("Edit", {"file_path": path, "old_string": old, "new_string": new}),
        ],
        "codex": [Call("apply_patch", patch)],
        "pi": [Call("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]})],
        "opencode": [
            Call("read", {"filePath": path}),
            Call("edit", {"filePath": path, "oldString": old, "newString": new}),
        ],
    }[agent]


class Model(Server):
    """Speaks Anthropic's Messages and OpenAI's Responses. It makes one call of `script` for each
    result that the conversation lacks, and then says DONE."""

    def __init__(self, script: Sequence[Step] = (), **options: Any):
        self.script = script
        self.requests: list[tuple[str, str]] = []  # (method, path)
        self.keys: set[str] = set()  # as x-api-key or a bearer token
        self.bodies: list[str] = []
        self.results: list[str] = []  # of the tools, in the latest request that offered any
        self._ids = itertools.count()
        super().__init__(lambda peer: self.handler(peer, ("", 0), self), **options)

    def next_call(self, agent: str, results: list[Any]) -> Call | None:
        self.results = [item if isinstance(item, str) else json.dumps(item) for item in results]
        calls = [call for step in self.script for call in calls_for(agent, step)]
        return calls[len(results)] if len(results) < len(calls) else None

    def messages(self, request: Json) -> Iterator[Json]:
        tools = {tool["name"] for tool in request.get("tools", [])}
        agent = "claude" if "Bash" in tools else "opencode" if "todowrite" in tools else "pi"
        turns = [turn["content"] for turn in request["messages"]]
        blocks = [block for turn in turns if isinstance(turn, list) for block in turn]
        results = [block.get("content", "") for block in blocks if block["type"] == "tool_result"]
        call = self.next_call(agent, results) if tools else None
        number = next(self._ids)
        block: Json = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": DONE}
        if call:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": call.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.input)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
        yield {
            "type": "message_start",
            "message": {**message, "model": request["model"], "usage": usage},
        }
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        reason = "tool_use" if call else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}

    def responses(self, request: Json) -> Iterator[Json]:
        items = request["input"]
        outputs = [item["output"] for item in items if item.get("type", "").endswith("call_output")]
        call = self.next_call("codex", outputs)
        number = next(self._ids)
        item: Json = {"type": "message", "role": "assistant"}
        if not call:
            item["content"] = [{"type": "output_text", "text": DONE}]
        else:
            item = {"call_id": f"call_{number}", "name": call.name}
            if isinstance(call.input, str):
                item |= {"type": "custom_tool_call", "input": call.input}
            else:
                item |= {"type": "function_call", "arguments": json.dumps(call.input)}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": f"resp_{number}"}}

    class handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        server: "Model"

        def do_POST(self) -> None:
            model, path = self.server, urlsplit(self.path).path
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            model.requests.append((self.command, path))
            for header in ("x-api-key", "Authorization"):
                if header in self.headers:
                    model.keys.add(self.headers[header].removeprefix("Bearer "))
            answer = {"messages": model.messages, "responses": model.responses}.get(Path(path).name)
            reply = b""
            if answer and body:
                model.bodies.append(body.decode())
                for event in answer(json.loads(body)):
                    reply += f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            self.send_response(200 if reply else 404)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_HEAD = do_POST

        def log_message(self, format: str, *args: Any) -> None:
            pass


def use(cordon: Cordon, programs: Path) -> None:
    """Puts the agents and Node on the caller's PATH."""
    node = Path(shutil.which("node") or "node").resolve()
    cordon.env["PATH"] += f":{programs}:{node.parent}"


def connect(
    cordon: Cordon, programs: Path, authority: Authority, script: Sequence[Step] = ()
) -> Model:
    """Starts a model behind TLS, to be closed, and gives the caller its URL and KEY."""
    model = Model(script, certificate=authority.issue())
    configure(cordon, authority)
    use(cordon, programs)
    url = f"https://{HOST}:{model.port}"
    cordon.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url}
    cordon.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{url}/v1"}
    return model
