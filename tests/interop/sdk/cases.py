"""The Python SDK's cases. test_sdks.py runs each by name, in a fresh project."""

import hashlib
import io
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cordon import Client, CommandError, ContainmentError, CordonError, Sandbox, Terminal

SITE = os.environ.get("SITE", "")
CURL = ["curl", "-fsS", SITE]
ASK = {"rules": [{"ask": {"host": urlsplit(SITE).hostname}}]}
client = Client()


def sh(line: str) -> list[str]:
    return ["sh", "-c", line]


def cli(*words: str) -> Any:
    return json.loads(subprocess.run(["cordon", *words, "--json"], capture_output=True).stdout)


@contextmanager
def fails(code: str) -> Iterator[list[CordonError]]:
    caught: list[CordonError] = []
    try:
        yield caught
    except CordonError as error:
        caught.append(error)
    assert [error.code for error in caught] == [code], caught


def breaking() -> Iterator[bytes]:
    yield b"part"
    raise CordonError("mine", "the source broke")


def read_late(sandbox: Sandbox) -> None:
    """Input that comes after the end costs none of the output that is still on its way."""
    sizes = [1, 100_000, 1 << 20, 3 << 20]
    processes = [sandbox.spawn(["head", "-c", str(size), "/dev/zero"]) for size in sizes]
    time.sleep(0.2)
    for size, process in zip(sizes, processes, strict=True):
        process.end_input()
        assert len(process.wait().stdout) == size


def kill_node() -> None:
    node = os.pidfd_open(client.status()["pid"])
    signal.pidfd_send_signal(node, signal.SIGKILL)
    select.select([node], [], [])


def await_gone(sandbox: Sandbox, pid: bytes) -> None:
    line = f"while kill -0 {int(pid)} 2>/dev/null; do sleep 0.02; done"
    sandbox.exec(sh(line), timeout=30).check()


def case_exec() -> None:
    os.environ |= {"LENT": "lent", "KEPT": "kept", "LC_TIME": "C"}
    os.umask(0o027)
    with client.create(env={"FIRST": "1"}, on="native") as sandbox:
        result = sandbox.exec(sh("echo out; echo err >&2; exit 3"))
        assert (result.code, result.stdout, result.stderr) == (3, b"out\n", b"err\n")
        with fails("command_failed") as caught:
            result.check()
        assert isinstance(caught[0], CommandError) and caught[0].result is result
        line = "echo $FIRST $OWN $LENT $KEPT $LC_TIME $(umask)"
        result = sandbox.exec(sh(line), env={"OWN": "é"}, pass_env=["LENT"])
        assert result.text == "1 é lent C 0027\n", result
        assert sandbox.exec(["printf", "%s", b"\xff\n"]).stdout == b"\xff\n"
        assert sandbox.exec(["cat"], input="text").text == "text"
        assert sandbox.exec(["true"], input=bytes(4 << 20)).code == 0
        result = sandbox.exec(sh("sleep 300 & wait"), timeout=0.05)
        assert (result.code, result.reason) == (124, "timeout")
        with fails("output_too_large"):
            sandbox.exec(["yes"], max_output=1000)
        with fails("command_not_found"):
            sandbox.exec(["no-such-command"])
        with ThreadPoolExecutor(8) as pool:
            echoed = pool.map(lambda n: sandbox.exec(["echo", str(n)]).text, range(32))
        assert list(map(int, echoed)) == list(range(32))
    result = client.run(sh("cat; exit 4"), input=b"in", name="once")
    assert (result.code, result.text, result.sandbox) == (4, "in", "once")
    assert client.run(["sleep", "300"], timeout=0.1).reason == "wall_time"


def case_streams() -> None:
    with client.create() as sandbox:
        cat = sandbox.spawn(["cat"])
        for word in b"one", b"two":
            cat.write(word)
            assert next(iter(cat)) == ("stdout", word)
        cat.end_input()
        assert cat.wait().code == 0
        with fails("input_closed"):
            cat.write("more")

        data = os.urandom(8 << 20)
        assert b"".join(part for _, part in sandbox.spawn(["cat"], input=data)) == data

        read_late(sandbox)

        trapping = sandbox.spawn(sh("trap 'exit 7' TERM; echo $$; while sleep 0.02; do :; done"))
        next(iter(trapping))
        trapping.signal(signal.SIGTERM)
        assert trapping.wait().code == 7

        with sandbox.spawn(sh("echo $$ >&2; read go; exec yes")) as left:
            pid = next(iter(left)).data
            left.write("\n")
        await_gone(sandbox, pid)

        with fails("mine"):
            sandbox.exec(sh("cat && touch whole"), input=breaking())
    assert not Path("whole").exists()


