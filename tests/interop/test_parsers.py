"""Cordon's parsers beside other people's, on seeded samples and on damaged copies of them."""

import json
import os
import random
import subprocess
from pathlib import Path

from graphql.error import GraphQLSyntaxError
from graphql.language import ast
from graphql.language.parser import parse

READER = Path(os.environ["CORDON_BUILD"]) / "tests" / "read_samples"
NODE_READER = Path(__file__).with_name("read_samples.cjs")


def readings(argv, samples):
    lines = "".join(sample.hex() + "\n" for sample in samples)
    done = subprocess.run(
        argv, input=lines, capture_output=True, text=True, check=True, timeout=120
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def accepted(kind, samples):
    pairs = zip(samples, readings([READER, kind], samples), strict=True)
    return {sample: reading for sample, reading in pairs if reading is not None}


def damage(rng, sample, splices):
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(sample))
        sample = sample[:at] + rng.choice(splices) + sample[at + rng.randint(0, 1) :]
    return sample


# HTTP/1.1

HTTP_SPLICES = [
    *(bytes([byte]) for byte in b'\r\n \t:;,="\\0159aF+-\0\x0b\x7f\x80'),
    b"",
    b"\r\n",
    b"\r\n ",
    b"0x",
    b"Content-Length: 3\r\n",
    b"Transfer-Encoding: chunked\r\n",
]
INNER = b"GET /inner HTTP/1.1\r\n\r\n"


def http_request(rng):
    head = rng.choice([b"POST /a?b=c", b"GET /", b"PUT http://h/"]) + b" HTTP/1.1\r\nHost: h\r\n"
    head += rng.choice([b"", b"A:\r\n", b"b: \t c \xe9 \r\n"])
    body = rng.choice([b"abc", b"0\r\n\r\n", INNER])
    chunk = b"%x%s\r\n%s\r\n" % (len(body), rng.choice([b"", b";a=b", b';a="\\";"']), body)
    trailer = rng.choice([b"", b"T: u\r\n"])
    return head + rng.choice(
        [
            b"\r\n",
            b"content-length: %d\r\n\r\n%s" % (len(body), body),
            b"Transfer-Encoding: Chunked\r\n\r\n%s0\r\n%s\r\n" % (chunk * 2, trailer),
        ]
    )


def test_node_reads_well_formed_requests_as_we_do():
    rng = random.Random(1)
    samples = [http_request(rng) + http_request(rng) for _ in range(300)]
    theirs = readings(["node", NODE_READER], samples)
    assert [reading["error"] for reading in theirs] == [None] * len(samples)
    assert readings([READER, "http"], samples) == [reading["requests"] for reading in theirs]


def test_node_finds_no_other_request_in_what_we_accept():
    """Node may refuse more, such as a method that it does not know. Up to there it must agree."""
    rng = random.Random(2)
    samples = [damage(rng, http_request(rng), HTTP_SPLICES) + INNER for _ in range(30000)]
    ours = accepted("http", samples)
    agreed = 0
    for sample, theirs in zip(ours, readings(["node", NODE_READER], ours), strict=True):
        if theirs["error"] is None:
            assert theirs["requests"] == ours[sample], sample
            agreed += 1
        else:
            complete = [request for request in theirs["requests"] if request is not None]
            assert complete == ours[sample][: len(complete)], sample
    assert agreed > 1000


# GraphQL

GRAPHQL_SPLICES = [*(bytes([byte]) for byte in b'{}()[]:"\\#\n\r ,@$!.a1'), b"", b"...", b" on "]
VALUES = ["1", "-2.5e3", "$v", '"} x {"', '"\\") y #"', "[A, [true]]", "{k: {l: 0}}"]


def selections(rng, fragments, depth=0):
    def selection():
        name = rng.choice(["a", "b", "c", "query", "fragment", "__typename"])
        forms = [name, f"alias: {name}", f"{name}(x: {rng.choice(VALUES)}) @d", f"# z\n{name}"]
        forms += [f"...{fragment}" for fragment in fragments]
        if depth < 3 and rng.random() < 0.4:
            opener = rng.choice([name, "... on T", "... @d"])
            return f"{opener} {selections(rng, fragments, depth + 1)}"
        return rng.choice(forms)

    return "{" + " ".join(selection() for _ in range(rng.randint(1, 3))) + "}"


def document(rng):
    kind = rng.choice(["query", "mutation", "subscription"])
    definitions = [
        f"{kind} A($v: [T!] = [1]) {selections(rng, 'FG')}",
        f"mutation B {selections(rng, 'F')}",
        f"fragment F on T {selections(rng, 'G')}",
        f"fragment G on T {selections(rng, '')}",
    ]
    rng.shuffle(definitions)
    return "\n".join(definitions).encode()


def reference_reading(sample):
    named = {(type(d), d.name.value): d for d in parse(sample.decode()).definitions}

    def fields(holder):
        for node in holder.selection_set.selections:
            if isinstance(node, ast.Field):
                yield node.name.value
            elif isinstance(node, ast.FragmentSpread):
                yield from fields(named[ast.FragmentDefinition, node.name.value])
            else:
                yield from fields(node)

    operation = named[ast.OperationDefinition, "A"]
    return [operation.operation, *sorted(set(fields(operation)))]


def test_graphql_core_finds_the_same_root_fields():
    rng = random.Random(3)
    samples = [document(rng) for _ in range(500)]
    assert readings([READER, "graphql"], samples) == [reference_reading(s) for s in samples]


def test_graphql_core_finds_no_other_root_field_in_what_we_accept():
    """It knows an older grammar, and so refuses more."""
    rng = random.Random(4)
    samples = [damage(rng, document(rng), GRAPHQL_SPLICES) for _ in range(8000)]
    agreed = 0
    for sample, ours in accepted("graphql", samples).items():
        try:
            assert reference_reading(sample) == ours, sample
        except GraphQLSyntaxError:
            continue
        agreed += 1
    assert agreed > 500
