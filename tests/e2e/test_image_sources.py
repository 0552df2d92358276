"""Where images come from, how they are verified, and what their layers can do."""

import fcntl
import json
import os
import shutil
import stat
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from harness.cordon import eventually
from harness.images import (
    Image,
    Index,
    Registry,
    base,
    blob_path,
    digest_of,
    directory,
    entry,
    file,
    gzipped,
    hardlink,
    layer,
    symlink,
    write_layout,
)


def noted(text, **options):
    return Image([base(), layer(file("note", text))], **options)


def note_in(cordon, reference):
    return cordon.sh("cat /note", "--image", reference).out


def unpack(cordon, *layers):
    """Gives the image's root, on the host."""
    image = Image(layers)
    cordon("image", "pull", write_layout(cordon.outside / "image", image))
    return cordon.state / "images" / image.digest.removeprefix("sha256:") / "root"


def refusal(cordon, reference, **options):
    """Gives the code, and checks that nothing is kept."""
    before = sorted(cordon.state.glob("images/*/root"))
    result = cordon("run", "--json", "--image", reference, "--", "true", code=125, **options)
    assert sorted(cordon.state.glob("images/*/root")) == before
    assert not (cordon.state / "images/work").exists()
    return result.json()["error"]["code"]


def names(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


@pytest.fixture
def registry(cordon, cleanup):
    """Gives the server, and the name of its one repository."""
    server = cleanup.enter_context(closing(Registry({})))
    place = f"127.0.0.1:{server.port}"
    settings = f'[[registry]]\nlocation = "{place}"\ninsecure = true\n'
    cordon.write(cordon.home / ".config/containers/registries.conf", settings)
    cordon.env["REGISTRY_AUTH_FILE"] = str(cordon.write(cordon.home / "auth.json", "{}"))
    return server, f"{place}/tiny"


# Sources


@pytest.mark.parametrize("transport", ["oci-archive", "docker-archive"])
def test_archives_that_skopeo_wrote(cordon, transport):
    image = noted("text", compress=gzipped)
    layout = write_layout(cordon.outside / "image", image)
    cordon.host(f"skopeo copy -q oci:{layout} {transport}:a.tar:tiny:1; gzip -1k a.tar")
    assert note_in(cordon, "a.tar") == "text"
    assert note_in(cordon, "./a.tar.gz") == "text"
    assert note_in(cordon, f"{transport}:a.tar:tiny:1") == "text"
    (listed,) = cordon("image", "list", "--json").json()
    digest = image.digest if transport == "oci-archive" else image.config["digest"]
    assert listed["digest"] == digest

    whole = (cordon.project / "a.tar").read_bytes()
    assert refusal(cordon, cordon.write("cut.tar", whole[: len(whole) // 2])) == "image_invalid"


def test_zstd_layers(cordon):
    layout = write_layout(cordon.outside / "image", noted("text"))
    cordon.host(f"skopeo copy -q --dest-compress-format zstd oci:{layout} oci:zstd:latest")
    blobs = (cordon.project / "zstd/blobs/sha256").iterdir()
    assert any(blob.read_bytes().startswith(b"\x28\xb5\x2f\xfd") for blob in blobs)
    assert note_in(cordon, "./zstd") == "text"


def test_tags_and_platforms(cordon):
    foreign = noted("foreign", architecture="s390x")
    tags = {"one": noted("one"), "both": Index(foreign, noted("ours")), "foreign": foreign}
    layout = write_layout(cordon.outside / "image", **tags)
    assert note_in(cordon, f"oci:{layout}:one") == "one"
    assert note_in(cordon, f"OCI:{layout}:both") == "ours"
    assert refusal(cordon, f"oci:{layout}:foreign") == "image_platform"
    assert refusal(cordon, f"oci:{layout}:absent") == "image_tag"
    assert refusal(cordon, layout) == "image_tag"
    del foreign.top["platform"]
    assert refusal(cordon, write_layout(cordon.outside / "plain", foreign)) == "image_platform"


def test_a_registry_is_asked_once(cordon, registry):
    server, name = registry
    ours = noted("first", compress=gzipped)
    server.tags["1"] = Index(noted("foreign", architecture="s390x"), ours)
    assert note_in(cordon, f"docker://{name}:1") == "first"
    asked = len(server.requests)
    server.tags |= {"1": noted("second"), "0": server.tags["1"]}
    policy = cordon("policy", "compile", "--json", "--image", f"{name}:1").json()
    assert policy["image"] == {"reference": f"docker://{name}:1", "digest": ours.digest}
    assert len(server.requests) == asked
    cordon("image", "pull", f"{name}:1")
    assert note_in(cordon, f"{name}:1") == "second"
    assert note_in(cordon, f"{name}@{ours.digest}") == "first"

    assert refusal(cordon, f"{name}:absent") == "image_fetch_failed"
    bad = server.tags["bad"] = noted("third")
    bad.blobs[bad.layers[1]["digest"]] = layer(file("note", "forged"))
    assert refusal(cordon, f"{name}:bad") == "image_fetch_failed"


def test_skopeo_is_optional(cordon, registry):
    def finding(**options):
        checks = cordon("doctor", "--json", code=None, **options).json()
        return next(check["result"] for check in checks if check["name"] == "skopeo")

    without = {"env": {"PATH": str(cordon.bin)}}
    assert refusal(cordon, f"{registry[1]}:1", **without) == "skopeo_missing"
    cordon.sh("true", "--image", write_layout(cordon.outside / "image", noted("")), **without)
    assert (finding(), finding(**without)) == ("ok", "skipped")


def test_what_is_no_image(cordon):
    os.mkfifo(cordon.project / "pipe")
    cases = {
        "./absent": "image_unreadable",
        "./README": "image_invalid",
        "./.git": "image_invalid",
        "./pipe": "image_invalid",
        "oci:": "image_reference_invalid",
        "docker://--help": "image_reference_invalid",
        "docker-daemon:a:1": "image_reference_invalid",
        "sha256:../..": "image_reference_invalid",
        digest_of(b""): "image_not_found",
    }
    assert {text: refusal(cordon, text) for text in cases} == cases


def test_an_index_that_an_editor_saved(cordon):
    index = write_layout(cordon.outside / "image", noted("text")) / "index.json"
    text = json.dumps(json.loads(index.read_text()), indent=2).replace("\n", " \r\n")
    index.write_bytes(text.encode())
    assert note_in(cordon, index.parent) == "text"
    index.write_bytes(text.encode("utf-8-sig"))
    assert refusal(cordon, index.parent) == "image_invalid"


# Verifying


@pytest.mark.parametrize("compress", [None, gzipped])
def test_every_blob_is_verified(cordon, compress):
    image = noted("text", compress=compress)
    index = Index(image)
    layout = write_layout(cordon.outside / "image", index)
    for digest, data in index.blobs.items():
        for damaged in (data[:-1] + bytes([data[-1] ^ 1]), data + b" "):
            blob_path(layout, digest).write_bytes(damaged)
            assert refusal(cordon, layout) == "image_corrupt"
        blob_path(layout, digest).write_bytes(data)
    assert note_in(cordon, layout) == "text"


def test_a_layer_is_held_to_the_configuration(cordon):
    rootfs = {"type": "layers", "diff_ids": [digest_of(base()), digest_of(layer())]}
    image = noted("text", compress=gzipped, rootfs=rootfs)
    assert refusal(cordon, write_layout(cordon.outside / "image", image)) == "image_corrupt"


def test_a_digest_is_no_path(cordon):
    layout = write_layout(cordon.outside / "image", noted("text"))
    index = json.loads((layout / "index.json").read_text())
    index["manifests"][0]["digest"] = "sha256:../../index.json"
    (layout / "index.json").write_text(json.dumps(index))
    assert refusal(cordon, layout) == "image_invalid"


# Layers


def test_whiteouts(cordon):
    lower = layer(*map(file, ["gone", "kept", "tree/a/b", "dark/old", "dark/sub/old", "same"]))
    upper = layer(
        *map(file, [".wh.gone", ".wh.tree", ".wh.absent", "dark/sub/new", "dark/.wh..wh..opq"]),
        *map(file, ["dark/later", "same", ".wh.same"]),
    )
    expected = ["dark", "dark/later", "dark/sub", "dark/sub/new", "kept", "same"]
    assert names(unpack(cordon, lower, upper)) == expected


def test_entries_replace_and_link(cordon):
    lower = layer(
        *(directory("./", 0), directory("usr/bin", 0o500), symlink("bin", "/usr/bin")),
        *(file("was-file"), file("was-dir/a"), file("a", "old"), hardlink("b", "a")),
    )
    upper = layer(
        *(directory("was-file"), file("was-dir", "file"), file("a", "new"), file("/bin/é", "x", 0)),
        hardlink("c", "./bin/é"),
    )
    root = unpack(cordon, lower, upper, layer())
    texts = [(root / name).read_text() for name in ("was-dir", "a", "b", "usr/bin/é")]
    assert texts == ["file", "new", "old", "x"]
    assert (root / "was-file").is_dir() and (root / "c").samefile(root / "usr/bin/é")


def test_no_devices_or_set_id_bits(cordon):
    kinds = {"char": tarfile.CHRTYPE, "block": tarfile.BLKTYPE, "fifo": tarfile.FIFOTYPE}
    special = [entry(name, kind) for name, kind in kinds.items()]
    root = unpack(cordon, layer(*special, file("su", "", 0o6777), directory("dir", 0o3777)))
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in root.iterdir()}
    assert modes == {"su": 0o755, "dir": 0o755}


def test_a_layer_cannot_reach_out(cordon):
    victim = cordon.write(cordon.outside / "victims/file", "whole")
    outside, climb = victim.parent, "../" * 16 + str(victim.parent)[1:]
    refused = [
        [file(f"{climb}/file", "x")],
        [hardlink("link", f"{climb}/file")],
        [hardlink("link", victim)],
        [file("a/.wh...")],
        [file(".wh..")],
        *(
            [symlink("out", target), then]
            for target in (outside, climb)
            for then in (file("out/file", "x"), hardlink("link", "out/file"), file("out/.wh.file"))
        ),
    ]
    for entries in refused:
        layout = write_layout(cordon.outside / "hostile", Image([layer(*entries)]))
        assert refusal(cordon, layout) == "image_invalid", entries

    # Where the image has such a directory too, the same entries act on that one.
    own = layer(file(str(victim)), symlink("out", outside), symlink("direct", victim))
    root = unpack(cordon, own, layer(file("out/new"), file("out/.wh.file"), file("direct", "x")))
    assert names(root / outside.relative_to("/")) == ["new"]
    assert names(outside) == ["file"] and victim.read_text() == "whole"
    assert victim.stat().st_nlink == 1


def test_limits(cordon):
    huge = tarfile.TarInfo("huge")
    huge.size = 33 << 30
    for layers in ([huge.tobuf()], [layer()] * 257, [layer(file("a/" * 129 + "b"))]):
        assert (
            refusal(cordon, write_layout(cordon.outside / "big", Image(layers)))
            == "image_too_large"
        )
    root = unpack(cordon, *[layer()] * 255, layer(file("a/" * 128 + "b")))
    assert (root / ("a/" * 128 + "b")).is_file()


# The helper


def test_runs_at_once_unpack_once_and_the_node_goes_on(cordon, registry):
    server, name = registry
    image = server.tags["1"] = noted("text")
    leftover = cordon.write(cordon.state / "images/work/image/root/note", "of a killed run")
    with cordon.write(cordon.state / "images/lock", "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        runs = [cordon.start("run", "--image", f"{name}:1", "--", "cat", "/note") for _ in range(3)]
        eventually(lambda: [*cordon.processes().values()].count("cordon-image") == 3, "helpers")
        assert cordon.sh("echo served").out == "served\n"
    assert [cordon.finish(run).out for run in runs] == ["text"] * 3
    assert sum(image.layers[1]["digest"] in path for path in server.requests) == 1
    assert not leftover.exists()


def test_the_unpacker_is_confined_and_ends_with_its_caller(cordon):
    slow = cordon.write(cordon.outside / "slow.tar", b"")
    info = tarfile.TarInfo(".wh.padding")  # it is read to its end, and written nowhere
    info.size = 30 << 30
    slow.write_bytes(info.tobuf())
    os.truncate(slow, info.size)
    run = cordon.start("run", "--image", slow, "--", "true")

    def filtered():
        helpers = [pid for pid, name in cordon.processes().items() if name == "cordon-image"]
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in helpers]
        counts = [int(text.partition("Seccomp_filters:")[2].split()[0]) for text in statuses]
        return statuses[counts.index(max(counts))] if len(set(counts)) == 2 else None

    status = eventually(filtered, "a child with a filter of its own")
    assert "NoNewPrivs:\t1" in status
    assert f"CapEff:\t{4 if cordon.account.is_root else 0:016x}" in status  # CAP_DAC_READ_SEARCH
    run.terminate()
    eventually(lambda: "cordon-image" not in cordon.processes().values(), "the helpers to end")
    assert cordon("image", "list", "--json").json() == []


def test_a_refused_image_leaves_nothing_to_the_next(cordon):
    """Links let a layer nest directories until their path is longer than fts(3) can walk."""
    nest = []
    for i in range(20):
        path = (f"link{i - 1}/" if i else "") + "/".join(["d" * 250] * 15)
        nest += [directory(path), symlink(f"link{i}", path)]
    hostile = Image([layer(*nest, file("../out"))])
    assert refusal(cordon, write_layout(cordon.outside / "hostile", hostile)) == "image_invalid"
    assert os.listdir(unpack(cordon, layer(file("note")))) == ["note"]


def test_a_download_is_bounded(cordon):
    """A stand-in for skopeo, whose files are all holes."""
    script = '#!/bin/sh\ncd "${3#dir:}"; truncate -s 17G one two; exec sleep 600\n'
    program = cordon.write(cordon.outside / "bin/skopeo", script, 0o755)
    cordon.env["PATH"] = f"{program.parent}:{cordon.env['PATH']}"
    assert refusal(cordon, "docker://registry.example.test/endless:1") == "image_too_large"
    assert "sleep" not in cordon.processes().values()


def test_progress_is_shown_on_a_terminal_only(cordon, terminal):
    layout = write_layout(cordon.outside / "image", noted("on a terminal"))
    shown = terminal(cordon.program, "run", "--image", layout, "--", "cat", "/note")
    shown.expect(r"unpacking the image \[#{30}\] 100% of")
    shown.expect("on a terminal")
    assert shown.wait() == 0
    shutil.rmtree(layout)
    assert cordon.sh("true", "--image", write_layout(layout, noted("in a pipe"))).err == ""