def case_terminal() -> None:
    with client.create() as sandbox:
        assert sandbox.exec(["test", "-t", "0"]).code == 1
        shell = sandbox.spawn(sh("stty size; read go; stty size"), terminal=Terminal(10, 50))
        assert next(iter(shell)).data.startswith(b"10 50")
        shell.resize(20, 60)
        shell.write("\n")
        assert "20 60" in shell.wait().text


def case_files() -> None:
    data = os.urandom(3 << 20)
    with client.create() as sandbox:
        files = sandbox.files
        files.write("/tmp/data", data, mode=0o700)
        assert sandbox.exec(["stat", "-c", "%a %s", "/tmp/data"]).text == f"700 {len(data)}\n"
        sandbox.exec(sh("cd /tmp; ln -s data near; ln -s /tmp/near far; ln -s loop loop")).check()
        assert files.read("/tmp/far") == data
        for text in io.StringIO("caf\xe9\n"), ["caf", "\xe9\n"]:
            files.write("text", text)
            assert files.read("text") == b"caf\xc3\xa9\n"
        files.write("empty", "")
        assert files.read("empty") == Path("empty").read_bytes() == b""
        with fails("output_too_large"):
            files.read("/tmp/data", max_size=10)
        for path in "/tmp/absent", "/tmp", "/tmp/loop":
            with fails("copy_failed"):
                files.read(path)
        for path in "/usr/refused", "/tmp":
            with fails("copy_failed"):
                files.write(path, data)

        with fails("mine"):
            files.write("/tmp/data", breaking())
        assert files.read("/tmp/data") == data

        Path("-a:b/deep").mkdir(parents=True)
        Path("-a:b/deep/leaf").write_text("leaf")
        files.upload("-a:b", "/tmp/tree")
        files.download("/tmp/tree", "back")
        assert Path("back/deep/leaf").read_text() == "leaf"
        with fails("copy_failed"):
            files.download("/tmp/absent", "nothing")


def case_policy() -> None:
    host = urlsplit(SITE).netloc
    assert json.loads(client.compile(allow=[host])["text"]) == cli(
        "policy", "compile", "--allow", host
    )
    assert client.explain({"url": SITE}, allow=[host])["verdict"] == "allow"
    with client.create() as sandbox:
        digest = hashlib.sha256(sandbox.policy.text().encode()).hexdigest()
        assert sandbox.inspect()["enforced"]["digest"] == f"sha256:{digest}"
        assert [one["subject"] for one in sandbox.exec(CURL).refusals] == [host]
        assert sandbox.exec(["false"]).refusals == []
        assert sandbox.policy.explain(url=SITE)["verdict"] == "deny"
        assert sandbox.policy.allow(host)["revision"] == 2
        assert sandbox.exec(CURL).text == "hello\n"
        deny = {"rules": [{"deny": {"host": urlsplit(SITE).hostname}}]}
        assert sandbox.policy.set(deny, dry_run=True)["changed"]
        assert sandbox.exec(CURL).code == 0
        assert sandbox.policy.set(deny)["revision"] == 3
        assert sandbox.exec(CURL).code != 0
    with client.create(name="kept") as sandbox:
        wider = f"filesystem_policy: {{read_only: [{Path('../../outside').resolve()}]}}"
        assert sandbox.exec(["ls", "../../outside"]).code != 0
        with fails("relaunch_required"):
            sandbox.policy.set(wider)
        sandbox.policy.set(wider, relaunch=True)
        sandbox.exec(["ls", "../../outside"]).check()


