"""The kubernetes driver's configuration, and what a real API server will not do on demand."""

import json
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness.authority import Authority, configure
from harness.kube import IMAGE, Driver, inline, kubeconfig, pod_status, refusal
from harness.servers import HOST, Site

PLUGIN = "client.authentication.k8s.io/v1"
NOWHERE = {"server": "https://127.0.0.1:1"}


class Scripted(Site):
    """Answers each request by the next step: a function of the handler."""

    class handler(Site.handler):
        def do_GET(self):
            self.query = dict(parse_qsl(urlsplit(self.path).query))
            self.time = time.monotonic()
            if body := self.rfile.read(int(self.headers.get("Content-Length", 0))):
                self.server.pod = json.loads(body)
                self.server.pod["metadata"]["uid"] = "the-uid"
            self.server.seen.append((self.command, self.query, self.headers, self.time))
            self.server.steps.pop(0)(self)

        do_POST = do_DELETE = do_GET


def answer(status, body, **fields):
    """`body` may be a function of the pod that was posted."""

    def step(handler):
        text = json.dumps(body(handler.server.pod) if callable(body) else body).encode()
        handler.send_response(status)
        for name, value in {"Content_Length": len(text), **fields}.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(text)

    return step


def hang_up(handler):
    handler.close_connection = True


def at(pod, version, status=None):
    return pod | {"metadata": pod["metadata"] | {"resourceVersion": version}, "status": status}


def page(items, **metadata):
    metadata = {"resourceVersion": "1"} | metadata
    return answer(200, lambda pod: {"kind": "PodList", "metadata": metadata, "items": items(pod)})


def events(make):
    """A watch that is cut in the middle of the event after these."""

    def step(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        lines = [json.dumps({"type": kind, "object": it}) for kind, it in make(handler.server.pod)]
        text = "\n".join([*lines, '{"type": "DELETED"']).encode()
        for start in range(0, len(text), 700):
            piece = text[start : start + 700]
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        hang_up(handler)

    return step


CREATED = answer(201, lambda pod: pod)
RUNNING = page(lambda pod: [at(pod, "1", pod_status())])
EXPIRED = {"kind": "Status", "reason": "Expired", "code": 410}


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("api"))
    return authority, authority.issue()


@pytest.fixture
def server(identity, tmp_path, cleanup):
    scripted = Scripted(tmp_path, certificate=identity[1])
    scripted.steps, scripted.seen, scripted.pod = [], [], None
    cleanup.callback(scripted.close)
    return scripted


@pytest.fixture
def script(cordon, server, identity, cleanup):
    """script(*steps) starts the driver. Every step must be used."""
    cluster = {
        "server": f"https://127.0.0.1:{server.port}/prefix/",
        "tls-server-name": HOST,
        "certificate-authority-data": inline(identity[0].file),
    }

    def start(*steps, user=None, **options):
        server.steps += steps
        talk = Driver(cordon, kubeconfig(cluster, user or {"token": "it"}, "work"), **options)
        cleanup.callback(talk.close)
        return talk

    yield start
    assert not server.steps


@pytest.fixture
def offer(cordon):
    def ask(config=None, **options):
        talk = Driver(cordon, config, **options)
        talk.close()
        return talk.offer.get("unavailable", {}).get("message")

    return ask


def test_of_several_contexts_one_must_be_chosen(cordon, script, server):
    talk = script(CREATED, RUNNING, context="test")
    config = json.loads(cordon.read(cordon.home / ".kube/config"))
    config["clusters"].append({"name": "other", "cluster": NOWHERE})
    config["contexts"].append({"name": "other", "context": {"cluster": "other"}})
    unchosen = Driver(cordon, config | {"current-context": "other"}, node="second")
    unchosen.close()
    assert "several contexts" in unchosen.offer["unavailable"]["message"]
    assert "the current one is other" in unchosen.offer["unavailable"]["hint"]
    assert "result" in talk.launch()
    assert server.pod


def test_what_is_not_supported_is_refused(offer):
    def config(user=None, **cluster):
        return kubeconfig(NOWHERE | cluster, user or {}, "work")

    login = {"command": "login", "apiVersion": PLUGIN}
    assert offer(config({"exec": login})) is None
    for words, bad in {
        "not an https URL": config(server="http://127.0.0.1:1"),
        "`insecure-skip-tls-verify`": config(**{"insecure-skip-tls-verify": True}),
        "not base64": config(**{"certificate-authority-data": "?"}),
        "/.kube/absent": config({"tokenFile": "absent"}),
        "config:1: a user's `auth-provider`": config({"auth-provider": {"name": "oidc"}}),
        "`as-groups`": config({"as-groups": ["admins"]}),
        "go together": config({"client-key-data": "YQ=="}),
        "needs a terminal": config({"exec": login | {"interactiveMode": "Always"}}),
        "no name of a namespace": kubeconfig(NOWHERE, {}, "a/../b"),
        "no current context": ["nonsense"],
        "no context named": config() | {"contexts": {"test": 1}},
    }.items():
        assert words in offer(bad)
    assert "pinned by its digest" in offer(config(), image="cordon:latest")
    assert "no option `images`" in offer(config(), images=IMAGE)
    assert "several secrets" in offer(config(), credential={"A": "one", "B": "two"})


