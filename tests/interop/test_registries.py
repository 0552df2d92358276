"""Real package managers through --allow npm and its like, with no setting made inside."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from harness.packages import publish_to_npm, publish_wheel, url, write_tarball
from harness.servers import HOST


@pytest.fixture
def site(cordon, website, certificate):
    authority = cordon.write(cordon.outside / "ca.pem", certificate.file.read_bytes())
    settings = {"hosts": {HOST: "127.0.0.1"}, "extra_ca_certs": [str(authority)]}
    cordon.write(cordon.config / "node.yaml", json.dumps(settings))
    return website(certificate=certificate)


def with_tool(cordon, name):
    """The variables that put a tool of whoever runs the tests on the PATH."""
    program = shutil.which(name)
    if not program or cordon.command(["test", "-x", program], code=None).code != 0:
        pytest.skip(f"this account has no {name}")
    return {"PATH": f"{Path(program).parent}:{cordon.env['PATH']}"}


def test_npm(cordon, site):
    (site.directory / "@corp").mkdir()
    publish_to_npm(site, {"name": "@corp/words", "version": "1.0.0"}, {"index.js": "exports.a=7"})
    cordon.write(cordon.home / ".npmrc", f"registry={url(site, '')}\n_authToken=outside\n")
    cordon.write("package.json", '{"name": "mine", "version": "1.0.0"}')
    cordon.sh("npm install --no-update-notifier @corp/words", "--allow", "npm")
    assert cordon.host("node -p \"require('@corp/words').a\"").out == "7\n"
    assert any("/security/" in path for _, path in site.requests)

    publish = f"npm publish --no-update-notifier --//{HOST}:{site.port}/:_authToken=x"
    assert "403" in cordon.sh(publish, "--allow", "npm", code=1).err


def test_pip(cordon, site):
    publish_wheel(site, "greeter", "def main():\n    print('hi')\n")
    cordon.write(cordon.home / ".pip/pip.conf", f"[global]\nindex-url={url(site, 'simple')}\n")
    script = """
        python3 -m venv .venv
        .venv/bin/pip install -q --disable-pip-version-check --retries=0 greeter
        .venv/bin/greeter
    """
    assert cordon.sh(script, "--allow", "pip").out == "hi\n"


def test_go(cordon, site):
    module = "example.test/words"
    directory = site.directory / module / "@v"
    directory.mkdir(parents=True)
    (directory / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    (directory / "v1.0.0.mod").write_text(f"module {module}\n")
    with zipfile.ZipFile(directory / "v1.0.0.zip", "w") as archive:
        archive.writestr(f"{module}@v1.0.0/words.go", "package words\n")
    cordon.write(cordon.home / ".config/go/env", f"GOPROXY={url(site, '')}\nGOSUMDB=off\n")
    script = f"go mod download {module}@v1.0.0; cat ~/go/pkg/mod/{module}@v1.0.0/words.go"
    assert cordon.sh(script, "--allow", "go", env=with_tool(cordon, "go")).out == "package words\n"


def test_cargo(cordon, site):
    env = {**with_tool(cordon, "cargo"), "RUSTUP_HOME": str(Path.home() / ".rustup")}
    env["CARGO_HOME"] = str(cordon.home / ".cargo")
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    crate = site.directory / "words.crate"
    write_tarball(crate, "words-1.0.0", {"Cargo.toml": manifest.format("words"), "src/lib.rs": ""})
    checksum = hashlib.sha256(crate.read_bytes()).hexdigest()
    entry = {"name": "words", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    (site.directory / "wo/rd").mkdir(parents=True)
    (site.directory / "wo/rd/words").write_text(json.dumps(entry))
    (site.directory / "config.json").write_text(json.dumps({"dl": url(site, "{crate}.crate")}))

    settings = '[source.crates-io]\nreplace-with = "mine"\n[registries.mine]\nindex = "sparse+{}"\n'
    cordon.write(cordon.home / ".cargo/config.toml", settings.format(url(site, "")))
    cordon.write("Cargo.toml", manifest.format("mine") + '[dependencies]\nwords = "1"\n')
    cordon.write("src/lib.rs", "")
    toolchain = Path(cordon.host("rustup which cargo", env=env).out.strip()).parent
    env["PATH"] = f"{toolchain}:{cordon.env['PATH']}"
    cordon.sh("cargo fetch", "--allow", "cargo", env=env)
    assert site.requests[-1][1] == "/words.crate"
