"""Clients with no set-up, through an endpoint whose TLS Cordon terminates."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest

from harness.authority import Authority, configure, inspect
from harness.servers import HOST, GitSite, free_port

FETCH_PYTHON = """
    import sys, urllib.request
    print(urllib.request.urlopen(sys.argv[1]).read().decode(), end="")
"""
FETCH_GO = """
    package main
    import ("io"; "net/http"; "os")
    func main() {
        reply, err := http.Get(os.Args[1])
        if err != nil { panic(err) }
        io.Copy(os.Stdout, reply.Body)
    }
"""
FETCH_JAVA = """
    import java.net.URI;
    import java.net.http.*;
    class Fetch {
        public static void main(String[] args) throws Exception {
            var request = HttpRequest.newBuilder(URI.create(args[0])).build();
            var text = HttpResponse.BodyHandlers.ofString();
            System.out.print(HttpClient.newHttpClient().send(request, text).body());
        }
    }
"""
GRPC_SERVER = """
    import sys, grpc
    from concurrent.futures import ThreadPoolExecutor
    def spell(word, context):
        yield from (bytes([letter]) for letter in word)
        context.abort(grpc.StatusCode.OUT_OF_RANGE, "no more")
    methods = {"Spell": grpc.unary_stream_rpc_method_handler(spell)}
    server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("T", methods)])
    pair = [open(name, "rb").read() for name in ("key", "certificate")]
    server.add_secure_port("127.0.0.1:" + sys.argv[1], grpc.ssl_server_credentials([pair]))
    server.start()
    server.wait_for_termination()
"""
GRPC_CLIENT = """
    import sys, grpc
    channel = grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials())
    for method in ("/T/Spell", "/T/Erase"):
        try:
            for letter in channel.unary_stream(method)(b"hi", timeout=20):
                print(letter.decode())
        except grpc.RpcError as error:
            print(error.code().name)
"""
WEBSOCKET_SERVER = """
    import asyncio, ssl, sys, websockets
    async def echo(peer):
        async for message in peer:
            await peer.send(message)
    async def main():
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain("certificate", "key")
        async with websockets.serve(echo, "127.0.0.1", int(sys.argv[1]), ssl=tls):
            await asyncio.Future()
    asyncio.run(main())
"""
WEBSOCKET_CLIENT = """
    import asyncio, sys, websockets
    async def main():
        async with websockets.connect(sys.argv[1]) as peer:
            for message in ("text", bytes(range(256)) * 1000, "long " * 5000):
                await peer.send(message)
                assert await peer.recv() == message
            print(peer.transport.get_extra_info("peercert")["issuer"])
        print(peer.close_code)
    asyncio.run(main())