def test_the_node_has_it_built_in(cordon):
    def row():
        (it,) = [
            it for it in cordon("driver", "list", "--json").json() if it["name"] == "kubernetes"
        ]
        return json.dumps(it)

    assert "has no image" in row()
    config = cordon.write("kubeconfig", json.dumps(kubeconfig(NOWHERE, {}, "work")))
    options = {"image": IMAGE, "host_users": True, "start_timeout": 30}
    configure(
        cordon, drivers={"kubernetes": {"options": options, "env": {"KUBECONFIG": str(config)}}}
    )
    assert "not_admitted" in row()


def test_the_first_file_to_define_a_name_wins(cordon, offer):
    good = cordon.write("good", json.dumps(kubeconfig(NOWHERE, {}, "work")))
    bad = cordon.write("bad", "users:\n- {name: test, user: {username: ada}}\n")
    assert offer(env={"KUBECONFIG": f"{good}::{cordon.project}/absent:{bad}"}) is None
    assert f"{bad}:2" in offer(env={"KUBECONFIG": f"{bad}:{good}"})


def test_a_node_that_made_no_pod_asks_nothing(script, server):
    talk = script()
    assert (talk.rows(), talk.call("destroy", id="one"), server.connections) == ({}, {}, 0)


def test_retry_after_is_obeyed(script, server):
    talk = script(answer(429, {}, Retry_After=1), answer(503, "busy"), CREATED, RUNNING)
    assert "result" in talk.launch()
    assert server.seen[1][3] - server.seen[0][3] >= 1
    assert server.requests[0][1].startswith("/prefix/api/v1/namespaces/work/pods?")


def test_a_wait_past_the_deadline_is_not_begun(script):
    assert "shedding load" in refusal(script(answer(429, {}, Retry_After=3600)).launch())


def test_a_lost_answer_makes_no_second_pod(script, server):
    exists = answer(409, {"reason": "AlreadyExists"})
    assert "result" in script(hang_up, exists, answer(200, lambda pod: pod), RUNNING).launch()
    assert [seen[0] for seen in server.seen] == ["POST", "POST", "GET", "GET"]


def test_a_pod_made_unheard_is_deleted(script, server):
    over_quota = answer(403, {"message": "exceeded quota"})  # by the pod of the first request
    talk = script(hang_up, over_quota, answer(200, lambda pod: pod), page(lambda pod: []))
    refusal(talk.launch())
    talk.call("destroy", id="one")
    assert [seen[0] for seen in server.seen] == ["POST", "POST", "DELETE", "GET"]


def test_a_pod_made_unheard_that_cannot_be_deleted_is_found_by_the_next_list(script):
    talk = script(hang_up, answer(401, {}), answer(401, {}), RUNNING)
    refusal(talk.launch())
    talk.call("destroy", id="one")
    assert list(talk.rows()) == ["one"]


def test_a_pod_made_unheard_is_not_said_to_be_gone_while_the_server_fails(script):
    talk = script(hang_up, answer(401, {}), *[answer(503, {})] * 5)
    refusal(talk.launch())
    assert "error" in talk.ask("destroy", id="one")


@pytest.mark.parametrize(("why", "said"), [("OOMKilled", {"out_of_memory": True}), ("Error", {})])
def test_destroy_tells_of_a_lack_of_memory_that_the_kubelet_reports_last(script, why, said):
    final = pod_status(workload={"terminated": {"exitCode": 137, "reason": why}})
    deleted = events(lambda pod: [("DELETED", at(pod, "2", final))])
    talk = script(CREATED, RUNNING, answer(200, lambda pod: pod), RUNNING, deleted)
    talk.launch()
    assert talk.call("destroy", id="one") == said


def test_a_watch_goes_on_from_where_it_was_cut(script, server):
    talk = script(
        CREATED,
        page(lambda pod: [at(pod, "3")], resourceVersion="10"),
        events(lambda pod: [("MODIFIED", at(pod, "11"))]),
        events(lambda pod: [("BOOKMARK", {"metadata": {"resourceVersion": "15"}})]),
        events(lambda pod: [("ERROR", EXPIRED)]),
        page(lambda pod: [at(pod, "11")], resourceVersion="20"),
        answer(410, EXPIRED),
        page(lambda pod: [at(pod, "11")], resourceVersion="30"),
        events(lambda pod: [("MODIFIED", at(pod, "31", pod_status()))]),
    )
    assert "result" in talk.launch()
    versions = [seen[1].get("resourceVersion") for seen in server.seen[1:]]
    assert versions == [None, "10", "11", "15", None, "20", None, "30"]


