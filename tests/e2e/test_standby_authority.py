"""A sandbox that inspects nothing at first, and comes to inspect HTTPS while it runs."""

import pytest

from harness.authority import Authority, configure, inspect
from harness.cordon import eventually, read_line
from harness.servers import HOST

# Each loads its roots, says so, and makes its request once a line comes.
CLIENTS = {
    "python3": """
import ssl, sys, urllib.error, urllib.request
context = ssl.create_default_context()
print("ready", flush=True)
input()
try:
    urllib.request.urlopen(sys.argv[1], b"", context=context)
except urllib.error.HTTPError as error:
    print(error.code)
""",
    "node": """
require("tls").createSecureContext();
console.log("ready");
const show = reply => { console.log(reply.statusCode); process.exit(); };
const post = () => require("https").request(process.argv[2], {method: "POST"}, show).end();
process.stdin.once("data", post);
""",
    "sh": "echo ready; read go; curl -sS -o /dev/null -w '%{http_code}\\n' -d '' $1",
}


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("private"))


@pytest.fixture
def site(cordon, website, authority):
    configure(cordon)
    return website(certificate=authority.issue())


@pytest.mark.parametrize("client", CLIENTS)
def test_a_running_program_accepts_the_first_inspected_endpoint(cordon, site, client):
    cordon.write("client", CLIENTS[client])
    url = f"https://{HOST}:{site.port}/hello"
    running = cordon.start("run", "--name", "box", "--", client, "client", url)
    assert read_line(running) == "ready\n"
    cordon("policy", "set", "box", inspect(cordon, site.port)[1])
    assert cordon.finish(running, input=b"\n").out == "403\n", "only Cordon could have said so"


def test_a_tools_own_choice_of_roots_still_holds(cordon, site, authority):
    cordon.write("ca.pem", authority.file.read_bytes())
    fetch = f"git -c http.sslCAInfo=ca.pem ls-remote https://{HOST}:{site.port}/hello"
    cordon.detach("box", "--allow", f"{HOST}:{site.port}")
    assert "certificate" not in cordon.exec("box", fetch, code=None).err
    assert "certificate" in cordon.exec("box", fetch.replace("sslCAInfo", "other"), code=128).err


def test_a_terminal_gets_an_authority_and_a_piped_run_needs_a_relaunch(cordon, terminal):
    terminal(cordon.program, "run", "--", "ls", "/.cordon-trust").expect("added.pem")
    running = cordon.start("run", "--", "cat")
    (name,) = eventually(
        lambda: [box["name"] for box in cordon("ps", "--json").json() if box["command"] == ["cat"]],
        "the sandbox",
    )
    refused = cordon("policy", "set", name, inspect(cordon, 443)[1], code=125)
    assert "relaunch_required" in refused.err
    assert cordon.inspect(name)["policy"]["revision"] == 1
    assert cordon.finish(running, input=b"still\n").out == "still\n"
