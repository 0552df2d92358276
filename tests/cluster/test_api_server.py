"""The kubernetes driver against a real API server. The test is the node, scheduler and kubelet."""

import asyncio
import json
import os
import ssl
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest
import websockets

from harness.apiserver import DRIVER_TOKEN, ApiServer
from harness.authority import Authority
from harness.contract import DIGEST
from harness.cordon import eventually
from harness.kube import IMAGE, Driver, inline, kubeconfig, pod_status, refusal
from harness.servers import free_port, is_listening

RBAC = "/apis/rbac.authorization.k8s.io/v1"
RULES = [
    {"resources": ["pods"], "verbs": ["create", "get", "list", "watch", "delete"]},
    {"resources": ["pods/exec"], "verbs": ["get", "create"]},
    {"resources": ["events"], "verbs": ["list"]},
]
OTHER_IMAGE = "example.test/tools@sha256:" + "b" * 64
PLUGIN = "client.authentication.k8s.io/v1"


def named(name, **members):
    return {"metadata": {"name": name}, **members}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ExitStack() as stack:
        yield ApiServer(tmp_path_factory.mktemp("api"), stack)


class Space:
    """A namespace in which the user `driver` has the Role of the docs."""

    def __init__(self, api, cordon, cleanup, level="privileged", rules=RULES):
        self.api, self.cordon, self.cleanup = api, cordon, cleanup
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.path = f"/api/v1/namespaces/{self.name}"
        labels = {"pod-security.kubernetes.io/enforce": level}
        api("POST", "/api/v1/namespaces", {"metadata": {"name": self.name, "labels": labels}})
        api("POST", f"{self.path}/serviceaccounts", named("default"))
        rbac = f"{RBAC}/namespaces/{self.name}"
        api("POST", f"{rbac}/roles", named("it", rules=[{"apiGroups": [""], **r} for r in rules]))
        who, role = [{"kind": "User", "name": "driver"}], {"kind": "Role", "name": "it"}
        api("POST", f"{rbac}/rolebindings", named("it", subjects=who, roleRef=role))
        attributes = {"namespace": self.name, "verb": "create", "resource": "pods"}
        review = {"spec": {"user": "driver", "resourceAttributes": attributes}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: api("POST", reviews, review)["status"]["allowed"], "the binding")

    def config(self, user=None, **cluster):
        trust = {"certificate-authority-data": inline(self.api.authority.file)}
        user = {"token": DRIVER_TOKEN} if user is None else user
        return kubeconfig(self.api.address | trust | cluster, user, self.name)

    def driver(self, config=None, **options):
        talk = Driver(self.cordon, self.config() if config is None else config, **options)
        self.cleanup.callback(talk.close)
        return talk

    def pods(self):
        return self.api("GET", f"{self.path}/pods")["items"]

    def report(self, name, status):
        self.api("PATCH", f"{self.path}/pods/{name}/status", {"status": status})

    def remove(self, name):
        self.api("DELETE", f"{self.path}/pods/{name}?gracePeriodSeconds=0")

    def launch(self, talk, sandbox="one", status=None, machine=None, then=None, **changes):
        """Gives the answer to `create`, once the new pod has been given `status`."""
        before = {pod["metadata"]["name"] for pod in self.pods()}
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(talk.launch, sandbox, **changes)

            def fresh():
                return [pod for pod in self.pods() if pod["metadata"]["name"] not in before]

            eventually(lambda: answer.done() or fresh(), "the pod")
            for pod in fresh():
                name = pod["metadata"]["name"]
                if machine:
                    binding = named(name, target={"name": machine})
                    self.api("POST", f"{self.path}/pods/{name}/binding", binding)
                self.report(name, status or pod_status())
                if then:
                    then(pod)
            return answer.result()

    def start(self, talk, sandbox="one", **changes):
        """Gives the name of a running pod."""
        answer = self.launch(talk, sandbox, **changes)
        assert "result" in answer, answer
        return answer["result"]["details"]["pod"]


@pytest.fixture
def space(api, cordon, cleanup):
    return Space(api, cordon, cleanup)


