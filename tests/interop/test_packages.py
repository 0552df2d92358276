"""npm, pip and Node's fetch, over TLS."""

import pytest

from harness.packages import publish_to_npm, publish_wheel, url


@pytest.fixture
def site(website, certificate):
    return website(certificate=certificate)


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
