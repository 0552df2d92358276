"""npm, pip and Node's fetch, over TLS."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

import pytest

from harness.servers import HOST


@pytest.fixture
def site(website, certificate):
    return website(certificate=certificate)


def url(site, path):
    return f"https://{HOST}:{site.port}/{path}"


def publish_to_npm(site, manifest, files):
    tarball = site.directory / f"{manifest['name']}.tgz"
    with tarfile.open(tarball, "w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest), **files}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    dist = {"tarball": url(site, tarball.name), "integrity": f"sha512-{digest}"}
    versions = {manifest["version"]: {**manifest, "dist": dist}}
    document = {"name": manifest["name"], "dist-tags": {"latest": manifest["version"]}}
    (site.directory / manifest["name"]).write_text(json.dumps({**document, "versions": versions}))


def publish_wheel(site, name, source):
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    directory = site.directory / "simple" / name  # its listing is a valid index page
    directory.mkdir(parents=True)
    with zipfile.ZipFile(directory / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def test_npm_install(cordon, reach, site):
    publish_to_npm(site, {"name": "words", "version": "1.0.0"}, {"index.js": "exports.hi = 'hi'"})
    greeter = {"name": "greeter", "version": "1.0.0", "dependencies": {"words": "1"}}
    program = "#!/usr/bin/env node\nconsole.log(require('words').hi)"
    publish_to_npm(site, {**greeter, "bin": {"greet": "greet.js"}}, {"greet.js": program})
    cordon.write("package.json", '{"scripts": {"test": "greet"}}')
    settings = "cafile=ca.pem\naudit=false\nfund=false\nupdate-notifier=false\nfetch-retries=0\n"
    cordon.write(".npmrc", f"registry={url(site, '')}\n{settings}")

    cordon("run", "--", "npm", "install", "greeter", code=1)
    assert site.requests == []
    cordon("run", *reach(site.port), "--", "npm", "install", "greeter")
    assert cordon("run", "--", "npm", "test", "--silent").out == "hi\n"
    assert cordon.host("node_modules/.bin/greet").out == "hi\n"


def test_pip_install(cordon, reach, site):
    publish_wheel(site, "greeter", "def main():\n    print('hi')\n")
    cordon("run", "--", "python3", "-m", "venv", ".venv")
    install = [".venv/bin/pip", "--isolated", "install", "greeter", "--retries=0", "--cert=ca.pem"]
    install += ["--disable-pip-version-check", f"--index-url={url(site, 'simple')}"]
    no_system_settings = ["--env", "PIP_CONFIG_FILE=/dev/null"]

    cordon("run", *no_system_settings, "--", *install, code=1)
    assert site.requests == []
    cordon("run", *no_system_settings, *reach(site.port), "--", *install)
    assert cordon("run", "--", ".venv/bin/greeter").out == "hi\n"
    assert cordon.host(".venv/bin/greeter").out == "hi\n"


def test_nodes_fetch(cordon, reach, site):
    source = f"fetch('{url(site, 'hello')}').then(r => r.text()).then(t => process.stdout.write(t))"
    node = ["--env", "NODE_EXTRA_CA_CERTS=ca.pem", "--", "node", "-e", source]
    cordon("run", *node, code=1)
    assert cordon("run", *reach(site.port), *node).out == "hello\n"