# The pod


def test_the_pod_is_unprivileged_and_has_no_credential(space):
    talk = space.driver()
    assert talk.offer["supervises"]
    limits = {"cpu_millis": 1500, "memory_bytes": 64 << 20}
    details = space.launch(talk, limits=limits)["result"]["details"]
    (pod,) = space.pods()
    assert (details["uid"], details["address"]) == (pod["metadata"]["uid"], "192.0.2.7:7443")
    spec = pod["spec"]
    for off in ("automountServiceAccountToken", "enableServiceLinks", "hostUsers"):
        assert spec[off] is False
    assert all("emptyDir" in volume for volume in spec["volumes"])
    assert DRIVER_TOKEN not in json.dumps(pod)
    supervisor, workload = spec["containers"]
    for container in spec["containers"]:
        context = container["securityContext"]
        assert container["image"] == IMAGE
        assert context["capabilities"] == {"drop": ["ALL"]}
        assert not context["privileged"]
        assert not context["allowPrivilegeEscalation"]
    assert workload["securityContext"]["procMount"] == "Unmasked"
    assert workload["securityContext"]["runAsUser"] != supervisor["securityContext"]["runAsUser"]
    assert workload["resources"]["limits"] == {"cpu": "1500m", "memory": "67108864"}
    mounts = [{mount["name"] for mount in each["volumeMounts"]} for each in spec["containers"]]
    assert mounts[0] & mounts[1] == {"wire"}


def test_options_reach_the_pod(space):
    space.api("POST", "/apis/node.k8s.io/v1/runtimeclasses", named(space.name, handler="other"))
    toleration = {"key": "agents", "operator": "Exists"}
    talk = space.driver(
        runtime_class=space.name,
        workload_image=OTHER_IMAGE,
        node_selector={"pool": "agents"},
        tolerations=[toleration],
        image_pull_secrets=["registry"],
    )
    space.start(talk)
    spec = space.pods()[0]["spec"]
    assert (spec["runtimeClassName"], spec["nodeSelector"]) == (space.name, {"pool": "agents"})
    assert toleration in spec["tolerations"]
    assert spec["imagePullSecrets"] == [{"name": "registry"}]
    images = [each["image"] for each in spec["initContainers"] + spec["containers"]]
    assert images == [IMAGE, IMAGE, OTHER_IMAGE]


def test_pod_security_refuses_all_but_profiles_of_the_machines_own(api, cordon, cleanup):
    space = Space(api, cordon, cleanup, level="baseline")
    said = refusal(space.launch(space.driver()))
    assert "violates PodSecurity" in said
    assert "enforce=privileged" in said
    talk = space.driver(seccomp_profile="wall.json", apparmor_profile="wall", host_users=True)
    space.start(talk, "two")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"runtime_class": "absent"}, "kubectl get runtimeclass"),
        ({"service_account": "absent"}, "make that account"),
        ({"namespace": "default"}, "the Role"),
        ({"tolerations": [{"operator": "Perhaps"}]}, "options that go into the pod"),
    ],
)
def test_a_refusal_has_a_hint(space, options, words):
    talk = space.driver(**options)
    assert words in refusal(talk.launch())
    talk.call("destroy", id="one")
    assert not space.pods()


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"waiting": {"reason": "ErrImagePull", "message": "no\x1b[2J"}}, "image_pull_secrets"),
        ({"terminated": {"exitCode": 1, "message": "no such file"}}, "no such file"),
    ],
)
def test_a_container_that_cannot_start_fails_the_launch(space, state, words):
    talk = space.driver()
    said = refusal(space.launch(talk, status=pod_status(workload=state, phase="Pending")))
    assert words in said
    assert "\x1b" not in said
    assert list(talk.rows()) == ["one"]
    talk.call("destroy", id="one")
    assert (space.pods(), talk.rows()) == ([], {})


def test_an_unschedulable_pod_gives_the_schedulers_reason(space):
    why = {"type": "PodScheduled", "status": "False", "message": "Insufficient memory"}
    answer = space.launch(space.driver(start_timeout=5), status={"conditions": [why]})
    assert "not scheduled in time: Insufficient memory" in refusal(answer)


