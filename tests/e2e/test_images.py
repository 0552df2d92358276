"""Running in an image. test_image_sources.py has where images come from, and their layers."""

import json
import tarfile
from datetime import UTC, datetime, timedelta

import pytest

from harness.authority import configure, inspect
from harness.images import Image, base, directory, entry, file, layer, symlink, write_layout
from harness.servers import HOST


@pytest.fixture
def image(cordon):
    """image(*entries) writes BusyBox and those as a layout, and gives the flags that select it."""

    def write(*entries, name="image", **options):
        made = Image([base(), layer(*entries)], **options)
        return ["--image", str(write_layout(cordon.outside / name, made))]

    return write


def refusal(cordon, *flags):
    return cordon("run", "--json", *flags, "--", "true", code=125).json()["error"]


def test_the_root_is_the_image_and_the_rest_is_as_usual(cordon, image):
    shared = cordon.write(cordon.outside / "data/note", "shared\n").parent
    policy = cordon.policy(f"filesystem_policy: {{read_only: [{shared}]}}")
    script = f"""
        cat /opt/note README {shared}/note
        echo made > made; echo > /tmp/a; echo > /var/tmp/a; echo > ~/a; echo > /dev/null
        ls /proc/self/fd > /dev/null; test "$(whoami)" = "$USER"; pwd
    """
    result = cordon.sh(script, *image(file("opt/note", "inside\n")), *policy)
    assert result.out == f"inside\nhello\nshared\n{cordon.project}\n"
    assert cordon.read("made") == "made\n"
    assert not (cordon.home / "a").exists()
    (root,) = cordon.state.glob("images/*/root")
    assert sorted(path.name for path in root.iterdir()) == ["bin", "opt"]


@pytest.mark.parametrize(
    "change",
    ["echo > /note", "echo > /new", "rm /note", "chmod 777 /note", "mkdir /etc/x", "mv /bin /b"],
)
def test_the_root_is_read_only(cordon, image, change):
    result = cordon.sh(change, *image(file("note", "text", 0o666)), code=1)
    assert "Read-only" in result.err or "Permission denied" in result.err
    assert cordon.sh("cat /note", *image(file("note", "text", 0o666))).out == "text"


def test_nothing_of_the_hosts_system_comes_in(cordon, image):
    tool = cordon.write(cordon.home / ".cargo/bin/cargo", "#!/bin/sh\n", 0o755)
    cordon.env["PATH"] += f":{tool.parent}"
    policy = cordon.policy("filesystem_policy: {read_only: [/usr, /lib, /etc, /bin, /]}")
    seen = (
        f"for p in /usr/bin/env /usr/lib /etc/os-release {tool}; do ! test -e $p || echo $p; done"
    )
    assert len(cordon.sh(seen, *policy).out.split()) == 4
    assert cordon.sh(seen, *image(), *policy).out == ""
    files = cordon("policy", "compile", "--json", *image(), *policy).json()["filesystem_policy"]
    assert files["read_only"] == ["/dev", "/proc"]
    writable = cordon.policy("filesystem_policy: {read_write: [/usr]}")
    assert "never writable" in refusal(cordon, *image(), *writable)["message"]


def test_a_deny_follows_the_images_links(cordon, image):
    flags = image(file("opt/real/key", "secret"), symlink("etc/keys", "/opt/real"))
    assert cordon.sh("cat /etc/keys/key", *flags).out == "secret"
    policy = cordon.policy("filesystem_policy: {deny: [/etc/keys/key]}")
    assert cordon.sh("cat /opt/real/key", *flags, *policy, code=1).out == ""