def case_approvals() -> None:
    with client.create(policy=ASK) as sandbox, sandbox.approvals.follow() as pending:
        with fails("timeout"):
            sandbox.approvals.next(timeout=0.05)
        curl = sandbox.spawn(CURL)
        first = next(pending)
        assert sandbox.approvals.next(timeout=0)["id"] == first["id"]
        assert client.approvals.flag(first, "odd")["flags"]
        client.approvals.approve(first["id"], scope="once")
        assert curl.wait().text == "hello\n"
        assert client.approvals.wait(first)["state"] == "approved"
        with fails("approval_settled"):
            client.approvals.reject(first)

        curl = sandbox.spawn(CURL)
        assert client.approvals.reject(next(pending), "no")["state"] == "rejected"
        assert curl.wait().code != 0
        assert (len(client.approvals.list()), len(client.approvals.list(all=True))) == (0, 2)
        sandbox.stop(0)
        assert list(pending) == []
        with fails("not_running"):
            sandbox.approvals.next()


def case_events() -> None:
    life = ["sandbox.started", "sandbox.held", "sandbox.released", "sandbox.ended"]
    with client.events() as events, client.create() as sandbox:
        seen = [next(events)]
        bookmark = events.last_id
        kill_node()
        sandbox.hold()
        seen.append(next(events))
        cli("node", "stop")
        sandbox.release()
        sandbox.stop(0)
        seen += islice(events, 2)
        assert [event["type"] for event in seen] == life, seen
        previous = [receipt["previous"] for receipt in sandbox.receipts()]
        assert [event["receipt"]["digest"] for event in seen[:-1]] == previous[1:]
        with sandbox.events(after=bookmark) as resumed:
            assert [event["type"] for event in islice(resumed, 3)] == life[1:]
    assert list(events) == []
    with client.create() as sandbox, sandbox.events(audit=True) as events:
        sandbox.exec(CURL)
        assert any(event.get("event", {}).get("action") == "Denied" for event in events)


def case_receipts() -> None:
    with client.create() as sandbox:
        sandbox.exec(CURL)
        digest = sandbox.stop(0)["policy"]["digest"]
        receipts = sandbox.receipts()
        assert [(one["kind"], one["policy_digest"]) for one in receipts] == [
            ("launch", digest),
            ("end", digest),
        ]
        assert any(event.get("action") == "Denied" for event in sandbox.audit())
        report = sandbox.verify(export="export")
    assert report["ok"] and client.verify("export", key=report["key"])["ok"]
    Path("forged").write_text(Path("export").read_text().replace("Denied", "Allowed"))
    assert not client.verify("forged")["ok"]


def case_errors() -> None:
    with fails("policy_invalid") as caught:
        client.create(policy="\nno_such_key: 1")
    assert caught[0].line == 2 and caught[0].hint and not isinstance(caught[0], ContainmentError)
    wrong: list[tuple[str, dict[str, Any]]] = [
        ("usage", {"command": "ls -l"}),
        ("usage", {"allow": "npm"}),
        ("usage", {"polcy": {}}),
        ("usage", {"env": {"A=B": "c"}}),
        ("usage", {"env": {"CI": 1}}),
        ("driver_unknown", {"on": "nowhere"}),
        ("command_not_found", {"command": ["no-such-command"]}),
        ("workdir_unusable", {"workdir": "README"}),
        ("file_unreadable", {"policy_files": ["absent.yaml"]}),
        ("request_too_large", {"env": {"A": "a" * (33 << 20)}}),
    ]
    for code, options in wrong:
        with fails(code):
            client.create(**options)
    as_for_create: dict[str, Any] = {"timeout": "1s"}
    with fails("usage"), client.create() as sandbox:
        sandbox.exec(["true"], **as_for_create)
    with fails("not_found"):
        client.get("a b\r\n")
    with fails("token_invalid"):
        Client(token="")
    with fails("usage"):
        Client(url="http://server.example.test:80")
    with fails("cordon_missing"):
        Client(home="elsewhere", program="no-such-program").status()


def case_cleanup() -> None:
    with fails("mine"), client.create(name="scoped") as sandbox:
        assert [one["name"] for one in client.list()] == ["scoped"]
        raise CordonError("mine", "the block failed")
    assert client.list(all=True) == []
    sandbox.close()
    gone = client.create(name="job")
    cli("rm", "--force", "job")
    with client.create(name="job") as heir:
        gone.close()
        heir.exec(["true"]).check()
    with fails("changes_waiting"), client.create(profile="review") as sandbox:
        sandbox.files.write("new", "work\n")
    assert not Path("new").exists()
    assert b"+work" in sandbox.diff()["patch"]
    assert [change["path"] for change in sandbox.apply()["changes"]] == ["new"]
    assert Path("new").read_text() == "work\n"
    sandbox.close()
    assert client.list(all=True) == []