def test_a_stalled_pod_gives_its_last_warning(space):
    def warn(pod):
        about = {"kind": "Pod", "namespace": space.name, "uid": pod["metadata"]["uid"]}
        event = named("it", involvedObject=about, type="Warning", message="no user namespaces")
        space.api("POST", f"{space.path}/events", event)

    talk = space.driver(start_timeout=5)
    answer = space.launch(talk, status={"phase": "Pending"}, machine="any", then=warn)
    assert "did not start in time: no user namespaces" in refusal(answer)


# Reconciling


def test_list_tells_how_each_pod_ended(space):
    talk = space.driver()
    killed = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
    stopped = {"terminated": {"exitCode": 0}}
    drained = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    fates = {
        "well": (pod_status(), None),
        "delivering": (pod_status(workload=killed), None),
        "starved": (pod_status(stopped, killed, phase="Failed"), "memory"),
        "squeezed": (pod_status(supervisor=killed), "oom"),
        "pressed": ({"phase": "Failed", "reason": "Evicted"}, "evicted"),
        "drained": (pod_status(stopped, stopped, conditions=[drained]), "evicted"),
        "crashed": (pod_status(supervisor={"terminated": {"exitCode": 1}}), "failed"),
    }
    for sandbox, (status, _) in fates.items():
        space.report(space.start(talk, sandbox), status)
    space.remove(space.start(talk, "gone"))
    rows = talk.rows()
    reasons = {sandbox: row.get("ended", {}).get("reason") for sandbox, row in rows.items()}
    assert reasons == {"gone": "deleted"} | {name: fate[1] for name, fate in fates.items()}
    assert rows["delivering"]["details"]["oom_killed"]
    assert rows["well"]["details"]["address"] == "192.0.2.7:7443"


def test_a_pod_without_a_record_is_listed_by_its_own_node_only(space):
    ours, theirs = space.driver(), space.driver(node="other")
    space.start(ours, "stray")
    kept = space.start(theirs, "stray")
    (ours.directory / "places.1/stray").rename(ours.directory / "lost")
    assert ours.rows() == {"stray": {"id": "stray", "digest": DIGEST}}
    ours.call("destroy", id="stray")
    ours.call("destroy", id="stray")
    assert [pod["metadata"]["name"] for pod in space.pods()] == [kept]
    assert ours.rows() == {}


def test_list_reads_every_page(space):
    talk = space.driver()
    for sandbox in "abc":
        space.start(talk, sandbox)
    spec = {"containers": [{"name": "it", "image": IMAGE}]}
    metadata = {"generateName": "a-", "labels": space.pods()[0]["metadata"]["labels"]}
    for _ in range(249):
        space.api("POST", f"{space.path}/pods", {"metadata": metadata, "spec": spec})
    ends = {sandbox: row.get("ended") for sandbox, row in talk.rows().items()}
    assert ends == dict.fromkeys("abc")


def test_a_pod_stays_where_it_was_made(api, space, cordon, cleanup):
    space.start(space.driver())
    talk = Space(api, cordon, cleanup).driver()
    assert "ended" not in talk.rows()["one"]
    talk.call("destroy", id="one")
    assert not space.pods()


def test_destroy_waits_for_the_kubelet(space):
    talk = space.driver()
    name = space.start(talk, machine="any")
    with ThreadPoolExecutor() as pool:
        done = pool.submit(talk.call, "destroy", id="one")
        eventually(lambda: "deletionTimestamp" in space.pods()[0]["metadata"], "the deletion")
        assert "ended" not in space.driver().rows()["one"]
        assert not done.done()
        space.remove(name)
        assert done.result() == {}


# Credentials


def plugin(cordon, status):
    printed = json.dumps({"apiVersion": PLUGIN, "kind": "ExecCredential", "status": status})
    cordon.write(cordon.home / ".kube/printed", printed)
    cordon.write(cordon.home / ".kube/bin/login", '#!/bin/sh\ncat "$HOME/$AT/$1"\n', 0o755)
    command = {"command": "./bin/login", "args": ["printed"], "apiVersion": PLUGIN}
    return {"exec": command | {"env": [{"name": "AT", "value": ".kube"}]}}


