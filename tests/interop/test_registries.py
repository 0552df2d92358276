"""Real package managers through --allow npm and its like, with no setting made inside."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from harness import sdks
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


@pytest.fixture(scope="module")
def kin(stage):
    """The commands of the tools that share a registry with npm or pip."""
    npm = ["pnpm@12.31.0", "bun@1.5.0", "yarn@1.22.22", "@yarnpkg/cli-dist@4.19.0"]
    pypi = ["uv==0.14.0", "pdm==2.29.4", "hishel==1.4.0"]  # PDM fails with a later hishel
    root = sdks.install(stage, "kin", npm, pypi)
    modules = root / "node_modules"
    commands = {
        "pnpm": next(modules.glob("@pnpm/exe.*/pnpm")),
        "bun": next(modules.glob("@oven/*/bin/bun")),
        "yarn 1": f"node {modules}/yarn/bin/yarn.js",
        "yarn 4": f"node {modules}/@yarnpkg/cli-dist/bin/yarn.js",
        "uv": root / "python/bin/uv",
        "pdm": f"PYTHONPATH={root}/python PDM_CHECK_UPDATE=0 python3 -m pdm",
    }
    return root, commands


def run_kin(cordon, kin, preset, tool, words, **options):
    root, commands = kin
    policy = {"filesystem_policy": {"read_only": [str(root)]}}
    file = cordon.write(cordon.outside / "tools.yaml", json.dumps(policy))
    return cordon.sh(f"{commands[tool]} {words}", "--policy", file, "--allow", preset, **options)


@pytest.mark.parametrize(
    ("tool", "file", "settings"),
    [
        ("pnpm", ".config/pnpm/auth.ini", "@corp:registry=URL"),
        ("bun", ".bunfig.toml", '[install.scopes]\ncorp = {url = "URL", token = "outside"}'),
        ("yarn 1", ".yarnrc", '"@corp:registry" "URL"'),
        ("yarn 4", ".yarnrc.yml", "npmScopes: {corp: {npmRegistryServer: URL}}"),
    ],
)
def test_a_scope_that_npm_was_not_told_of(cordon, site, kin, tool, file, settings):
    (site.directory / "@corp").mkdir()
    publish_to_npm(site, {"name": "@corp/words", "version": "1.0.0"}, {"index.js": ""})
    cordon.write(cordon.home / ".npmrc", f"registry={url(site, 'public/')}\n")
    cordon.write("package.json", '{"name": "mine"}')
    assert run_kin(cordon, kin, "npm", tool, "add @corp/words", code=None).code != 0
    assert any(path.startswith("/public/@corp") for _, path in site.requests)

    site.requests.clear()
    cordon.write(cordon.home / file, settings.replace("URL", url(site, "")))
    run_kin(cordon, kin, "npm", tool, "add @corp/words")
    assert "@corp/words" in (cordon.project / "package.json").read_text()
    assert not any(path.startswith("/public/@corp") for _, path in site.requests)


@pytest.mark.parametrize(
    ("tool", "file", "settings"),
    [
        ("uv", ".config/uv/uv.toml", '[[index]]\nname = "corp"\nurl = "URL"\ndefault = true'),
        ("uv", ".config/uv/uv.toml", 'index-url = "URL"\n[pip]\nextra-index-url = ["URL"]'),
        ("pdm", ".config/pdm/config.toml", '[pypi]\nurl = "URL"'),
    ],
)
def test_an_index_that_pip_was_not_told_of(cordon, site, kin, tool, file, settings):
    publish_wheel(site, "greeter", "")
    cordon.write(cordon.home / file, settings.replace("URL", url(site, "simple")))
    project = 'name = "mine"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["greeter"]'
    cordon.write("pyproject.toml", f"[project]\n{project}")
    run_kin(cordon, kin, "pip", tool, "lock", env={"PIP_INDEX_URL": url(site, "public")})
    assert 'name = "greeter"' in (cordon.project / f"{tool}.lock").read_text()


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