"""


def python(source):
    return [sys.executable, "-c", textwrap.dedent(source)]


CLIENTS = {
    "curl": ["curl", "-sS", "--http1.1"],
    "curl-h2": ["curl", "-sS", "--http2"],
    "curl-tls1.2": ["curl", "-sS", "--tls-max", "1.2"],
    "wget-without-variables": ["env", "-i", "wget", "-qO-"],
    "node": [
        "node",
        "-e",
        "fetch(process.argv[1]).then(r => r.text()).then(t => fs.writeSync(1, t))",
    ],
    "requests": python("import sys, requests; print(requests.get(sys.argv[1]).text, end='')"),
    "httpx": python("import sys, httpx; print(httpx.get(sys.argv[1]).text, end='')"),
    "ruby": ["ruby", "-rnet/http", "-e", "print Net::HTTP.get(URI(ARGV[0]))"],
}


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("corp"))


@pytest.fixture(autouse=True)
def settings(cordon, authority):
    configure(cordon, authority)


@pytest.fixture
def fetches(cordon, website, authority):
    """fetches(*argv) gives a client a URL: inspected, tunnelled, and refused by a rule."""

    def check(*argv):
        inspected, tunnelled = (website(certificate=authority.issue()) for _ in range(2))
        flags = inspect(cordon, inspected.port, rules=[rule("GET", "/hello")])
        cordon.detach("box", *flags, "--allow", f"{HOST}:{tunnelled.port}", *grants(argv[0]))

        def fetch(server, path, **options):
            url = f"https://{HOST}:{server.port}{path}"
            return cordon("exec", "box", "--", *argv, url, **options)

        for server in (inspected, tunnelled):
            result = fetch(server, "/hello")
            assert (result.out, result.err) == ("hello\n", "")
        fetch(inspected, "/other", code=None)
        assert [path for _, path in inspected.requests] == ["/hello"]

    def grants(program):
        prefix = Path(program).parent.parent
        if not prefix.is_absolute() or prefix.is_relative_to("/usr"):
            return []
        return cordon.policy(json.dumps({"filesystem_policy": {"read_only": [str(prefix)]}}))

    return check


@pytest.fixture
def secure_daemon(remote, daemon, authority):
    """secure_daemon(source) runs a server beside a `certificate` and `key`. Gives its port."""

    def start(source):
        port, issued = free_port(), authority.issue()
        remote.write("certificate", issued.file.read_bytes())
        remote.write("key", issued.key.read_bytes())
        daemon(port, *python(source), str(port))
        return port

    return start


@pytest.fixture(scope="session")
def python313(stage):
    """The first whose default context is strict about certificates."""
    if Path("/usr/bin/python3.13").exists():
        return "/usr/bin/python3.13"
    installed = Path(os.environ["CORDON_BUILD"]) / "python313"
    if not installed.exists():
        pytest.skip("no Python 3.13: `./dev test interop` installs one where there is micromamba")
    return str(shutil.copytree(installed, stage / "python313", symlinks=True) / "bin/python3.13")


def rule(method, path, **more):
    return {"allow": {"method": method, "path": path, **more}}


@pytest.mark.parametrize("client", CLIENTS)
def test_client(fetches, client):
    fetches(*CLIENTS[client])


def test_python_3_13(fetches, python313):
    strict = "import ssl; assert ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT"
    fetches(python313, "-c", strict + textwrap.dedent(FETCH_PYTHON))


@pytest.fixture(scope="session")
def go_client(stage):
    source = stage / "go/bin/fetch.go"
    source.parent.mkdir(parents=True)
    source.write_text(FETCH_GO)
    subprocess.run(["go", "build", source.name], cwd=source.parent, check=True)
    return str(source.with_suffix(""))


def test_go(fetches, go_client):
    fetches(go_client)


def test_java(cordon, fetches):
    cordon.write("Fetch.java", FETCH_JAVA)
    fetches("java", "Fetch.java")
    listed = cordon.exec("box", "keytool -list -v -cacerts -storepass changeit").out
    assert "CN=Cordon sandbox CA" in listed


def test_pip(cordon, website, authority, tmp_path, python313):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/index.html").write_text('<a href="demo-1.2.tar.gz">demo-1.2.tar.gz</a>')
    site = website(certificate=authority.issue())
    ask = ["index", "versions", "demo", "--index-url", f"https://{HOST}:{site.port}"]
    flags = inspect(cordon, site.port)
    assert "demo (1.2)" in cordon("run", *flags, "--", python313, "-m", "pip", *ask).out


def test_an_aws_sdk(cordon, website, authority):
    site = website(certificate=authority.issue())
    (site.directory / "bucket").mkdir()
    (site.directory / "bucket/object").write_text("stored")
    source = """
        import sys, botocore, botocore.config, botocore.session
        config = botocore.config.Config(signature_version=botocore.UNSIGNED)
        s3 = botocore.session.Session().create_client("s3", endpoint_url=sys.argv[1], config=config)
        print(s3.get_object(Bucket="bucket", Key="object")["Body"].read().decode())
    """
    argv = [*python(source), f"https://{HOST}:{site.port}"]
    assert cordon("run", *inspect(cordon, site.port), "--", *argv).out == "stored\n"


def test_git_fetches_but_cannot_push(cordon, cleanup, authority, tmp_path):
    served = tmp_path / "project.git"
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", served], check=True)
    site = cleanup.enter_context(closing(GitSite(tmp_path, certificate=authority.issue())))
    url = f"https://{HOST}:{site.port}/project.git"
    cordon.sh(f"git push -q {url} main", *inspect(cordon, site.port, access="read-write"))

    rules = [rule("GET", "/project.git/info/refs"), rule("POST", "/project.git/git-upload-pack")]
    cordon.detach("box", *inspect(cordon, site.port, rules=rules))
    fetch = f"git clone -q {url} /tmp/copy; cd /tmp/copy; git fetch; cat README"
    assert cordon.exec("box", fetch).out == "hello\n"
    assert "403" in cordon.exec("box", f"git push {url} main:other", code=1).err
    assert [head.name for head in (served / "refs/heads").iterdir()] == ["main"]


def test_grpc(cordon, secure_daemon):
    port = secure_daemon(GRPC_SERVER)
    flags = inspect(cordon, port, rules=[rule("POST", "/T/Spell")])
    result = cordon("run", *flags, "--", *python(GRPC_CLIENT), f"{HOST}:{port}")
    assert result.out.split() == ["h", "i", "OUT_OF_RANGE", "PERMISSION_DENIED"]


def test_websocket(cordon, secure_daemon):
    port = secure_daemon(WEBSOCKET_SERVER)
    argv = [*python(WEBSOCKET_CLIENT), f"wss://{HOST}:{port}/chat"]
    flags = inspect(cordon, port, protocol="websocket", access="read-write")
    issuer, code = cordon("run", *flags, "--", *argv).out.splitlines()
    assert "Cordon sandbox CA" in issuer and code == "1000"