def test_the_environment_is_the_images(cordon, image):
    flags = image(env=["PATH=/opt/bin:/bin", "LANG=xx", "MODE=a=b", "HOME=/root"])
    show = 'echo "$PATH $LANG $MODE $HOME $TERM"'
    expected = f"/opt/bin:/bin xx a=b {cordon.home} xterm\n"
    assert cordon.sh(show, *flags).out == expected
    given = cordon.sh(show, *flags, "--env", "PATH=/bin", "--env", "MODE=c", "--env", "LANG")
    assert given.out == f"/bin C.UTF-8 c {cordon.home} xterm\n"
    cordon.detach("box", *flags)
    assert cordon.exec("box", show).out == expected


def test_names_resolve_and_binaries_are_the_images(cordon, image, website):
    site = website()
    configure(cordon)
    flags = image(
        symlink("usr/bin/wget", "/bin/busybox"),
        symlink("etc/resolv.conf", "../run/absent"),
        file("etc/hosts", f"192.0.2.1 {HOST}\n"),
    )
    fetch = f"wget -qO- http://{HOST}:{site.port}/hello"

    def only(program):
        rule = {"endpoints": [{"host": HOST, "port": site.port}], "binaries": [{"path": program}]}
        return cordon.policy(json.dumps({"network_policies": {"site": rule}}))

    assert cordon.sh(fetch, *flags, *only("/usr/bin/wget")).out == "hello\n"
    assert cordon.sh(fetch, *flags, *only("/bin/*")).out == "hello\n"
    cordon.sh(fetch, *flags, *only("/usr/bin/curl"), code=1)
    assert len(site.requests) == 2


def test_the_images_roots_give_way_to_the_sandboxs(cordon, image):
    flags = image(
        file("etc/pki/roots.pem", "the image's\n"),
        symlink("etc/ssl/certs/ca-certificates.crt", "/etc/pki/roots.pem"),
        env=["PATH=/bin", "SSL_CERT_FILE=/etc/own.pem"],
    )
    assert cordon.sh("cat /etc/pki/roots.pem", *flags).out == "the image's\n"
    script = 'cmp /etc/pki/roots.pem "$SSL_CERT_FILE"; tail -1 /etc/ssl/certs/ca-certificates.crt'
    assert "END CERTIFICATE" in cordon.sh(script, *flags, *inspect(cordon, 443)).out


def test_an_image_cannot_move_a_mount(cordon, image):
    top = cordon.project.parts[1]
    for obstacle in (symlink(top, "/bin"), file(top), symlink("proc", "/bin")):
        assert refusal(cordon, *image(obstacle))["code"] == "image_conflict"
    cordon.sh("test -f README", *image(entry(top, tarfile.DIRTYPE)))


@pytest.mark.parametrize(
    "entries",
    [
        [file("tmp/left"), symlink("var/tmp", "../tmp")],
        [directory("var/tmp"), symlink("tmp", "var/tmp")],
        [directory("tmp"), symlink("var", "tmp")],
        [directory("var/home"), symlink("home", "var/home"), symlink("root", "var/roothome")],
    ],
)
def test_links_to_nothing_give_way_to_mounts(cordon, image, entries):
    flags = image(*entries, file("usr/opt/note", "kept\n"), symlink("opt", "usr/opt"))
    script = "echo > /tmp/a; echo > /var/tmp/b; echo > ~/c; cat README /opt/note; ls /tmp"
    assert cordon.sh(script, *flags).out == "hello\nkept\na\n"


def test_cp_reads_the_image_and_cannot_write_it(cordon, image):
    cordon.detach("box", *image(file("note", "text")))
    cordon("cp", "box:/note", "copy")
    assert cordon.read("copy") == "text"
    cordon("cp", "README", "box:/tmp/note")
    assert cordon("cp", "README", "box:/note", code=None).code != 0
    assert cordon.exec("box", "cat /note /tmp/note").out == "texthello\n"


def test_spares_do_not_mix_roots(cordon, image):
    one, two = image(file("note", "one"), name="one"), image(file("note", "two"), name="two")
    for flags, text in [(one, "one"), (one, "one"), (two, "two"), ([], "host"), (one, "one")]:
        assert cordon.sh("cat /note || printf host", *flags).out == text


