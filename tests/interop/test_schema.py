"""`cordon policy schema`, as an editor's validator reads it, beside Cordon's own parser."""

import copy
import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from harness import accounts
from harness.stage import CHECKOUT

EVERY_KEY = yaml.safe_load((Path(__file__).parent / "every_key.yaml").read_text())
SAMPLES = CHECKOUT.parent / "shared/openshell-policies"


@pytest.fixture
def account():
    """Nothing here depends on who asks."""
    return accounts.ordinary()


@pytest.fixture
def validator(cordon):
    add = ["provider", "add", "github", "--host", "api.example.test", "--from-stdin"]
    cordon(*add, input=b"a-secret-for-every-key")
    schema = cordon("policy", "schema").json()
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def parser_error(cordon, text):
    result = cordon("policy", "check", "--json", cordon.write("tried.yaml", text), code=None)
    error = result.json().get("error")
    return None if error and "no provider named" in error["message"] else error


def places(value, path=()):
    """Every value within, with the keys and indexes that lead to it."""
    yield path, value
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))


def changed(path, value):
    policy = place = copy.deepcopy(EVERY_KEY)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return policy


def parser_keys():
    """Those in the tables of src/policy. `agent` is for agents' files alone."""
    source = "".join(file.read_text() for file in (CHECKOUT / "src/policy").rglob("*.c"))
    tables = re.findall(r"struct schema_key \w+\[\] = \{(.*?)\{ 0 \}", source, re.DOTALL)
    return set(re.findall(r'\{ "(\w+)"', "".join(tables))) - {"agent"}


def test_the_schema_has_the_parsers_keys_and_no_others(cordon, validator):
    assert parser_error(cordon, json.dumps(EVERY_KEY)) is None
    validator.validate(EVERY_KEY)
    described = {path[-1] for path, _ in places(validator.schema) if path[-2:-1] == ("properties",)}
    assert described == parser_keys()
    assert described <= {path[-1] for path, _ in places(EVERY_KEY) if path}


def test_both_refuse_an_unknown_key_wherever_it_is(cordon, validator):
    for path, value in places(EVERY_KEY):
        if isinstance(value, dict):
            policy = changed((*path, "unheard_of"), [[]])
            assert parser_error(cordon, json.dumps(policy)), path
            assert not validator.is_valid(policy), path


@pytest.mark.parametrize("value", [None, True, 7, "word", [], {}, [[]]], ids=repr)
def test_the_schema_objects_only_to_what_the_parser_refuses(cordon, validator, value):
    """Except where text belongs: the parser reads `true` or `7` as text, and it wants quotes."""
    policies = {
        path: changed(path, value)
        for path, present in places(EVERY_KEY)
        if path and not (isinstance(present, str) and isinstance(value, int))
    }
    objections = [path for path, policy in policies.items() if not validator.is_valid(policy)]
    assert objections
    assert [at for at in objections if not parser_error(cordon, json.dumps(policies[at]))] == []


def test_the_parser_takes_each_word_that_the_schema_offers(cordon, validator):
    """A word may not suit its neighbours in EVERY_KEY, but it must be known."""
    tried = 0
    for path, value in places(EVERY_KEY):
        if not isinstance(value, str):
            continue
        for objection in validator.iter_errors(changed(path, "word")):
            if objection.validator == "enum":
                unknown = parser_error(cordon, json.dumps(changed(path, "word")))["message"]
                for word in objection.validator_value:
                    error = parser_error(cordon, json.dumps(changed(path, word)))
                    assert not error or error["message"] != unknown.replace("word", word), path
                    tried += 1
    assert tried > 40


def check_all(cordon, validator, texts):
    """Gives how many of them are policies."""
    policies = {name: text for name, text in texts.items() if not parser_error(cordon, text)}
    for name, text in policies.items():
        assert [e.message for e in validator.iter_errors(yaml.safe_load(text))] == [], name
    return len(policies)


def test_the_examples_of_the_docs_are_valid(cordon, validator):
    texts = {str(file): file.read_text() for file in CHECKOUT.glob("examples/*/*.yaml")}
    for page in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")):
        for block in re.finditer(
            r"^```yaml\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
        ):
            texts[f"{page.name}:{block.start()}"] = block[1]
    cordon("init")
    texts["init"] = cordon.read("cordon.yaml")
    assert check_all(cordon, validator, texts) >= 15


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="there is no ../shared")
def test_openshells_policies_are_valid(cordon, validator):
    texts = {file.name: file.read_text() for file in SAMPLES.glob("*.yaml")}
    assert check_all(cordon, validator, texts) >= 15
