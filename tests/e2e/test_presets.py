"""--allow npm and its like: which registries they find, and what they let through."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness.images import Image, base, write_layout

MACHINE = "host.cordon.internal"
TOKEN = "a-token-that-stays-outside"


def hosts(cordon, preset, **options):
    policy = cordon("policy", "compile", "--allow", preset, "--json", **options).json()
    endpoints = policy["network_policies"].get(f"--allow {preset}", {}).get("endpoints", [])
    return {f"{endpoint['host']}:{port}" for endpoint in endpoints for port in endpoint["ports"]}


def inside(cordon, preset, files="", **options):
    result = cordon.sh(f"env; cd; cat /dev/null {files}", "--allow", preset, **options)
    assert TOKEN not in result.out + result.err
    return result.out


def test_npm(cordon):
    settings = f"""\ufeff; mine
        registry = "https://npm.example.test/all/"
        @corp:registry=https://ada:{TOKEN}@corp.example.test:8443 ; at work
        //npm.example.test/:_authToken={TOKEN}
    """
    cordon.write(cordon.home / ".npmrc", settings.replace("\n", "\r\n").encode())
    cordon.write(".npmrc", "registry=https://project.example.test")
    assert hosts(cordon, "npm") == {"npm.example.test:443", "corp.example.test:8443"}
    seen = inside(cordon, "npm", ".npmrc")
    assert "\nregistry=https://npm.example.test/all/\n" in seen
    assert "\n@corp:registry=https://corp.example.test:8443/\n" in seen
    env = {"NPM_CONFIG_REGISTRY": "http://localhost:4873"}
    assert hosts(cordon, "npm", env=env) == {f"{MACHINE}:4873", "corp.example.test:8443"}


@pytest.fixture
def usual_npm(cordon):
    """The variables for an npm whose default is usual.example.test."""
    npm = cordon.outside / "lib/node_modules/npm"
    definition = "define('registry', {\n  default: 'https://usual.example.test/',"
    cordon.write(npm / "lib/utils/config/definitions.js", definition)
    cordon.write(npm / "bin/npm-cli.js", "")
    (npm / "bin/npm").symlink_to("npm-cli.js")
    return {"PATH": f"{npm}/bin:{cordon.env['PATH']}"}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".config/pnpm/rc", "registry=MAIN\n@corp:registry=CORP"),
        (".config/pnpm/config.yaml", "registries: {default: MAIN, '@corp': CORP}"),
        (".config/pnpm/config.yaml", "registry: MAIN\nregistries:\n  CORP: {scopes: ['@corp']}"),
        (".yarnrc", '# mine\r\n\r\nregistry "MAIN"\r\n"@corp:registry" "CORP"\r\n'),
        (
            ".yarnrc.yml",
            "npmRegistryServer: MAIN\nnpmScopes:\n  corp:\n"
            f"    npmRegistryServer: CORP\n    npmAuthToken: {TOKEN}",
        ),
        (
            ".bunfig.toml",
            f'[install]\nregistry = {{url = "MAIN", token = "{TOKEN}"}}\nscopes."@corp" = "CORP"',
        ),
    ],
)
def test_the_registries_of_npms_kin_replace_only_the_usual_one(cordon, usual_npm, file, text):
    def found(**env):
        return {host.split(".")[0] for host in hosts(cordon, "npm", env=usual_npm | env)}

    assert found() == {"usual"}
    text = text.replace("MAIN", "https://main.example.test")
    cordon.write(cordon.home / file, text.replace("CORP", "https://corp.example.test"))
    assert found() == {"main", "corp"}
    seen = inside(cordon, "npm", ".npmrc .yarnrc.yml", env=usual_npm)
    assert "@corp:registry=https://corp.example.test/\n" in seen
    assert found(npm_config_registry="https://usual.example.test") == {"usual", "corp"}
    cordon.write(cordon.home / ".npmrc", "registry=https://usual.example.test")
    assert found() == {"main", "corp"}
    cordon.write(cordon.home / ".npmrc", "registry=https://own.example.test")
    assert found() == {"own", "corp"}


def test_npms_kin_must_agree(cordon, usual_npm):
    env = usual_npm | {"YARN_NPM_REGISTRY_SERVER": "https://one.example.test"}
    assert hosts(cordon, "npm", env=env) == {"one.example.test:443"}
    file = cordon.write(cordon.home / ".bunfig.toml", 'install.registry = "https://two.test"')
    assert str(file.name) in cordon.sh("true", "--allow", "npm", env=env, code=125).err
    env["npm_config_registry"] = "https://chosen.example.test"
    assert cordon.sh("true", "--allow", "npm", env=env).err == ""
    file = cordon.write(cordon.home / ".yarnrc.yml", "a: 1\nb: 2\nb: 3\n")
    assert f"{file}:3:" in cordon.sh("true", "--allow", "npm", env=env, code=125).err


def test_uv_and_pdm(cordon):
    settings = f"""
        cache-dir = "/{TOKEN}"
        [pip]
        extra-index-url = ["https://a.example.test/simple", "https://b.example.test/simple"]
        [[index]]
        name = "corp"
        url = "https://ada:{TOKEN}@c.example.test/simple"
        explicit = true
        [[index]]
        url = "/srv/ada@corp/wheels"
    """
    cordon.write(cordon.home / ".config/uv/uv.toml", settings)
    settings = f'[pypi.corp]\nurl = "https://d.example.test/simple"\npassword = "{TOKEN}"'
    cordon.write(cordon.home / ".config/pdm/config.toml", settings)
    env = {
        "PIP_INDEX_URL": "https://e.example.test",
        "UV_INDEX": f"mine=https://ada:{TOKEN}@f.example.test http://localhost:3141",
    }
    expected = {f"{x}.example.test:443" for x in "abcdef"} | {f"{MACHINE}:3141"}
    assert hosts(cordon, "pip", env=env) == expected
    seen = inside(cordon, "pip", ".config/uv/uv.toml .config/pdm/config.toml", env=env)
    assert f"UV_INDEX=mine=https://f.example.test http://{MACHINE}:3141\n" in seen
    assert 'url = "https://c.example.test/simple"\nname = "corp"\nexplicit = true\n' in seen
    assert '[[index]]\nurl = "/srv/ada@corp/wheels"\n' in seen
    assert 'pypi.corp.url = "https://d.example.test/simple"' in seen


@pytest.mark.parametrize(
    ("file", "sound", "faulty"),
    [
        ("uv/uv.toml", 'index-url = "https://a.test"', f'index-url = "ada:{TOKEN}@a.test"'),
        ("pdm/config.toml", 'pypi.a.url = "https://a.test"', 'pypi."a b".url = "https://a.test"'),
    ],
)
def test_an_index_that_cannot_be_carried_is_refused(cordon, file, sound, faulty):
    env = {"PIP_INDEX_URL": "https://b.test"}
    cordon.write(cordon.home / ".config" / file, sound)
    assert hosts(cordon, "pip", env=env) == {"a.test:443", "b.test:443"}
    cordon.write(cordon.home / ".config" / file, faulty)
    error = cordon.sh("true", "--allow", "pip", env=env, code=125).err
    assert "registry_invalid" in error and TOKEN not in error


def test_uvs_system_file_is_carried_into_an_image(mount, cordon):
    cordon.write(cordon.outside / "etc/uv/uv.toml", 'index-url = "https://a.test/simple"')
    mount("-t", "overlay", "-o", f"lowerdir={cordon.outside}/etc:/etc", "etc", "/etc")
    image = ["--image", write_layout(cordon.root / "image", Image([base()]))]
    env = {"PIP_INDEX_URL": "https://b.test"}
    seen = cordon.sh("cat ~/.config/uv/uv.toml", "--allow", "pip", *image, env=env).out
    assert seen == 'index-url = "https://a.test/simple"\n'

    # With a file of the user's too, the system's counts only where it is seen.
    cordon.write(cordon.home / ".config/uv/uv.toml", 'extra-index-url = ["https://c.test"]')
    assert hosts(cordon, "pip", env=env) == {"a.test:443", "b.test:443", "c.test:443"}
    error = cordon.sh("true", "--allow", "pip", *image, env=env, code=125).err
    assert "registry_invalid" in error and "another /etc" in error


def test_npms_own_default(cordon):
    if not shutil.which("npm", path=cordon.env["PATH"]):
        pytest.skip("npm is not installed")
    default = cordon.host("npm config get registry").out.split("/")[2]
    assert hosts(cordon, "npm") == {default if ":" in default else f"{default}:443"}
    error = cordon("policy", "compile", "--allow", "npm", env={"PATH": "/nowhere"}, code=125)
    assert "registry_invalid" in error.err


def test_pip(cordon):
    settings = f"""
        [global]
        index-url = https://unused.example.test/simple
        extra_index_url =
            https://ada:{TOKEN}@one.example.test/simple
            http://two.example.test:81/simple
        [install]
        Index-URL: https://pip.example.test/simple/
    """
    cordon.write(cordon.home / ".config/pip/pip.conf", settings)
    extra = {"one.example.test:443", "two.example.test:81"}
    assert hosts(cordon, "pip") == {"pip.example.test:443", *extra}
    assert "PIP_INDEX_URL=https://pip.example.test/simple\n" in inside(cordon, "pip")
    env = {"PIP_INDEX_URL": "https://env.example.test"}
    assert hosts(cordon, "pip", env=env) == {"env.example.test:443", *extra}


@pytest.mark.parametrize(
    ("preset", "files", "expected"),
    [
        (
            "pip",
            {
                "bin/python3": "",
                "lib/python3.13/site-packages/pip/_internal/models/index.py": (
                    '\nPyPI = PackageIndex("https://a.example.test/", '
                    'file_storage_domain="b.example.test")\n'
                ),
            },
            {"a", "b"},
        ),
        ("cargo", {"bin/cargo": "\0sparse+https://index.example.test/\0"}, {"index", "static"}),
        (
            "go",
            {
                "bin/go": "",
                "go.env": "GOPROXY=https://a.example.test,direct\nGOSUMDB=b.example.test",
            },
            {"a", "b"},
        ),
    ],
)
def test_the_default_is_the_installed_tools(cordon, preset, files, expected):
    prefix = cordon.outside / "tool"
    env = {"PATH": f"{prefix}/bin:{cordon.project}/bin", "PIP_CONFIG_FILE": "/dev/null"}
    for name, text in files.items():
        cordon.write(name, text)  # in the project, where it is not believed
    refused = cordon("policy", "compile", "--allow", preset, env=env, code=125)
    assert "registry_invalid" in refused.err
    for name, text in files.items():
        cordon.write(prefix / name, text)
    found = {host for host in hosts(cordon, preset, env=env) if ".example.test" in host}
    assert found == {f"{name}.example.test:443" for name in expected}


def test_cargo(cordon):
    settings = f"""
        [build]
        rustflags = [
            "-C", # [source.crates-io]
        ]
        [source."crates-io"]
        replace-with = 'first'
        [source]
        first.replace-with = "mirror"
        mirror = {{ registry = "sparse+https://mirror.example.test/index/" }}
        [registries.corp]
        index = "https://git.example.test/index.git"
        token = "{TOKEN}"
    """
    cordon.write(cordon.home / ".cargo/config.toml", settings)
    copy = cordon.home / ".cargo/registry/index/mirror.example.test-0123/config.json"
    cordon.write(copy, json.dumps({"dl": "https://dl.example.test/{crate}"}))
    assert hosts(cordon, "cargo") == {f"{x}.example.test:443" for x in ("mirror", "dl", "git")}
    seen = inside(cordon, "cargo", ".cargo/config.toml")
    assert '"sparse+https://mirror.example.test/index/"' in seen


def test_cargo_gets_no_source_from_the_middle_of_too_long_a_chain(cordon):
    def chain(steps):
        lines = ["[source]", 'crates-io.replace-with = "s1"']
        lines += [f's{i}.replace-with = "s{i + 1}"' for i in range(1, steps)]
        lines += [f's{i + 1}.registry = "https://s{i + 1}.example.test/"' for i in range(steps)]
        cordon.write(cordon.home / ".cargo/config.toml", "\n".join(lines))

    chain(16)
    assert hosts(cordon, "cargo") == {"s16.example.test:443"}
    chain(17)
    error = cordon.sh("true", "--allow", "cargo", code=125).err
    assert "registry_invalid" in error and "`replace-with`" in error


MIRROR = """
[source]
crates-io.replace-with = "mirror"
mirror.registry = "sparse+https://mirror.example.test/"
"""


@pytest.mark.parametrize(
    ("preset", "name", "text"),
    [
        ("cargo", ".cargo/config.toml", MIRROR),
        ("npm", ".yarnrc.yml", "npmRegistryServer: https://corp.example.test"),
        ("npm", ".yarnrc", '"@corp:registry" "https://corp.example.test"'),
        ("npm", ".npmrc", "registry=https://corp.example.test"),
        ("pip", "pyproject.toml", '[tool.uv]\nindex-url = "https://corp.example.test"'),
        ("pip", "uv.toml", '[[index]]\nurl = "https://corp.example.test"'),
    ],
)
def test_a_registry_above_the_project_does_not_mean_the_default(
    cordon, usual_npm, preset, name, text
):
    cordon.write(cordon.outside / "cargo", "\0sparse+https://index.example.test/\0")
    env = {"PATH": f"{cordon.outside}:{usual_npm['PATH']}", "PIP_INDEX_URL": "https://a.test"}
    cordon.project = cordon.repository(cordon.home / "work/app")
    file = cordon.write(cordon.project.parent / name, "# nothing yet\n")
    assert hosts(cordon, preset, env=env)
    cordon.write(file, text)
    error = cordon("policy", "compile", "--allow", preset, env=env, code=125).err
    assert "registry_invalid" in error and str(file) in error


@pytest.mark.parametrize(
    "fault",
    [
        "stray words",
        f'token = "{TOKEN}',
        "replace-with = mirror",
        "[build",
        "= 1",
        'a = "b" c',
        "a = " + "[" * 17 + "1" + "]" * 17,
    ],
)
def test_malformed_cargo_settings_do_not_mean_the_default(cordon, fault):
    sound = 'a = """"b""""\nc = ' + "[" * 16 + "1979-05-27 07:32:00" + "]" * 16
    file = cordon.write(cordon.home / ".cargo/config.toml", sound + MIRROR)
    assert hosts(cordon, "cargo") == {"mirror.example.test:443"}
    cordon.write(file, f"# mine\n{fault}{MIRROR}")
    error = cordon.sh("true", "--allow", "cargo", code=125).err
    assert "registry_invalid" in error and f"{file}:2:" in error and TOKEN not in error


@pytest.mark.parametrize(
    "include",
    [
        'include = ["more/a.toml"]',
        'include = [{path = "absent.toml", optional = true}, {path = "more/a.toml"}]',
        '[[include]]\npath = "more/a.toml"\n[[include]]\npath = "absent.toml"\noptional = true',
    ],
)
def test_cargos_includes_are_followed(cordon, include):
    home = cordon.home / ".cargo"
    cordon.write(home / "config.toml", include)
    cordon.write(home / "more/a.toml", 'include = ["b.toml"]')
    cordon.write(home / "more/b.toml", MIRROR)
    assert hosts(cordon, "cargo") == {"mirror.example.test:443"}
    cordon.write(home / "config.toml", include + MIRROR.replace("//mirror", "//own"))
    assert hosts(cordon, "cargo") == {"own.example.test:443"}
    cordon.write(home / "more/b.toml", 'include = ["a.toml", "a.toml"]')
    assert "`include`" in cordon.sh("true", "--allow", "cargo", code=125).err


@pytest.mark.parametrize(
    ("text", "line"), [("", 1), ("[global\n", 1), ("[global]\nstray words\n", 2)]
)
def test_malformed_pip_settings_do_not_mean_the_default(cordon, text, line):
    file = cordon.write(cordon.home / ".pip/pip.conf", f"{text}index-url = https://a.example.test")
    error = cordon.sh("true", "--allow", "pip", code=125).err
    assert "registry_invalid" in error and f"{file}:{line}:" in error


@pytest.mark.parametrize(
    ("preset", "file", "text"),
    [
        ("pip", ".pip/pip.conf", b"[DEFAULT]\nindex-url = https://a.example.test\n[global]"),
        ("pip", ".pip/pip.conf", b"[global]\n--index-url = https://a.example.test"),
        ("pip", ".pip/pip.conf", b"[global]\rindex-url = https://a.example.test\r"),
        ("npm", ".npmrc", b"; mine\rregistry=https://a.example.test\r"),
        ("npm", ".npmrc", b"registry=https://ada:caf\xe9@a.example.test"),
        ("go", ".config/go/env", b"[stray]\nGOPROXY=https://a.example.test\nGOSUMDB=off"),
    ],
)
def test_an_odd_spelling_does_not_mean_the_default(cordon, preset, file, text):
    cordon.write(cordon.home / file, text)
    assert "a.example.test:443" in hosts(cordon, preset)


def test_go(cordon):
    settings = f"GOPROXY=https://ada:{TOKEN}@a.example.test/go|b.example.test,direct\n"
    settings += "GOSUMDB=sums.example.test+01+key\nGOPRIVATE=corp.example.test\n"
    cordon.write(cordon.home / ".config/go/env", settings)
    assert hosts(cordon, "go") == {f"{x}.example.test:443" for x in ("a", "b", "sums")}
    seen = inside(cordon, "go")
    assert "GOPROXY=https://a.example.test/go|https://b.example.test,direct\n" in seen
    assert "GOPRIVATE=corp.example.test\n" in seen
    assert hosts(cordon, "go", env={"GOPROXY": "off", "GOSUMDB": "off"}) == set()


def test_apt(cordon):
    if not Path("/usr/bin/apt-get").exists():
        pytest.skip("apt is not installed")
    printed = cordon.host("apt-get update --print-uris").out
    wanted = set(re.findall(r"^'https?://(?:[^/]*@)?([^/:]+)", printed, re.MULTILINE))
    if not wanted:
        pytest.skip("apt has no HTTP source")
    assert {host.split(":")[0] for host in hosts(cordon, "apt")} >= wanted


def test_a_file_in_the_project_has_no_say(cordon):
    text = "[global]\nindex-url = https://chosen.example.test\n"
    env = {"PIP_CONFIG_FILE": str(cordon.write(cordon.outside / "pip.conf", text))}
    assert "chosen.example.test:443" in hosts(cordon, "pip", env=env)
    planted = cordon.write("pip.conf", text)
    refused = cordon.sh("true", "--allow", "pip", env={"PIP_CONFIG_FILE": "pip.conf"}, code=125)
    assert "registry_invalid" in refused.err  # or the public one would be asked in its place
    cordon.host(f"mkdir ~/.pip && ln -s {planted} ~/.pip/pip.conf")
    assert "a sandbox could have written" in cordon.sh("true", "--allow", "pip", code=125).err
    cordon.write(planted, "[global]\ntimeout = 5\n")
    env = {"PIP_INDEX_URL": "https://env.example.test"}
    assert "a sandbox could have written" in cordon.sh("true", "--allow", "pip", env=env).err


def test_the_index_of_a_virtual_environment_is_not_overridden(cordon):
    text = "[global]\nindex-url = https://{}.example.test\n"
    cordon.write(cordon.home / ".config/pip/pip.conf", text.format("mirror"))
    cordon.write(cordon.home / "envs/work/pip.conf", text.format("private"))
    env = {"VIRTUAL_ENV": str(cordon.home / "envs/work")}
    assert "PIP_INDEX_URL=https://mirror.example.test\n" in inside(cordon, "pip")
    assert "PIP_INDEX_URL=https://private.example.test\n" in inside(cordon, "pip", env=env)

    cordon.write(".venv/pip.conf", text.format("private"))
    for env in ({}, {"VIRTUAL_ENV": str(cordon.project / ".venv")}):
        seen = inside(cordon, "pip", ".config/pip/pip.conf", env=env)
        assert "PIP_INDEX_URL" not in seen and "index-url = https://mirror.example.test\n" in seen
        assert "private.example.test:443" not in hosts(cordon, "pip", env=env)
    env = {"PIP_INDEX_URL": "https://env.example.test"}
    assert "PIP_INDEX_URL=https://env.example.test\n" in inside(cordon, "pip", env=env)


@pytest.mark.parametrize("url", ["${REGISTRY}", f"https://a.example.test/?key={TOKEN}", "https://"])
def test_an_unusable_registry_is_named_but_not_quoted(cordon, url):
    cordon.write(cordon.home / ".npmrc", f"registry={url}")
    error = cordon.sh("true", "--allow", "npm", code=125).err
    assert "registry_invalid" in error and "`registry`" in error and TOKEN not in error


def test_a_registry_can_be_read_but_not_written(cordon, website):
    site = website()
    script = f"""
        for request in 'GET hello' 'GET @a%2fb' 'POST -/npm/v1/security/advisories/bulk' \
                       'PUT hello' 'POST -/v1/login' 'DELETE hello'; do
            set -- $request
            curl -so /dev/null -w '%{{http_code}} ' -X $1 http://{MACHINE}:{site.port}/$2
        done
    """
    env = {"npm_config_registry": f"http://127.0.0.1:{site.port}"}
    assert cordon.sh(script, "--allow", "npm", env=env).out == "200 404 501 403 403 403 "
    assert len(site.requests) == 3


@pytest.mark.parametrize(
    ("preset", "allowed", "denied"),
    [
        (
            "npm",
            ["GET /r/a", "POST /r/-/npm/v1/security/x", "GET /projects/1/@s/a/-/@s/a-1.tgz"],
            ["POST /any/-/npm/v1/security/x", "POST /r/a/-/npm/v1/security/x"],
        ),
        ("pip", ["GET /r/a/", "GET /files/a-1.whl", "HEAD /files/a-1.whl.metadata"], []),
        (
            "cargo",
            ["GET /r/config.json", "POST /r/git-upload-pack", "GET /api/a/1.0.0/download"],
            ["POST /other.git/git-upload-pack"],
        ),
        ("go", ["GET /r/a/@v/list"], []),
    ],
)
def test_a_preset_keeps_to_the_registrys_path(cordon, preset, allowed, denied):
    site = "https://reg.example.test"
    env = dict.fromkeys(["npm_config_registry", "PIP_INDEX_URL", "GOPROXY"], f"{site}/r/")
    cordon.write(cordon.home / ".cargo/config.toml", f'[registries.r]\nindex = "{site}/r"')
    for request in [*allowed, *denied, "GET /not-r/admin"]:
        method, path = request.split()
        flags = ["--json", "--allow", preset, "-X", method, site + path]
        said = cordon("policy", "explain", *flags, env=env, code=None).json()
        assert (said["verdict"] == "allow") == (request in allowed), request


@pytest.mark.parametrize(("word", "meant"), [("yarn", "npm"), ("PyPI", "pip"), ("uv", "pip")])
def test_a_word_near_a_preset_names_it(cordon, word, meant):
    assert f"use --allow {meant}" in cordon("policy", "compile", "--allow", word, code=125).err
    cordon("policy", "compile", "--allow", f"{word}:443")