def test_a_sandbox_keeps_its_image(cordon, image):
    path = image(file("note", "old"))[1]
    cordon.detach("box", *cordon.policy(f"image: {path}"))
    pin = cordon("policy", "show", "box", "--json").json()["image"]
    assert pin["reference"] == path and pin["digest"] == cordon.inspect("box")["image"]
    assert cordon.sh("cat /note", *image(file("note", "new"))).out == "new"
    assert cordon.sh("cat /note", "--image", pin["digest"]).out == "old"

    rule = f"network_policies: {{a: {{endpoints: [{{host: {HOST}, port: 80}}]}}}}"
    cordon("policy", "set", "box", cordon.policy(f"image: {path}\n{rule}")[1])
    cordon("stop", "box", "--grace", "1ms")
    cordon("start", "box")
    assert cordon.exec("box", "cat /note").out == "old"

    other = cordon.policy(f"image: {image(file('note', 'other'), name='other')[1]}")[1]
    error = cordon("policy", "set", "--json", "box", other, code=125).json()["error"]
    assert error["code"] == "relaunch_required" and "image" in error["message"]
    cordon("policy", "set", "--relaunch", "box", other)
    assert cordon.exec("box", "cat /note").out == "other"


def test_who_may_choose_the_image(cordon, image):
    flags = image(file("note"))
    cordon.write("cordon.yaml", f"image: {flags[1]}\n")
    assert "(image) is left out" in cordon.sh("test ! -e /note").err
    cordon("policy", "check", "cordon.yaml")
    assert cordon("image", "list", "--json").json() == []
    cordon("policy", "trust")
    cordon.sh("test -e /note")
    error = cordon("policy", "compile", "--json", "--format", "openshell", code=125).json()["error"]
    assert error["code"] == "policy_unexportable"

    cordon.write(cordon.config / "policy.yaml", f"image: {flags[1]}\nlocked: [filesystem_policy]\n")
    cordon.sh("test -e /note", *flags)
    assert refusal(cordon, *image(name="other"))["code"] == "rule_locked"


def test_a_workload_cannot_change_the_image_in_its_project(cordon, image):
    cordon.host(f"cp -r {image()[1]} one; cp -r one two")
    cordon.sh("echo > two/index.json; ! (echo > one/index.json)", "--image", "./one")
    assert "manifests" in cordon.read("one/index.json")


def test_minimum_age(cordon, image):
    def aged(days):
        then = datetime.now(UTC) - timedelta(days=days)
        return image(created=then.isoformat(), name=f"aged-{days}")

    cordon.sh("true", *aged(6))
    configure(cordon, image_min_age="7d")
    cordon.sh("true", *aged(8))
    assert refusal(cordon, *aged(6))["code"] == "image_too_new"
    assert refusal(cordon, *aged(-1))["code"] == "image_too_new"
    for created in (None, "1970-01-01T00:00:00Z", "last year"):
        assert refusal(cordon, *image(created=created))["code"] == "image_undated"


def test_list_and_remove(cordon, image):
    flags = image()
    cordon.detach("box", *flags)
    (listed,) = cordon("image", "list", "--json").json()
    digest = listed["digest"]
    assert listed["references"] == [flags[1]] and digest in cordon("image", "list").out
    assert "image_in_use" in cordon("image", "rm", digest, code=125).err
    cordon("stop", "box", "--grace", "1ms")
    assert cordon("image", "rm", digest[7:19]).out == f"{digest}\n"
    assert not any(path.is_dir() for path in cordon.state.glob("images/*"))
    assert "image_not_found" in cordon("image", "rm", flags[1], code=125).err
    assert "image_not_found" in cordon("start", "box", code=125).err
    assert cordon("image", "pull", flags[1]).out == f"{digest}\n"
    cordon("start", "box")
    cordon.exec("box", "test -e /bin/busybox")