@pytest.mark.parametrize("way", ["data", "files", "token file", "plugin", "plugin's certificate"])
def test_a_user_is_known_by(space, cordon, way):
    pair = space.api.certify("driver")
    cordon.write(cordon.home / ".kube/me.pem", pair.file.read_bytes())
    cordon.write(cordon.home / ".kube/me.key", pair.key.read_bytes())
    cordon.write(cordon.home / ".kube/token", DRIVER_TOKEN + "\n")
    pem = {"clientCertificateData": pair.file.read_text(), "clientKeyData": pair.key.read_text()}
    user = {
        "data": {"client-certificate-data": inline(pair.file), "client-key-data": inline(pair.key)},
        "files": {"client-certificate": "me.pem", "client-key": "me.key"},
        "token file": {"tokenFile": "token", "token": "stale"},
    }.get(way) or plugin(cordon, {"token": DRIVER_TOKEN} if way == "plugin" else pem)
    space.start(space.driver(space.config(user)))


def test_a_providers_token_replaces_the_user(space):
    config = space.config({"token": "stale"})
    assert "HTTP 401" in refusal(space.driver(config).launch())
    space.start(space.driver(config, credential={"TOKEN": DRIVER_TOKEN}), "two")


def test_in_a_pod_the_service_account_is_used(space, cordon, monkeypatch):
    account = cordon.root / "secrets/kubernetes.io/serviceaccount"
    cordon.write(account / "token", DRIVER_TOKEN)
    cordon.write(account / "namespace", space.name)
    cordon.write(account / "ca.crt", space.api.authority.file.read_bytes())
    name = space.api.address["tls-server-name"]
    cordon.write(cordon.root / "hosts", f"127.0.0.1 {name}\n")
    script = """mount -t tmpfs run /var/run && cp -r "$0/secrets" /var/run &&
        mount --bind "$0/hosts" /etc/hosts && exec "$1" """
    spawn, enter = cordon.spawn, ["unshare", "-rm", "sh", "-c", script, cordon.root]
    monkeypatch.setattr(cordon, "spawn", lambda argv, **more: spawn([*enter, *argv], **more))
    env = {"KUBERNETES_SERVICE_HOST": name, "KUBERNETES_SERVICE_PORT": str(space.api.port)}
    talk = space.driver({}, env=env)
    monkeypatch.undo()
    space.start(talk)


def test_the_server_must_prove_who_it_is(space, tmp_path):
    stranger = {"certificate-authority-data": inline(Authority(tmp_path).file)}
    for sandbox, change in enumerate([stranger, {"tls-server-name": "other.example.test"}]):
        assert "certificate" in refusal(space.driver(space.config(**change)).launch(str(sandbox)))
    assert not space.pods()


# The stream


class Kubelet:
    """Echoes the input of an exec, in fragments. `bye` makes the command fail."""

    def __init__(self, api, cleanup):
        self.name, self.queries, self.closed = uuid.uuid4().hex, [], threading.Event()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(api.serving.file, api.serving.key)
        over, port = threading.Event(), free_port()

        async def listen():
            protocols = ["v5.channel.k8s.io"]
            async with websockets.serve(
                self.serve, "127.0.0.1", port, ssl=tls, subprotocols=protocols, ping_interval=None
            ):
                await asyncio.to_thread(over.wait)

        thread = threading.Thread(target=asyncio.run, args=(listen(),))
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(over.set)
        eventually(lambda: is_listening(port), "the kubelet")
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        api("POST", "/api/v1/nodes", named(self.name, status=status))

    async def serve(self, peer):
        self.queries.append(urlsplit(peer.path))
        await peer.send(b"\x01")
        await (await peer.ping())
        async for message in peer:
            assert message[0] == 0
            if message[1:] == b"bye":
                await peer.send(b"\x02no link")
                await peer.send(b'\x03{"status": "Failure", "message": "exit code 1"}')
                return
            await peer.send([b"\x01", message[1:]])
        self.closed.set()