def case_interrupted() -> None:
    def interrupt(*_: object) -> None:
        if Path("begun").exists():
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    with suppress(KeyboardInterrupt):
        client.create(name="slow", policy={"setup": "touch begun; exec sleep 300"})
    assert client.get("slow").wait()["state"] == "stopped"


def case_lifecycle() -> None:
    with client.create(sh("echo up; read word; echo $word"), name="job", terminal=True) as sandbox:
        with sandbox.logs(follow=True) as logs:
            assert next(logs).data.startswith(b"up")
        sandbox.attach().close()
        assert sandbox.hold("look")["hold"]["reason"] == "look"
        assert "hold" not in sandbox.release()
        attached = client.get("job").attach()
        attached.write("down\n")
        assert "down" in attached.wait().text
        assert sandbox.wait()["state"] == "stopped"
        assert b"down" in b"".join(data for _, data in sandbox.logs())
        with fails("not_running"):
            sandbox.exec(["true"])
        sandbox.start(terminal=True)
        sandbox.exec(["true"]).check()
        sandbox.hold()  # which must not keep it from being closed


def case_providers() -> None:
    secret = "a-secret-for-the-test"
    client.providers.add("site", secret, hosts=[urlsplit(SITE).netloc], variable="KEY")
    with client.create(providers=["site"]) as sandbox:
        assert secret not in sandbox.exec(["printenv", "KEY"]).check().text
    assert not client.providers.disable("site")["enabled"]
    assert client.providers.enable("site")["enabled"]
    client.providers.remove("site")
    assert client.providers.list() == []


def case_doctor() -> None:
    checks = [(check["name"], check["result"]) for check in client.doctor()]
    assert checks == [(check["name"], check["result"]) for check in cli("doctor")]
    assert ("launch", "ok") in checks
    assert ("native", "ready") in [(one["name"], one["state"]) for one in client.drivers()]


def case_loopback() -> None:
    def holder(role: str) -> Client:
        token = cli("token", "create", role, "--role", role, "--ttl", "1h")["token"]
        return Client(home="unused", url=url, token=token)

    url = cli("console")["url"].partition("/#")[0]
    with fails("token_invalid"):
        Client(url=url).list()
    with holder("operator").create(policy=ASK) as sandbox:
        curl = sandbox.spawn(CURL)
        reviewer = holder("reviewer")
        approval = reviewer.approvals.next()
        with fails("forbidden"):
            reviewer.approvals.approve(approval)
        with fails("forbidden"):
            reviewer.get(sandbox.name).exec(["true"])
        sandbox.approvals.approve(approval)
        assert curl.wait().text == "hello\n"
        read_late(sandbox)
        sandbox.files.upload("README", "/tmp/copy")
        assert sandbox.files.read("/tmp/copy") == b"hello\n"
    assert not Path("unused").exists()


def case_image(layout: str) -> None:
    with client.create(image=layout) as sandbox:
        assert sandbox.exec(["cat", "/note"]).text == "inside"


def case_agents() -> None:
    os.environ["OPENAI_API_KEY"] = key = "sk-a-key-for-the-test"
    assert client.run(["printenv", "OPENAI_API_KEY"]).code == 1
    for program in "./codex", "./coder":
        placeholder = client.run([program]).check().text
        assert placeholder.strip() and key not in placeholder


def case_containment() -> None:
    with fails("landlock_unavailable") as caught:
        client.run(["touch", "ran"])
    assert isinstance(caught[0], ContainmentError) and caught[0].hint
    assert not Path("ran").exists()


def case_foreign(home: str) -> None:
    assert client.list() == []
    with fails("node_foreign"):
        Client(home=home).list()


def case_digests(count: str) -> None:
    files = client.get("a").files
    for number in range(int(count)):
        try:
            print(hashlib.sha256(files.read(str(number))).hexdigest())
        except CordonError as error:
            print(error.code)


globals()[f"case_{sys.argv[1]}"](*sys.argv[2:])
print("passed")