def test_a_pod_deleted_while_it_starts_fails_the_launch(script):
    talk = script(CREATED, page(lambda pod: [pod]), events(lambda pod: [("DELETED", at(pod, "2"))]))
    assert "the pod was deleted" in refusal(talk.launch())


def test_a_list_starts_again_when_its_token_expires(script, server):
    stale = page(lambda pod: [], **{"continue": "a+b="})
    talk = script(CREATED, RUNNING, stale, answer(410, EXPIRED), stale, RUNNING)
    talk.launch()
    assert "ended" not in talk.rows()["one"]
    assert [seen[1].get("continue") for seen in server.seen[2:]] == [None, "a+b=", None, "a+b="]


def test_a_failed_list_ends_no_sandbox(script):
    talk = script(CREATED, RUNNING, answer(403, {"message": "no"}), answer(200, {}))
    talk.launch()
    assert "HTTP 403" in refusal(talk.ask("list"))
    assert "no list" in talk.ask("list")["error"]["message"]


CHANGES = {
    "hostUsers": lambda spec, workload: spec.pop("hostUsers"),
    "shareProcessNamespace": lambda spec, workload: spec.update(shareProcessNamespace=True),
    "image": lambda spec, workload: workload.update(image="cordon:latest"),
    "privileged": lambda spec, workload: workload["securityContext"].update(privileged=True),
    "limits": lambda spec, workload: workload["resources"]["limits"].update(memory="65Mi"),
    "volumeMounts": lambda spec, workload: workload["volumeMounts"].append({"name": "token"}),
}


def test_a_pod_that_admission_weakened_is_refused(script):
    def admitted(change):
        def body(pod):
            change(pod["spec"], pod["spec"]["containers"][1])
            return pod

        return answer(201, body)

    def harmless(spec, workload):
        workload.update(image=f"mirror.{IMAGE}", resources={"limits": {"memory": "64Mi"}})

    talk = script(*map(admitted, [*CHANGES.values(), harmless]), RUNNING)
    limits = {"memory_bytes": 64 << 20}
    for part in CHANGES:
        assert f"`{part}`" in refusal(talk.launch(part, limits=limits), "driver_cannot_enforce")
    assert "result" in talk.launch(limits=limits)


def test_a_plugin_is_run_again_after_401(script, server, cordon):
    printed = {"apiVersion": PLUGIN, "kind": "ExecCredential", "status": {"token": "%s"}}
    text = f"""#!/bin/sh
        echo "$KUBERNETES_EXEC_INFO" >>told
        printf '{json.dumps(printed)}' "$(wc -l <told)"
        """
    login = {"command": str(cordon.write("login", text, 0o755)), "apiVersion": PLUGIN}
    user = {"exec": login | {"provideClusterInfo": True}}
    assert "result" in script(answer(401, {}), CREATED, RUNNING, user=user).launch()
    assert [seen[2]["Authorization"] for seen in server.seen[:2]] == ["Bearer 1", "Bearer 2"]
    told = json.loads(cordon.read("told").splitlines()[0])["spec"]
    assert (told["interactive"], told["cluster"]["tls-server-name"]) == (False, HOST)


def test_a_plugin_that_fails_is_named(script):
    for words, command, *args in [
        ("cannot run", "absent-login"),
        ("false failed", "false"),
        ("printed no ExecCredential", "echo", "secret"),
        ("did not finish", "sleep", "600"),
    ]:
        user = {"exec": {"command": command, "args": args, "apiVersion": PLUGIN}}
        talk = script(user=user, start_timeout=1 if command == "sleep" else 60)
        assert words in refusal(talk.launch(command))


def test_a_token_cannot_add_a_field(script):
    assert "control character" in refusal(script(user={"token": "a\r\nHost: b"}).launch())


def test_usage_is_one_request_to_the_metrics_api(script, server):
    def metrics(pod):
        used = {"supervisor": "1Mi", "workload": "2048Ki"}
        containers = [{"name": name, "usage": {"memory": it}} for name, it in used.items()]
        return [{"metadata": pod["metadata"], "containers": containers}]

    talk = script(CREATED, RUNNING, CREATED, RUNNING, page(metrics), answer(404, {}))
    talk.launch("one")
    talk.launch("two")
    assert talk.call("usage", ids=["one", "two"]) == {"two": {"memory_bytes": 2 << 20}}
    assert "/apis/metrics.k8s.io/v1beta1/namespaces/work/pods?" in server.requests[-1][1]
    assert talk.call("usage", ids=["two"]) == {}


def test_an_upgrade_is_retried_and_its_proof_is_checked(script):
    upgrade = {"Upgrade": "websocket", "Sec_WebSocket_Protocol": "v5.channel.k8s.io"}
    wrong = answer(101, {}, Sec_WebSocket_Accept="wrong", **upgrade)
    talk = script(CREATED, RUNNING, answer(200, lambda pod: pod), answer(429, {}), wrong)
    talk.launch()
    assert "no WebSocket" in refusal(talk.ask("stream", id="one"))