@pytest.fixture
def kubelet(api, cleanup):
    return Kubelet(api, cleanup)


@pytest.fixture(params=["direct", "proxy"])
def route(request, cordon):
    if request.param == "direct":
        return {}
    port = free_port()
    cordon.write("proxy.conf", f"Port {port}\nListen 127.0.0.1\nBasicAuth ada secret\n")
    cordon.spawn(["sh", "-c", "exec tinyproxy -d -c proxy.conf >proxy.log"])
    eventually(lambda: is_listening(port), "tinyproxy")
    return {"proxy-url": f"http://ada:secret@127.0.0.1:{port}"}


def test_the_stream_carries_bytes_both_ways(space, kubelet, route, cordon):
    config = space.config(**route)
    name = space.start(space.driver(config), machine=kubelet.name)
    talk = space.driver(config)
    talk.call("stream", id="one")
    data = os.urandom(8 << 20)
    with ThreadPoolExecutor() as pool:
        pool.submit(talk.socket.sendall, data)
        assert talk.lines.read(len(data)) == data
    (query,) = kubelet.queries
    assert query.path == f"/exec/{space.name}/{name}/supervisor"
    assert parse_qs(query.query)["command"][1:] == ["connect", "/cordon/state"]
    talk.close()
    assert kubelet.closed.wait(20)
    assert talk.process.wait(20) == 0
    if route:
        assert f"CONNECT 127.0.0.1:{space.api.port}" in cordon.read("proxy.log")


def test_the_stream_ends_with_its_command(space, kubelet):
    talk = space.driver()
    space.start(talk, machine=kubelet.name)
    talk.call("stream", id="one")
    talk.socket.sendall(b"bye")
    assert talk.lines.read() == b""
    assert b": no link\n" in talk.process.stderr.read()


def test_an_idle_stream_is_kept_alive(space, kubelet, caplog):
    caplog.set_level("DEBUG", "websockets.server")
    talk = space.driver()
    space.start(talk, machine=kubelet.name)
    talk.call("stream", id="one")
    eventually(lambda: "< PING" in caplog.text, "a ping", timeout=50)
    talk.socket.sendall(b"still there\n")
    assert talk.lines.readline() == b"still there\n"


def test_the_stream_needs_its_permission(api, cordon, cleanup, kubelet):
    space = Space(api, cordon, cleanup, rules=RULES[:1])
    talk = space.driver()
    space.start(talk, machine=kubelet.name)
    assert 'resource "pods/exec"' in refusal(talk.ask("stream", id="one"))


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"metadata": {"annotations": {"cordon.baseline": "linux"}}}, "baseline_changed"),
        ({"metadata": {"labels": {"cordon.node": "other"}}}, "driver_cannot_enforce"),
    ],
)
def test_a_changed_pod_is_not_attached(space, kubelet, change, code):
    baseline = {"read_only": ["/usr"], "read_write": ["/tmp"]}
    talk = space.driver(filesystem_baseline=baseline)
    assert talk.offer["filesystem_baseline"] == baseline
    name = space.start(talk, machine=kubelet.name, filesystem_baseline=baseline)
    assert json.loads(space.pods()[0]["metadata"]["annotations"]["cordon.baseline"]) == baseline
    talk.call("stream", id="one")
    space.api("PATCH", f"{space.path}/pods/{name}", change)
    refusal(space.driver().ask("stream", id="one"), code)


def test_a_pod_made_again_under_the_same_name_is_not_ours(space, kubelet):
    talk = space.driver()
    name = space.start(talk, machine=kubelet.name)
    (pod,) = space.pods()
    space.remove(name)
    metadata = {key: pod["metadata"][key] for key in ("name", "labels", "annotations")}
    space.api("POST", f"{space.path}/pods", {"metadata": metadata, "spec": pod["spec"]})
    assert talk.rows()["one"]["ended"]["reason"] == "deleted"
    assert "not the one" in refusal(talk.ask("stream", id="one"), "driver_failed")
