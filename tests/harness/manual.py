"""The manual's examples, for the tests that run them.

e2e/test_docs.py finds each call of `example` and `commands` in the tests' source, and takes that
block for theirs to run. So give both arguments as literals.
"""

import re
from typing import NamedTuple

from harness.stage import CHECKOUT

FRONT_PAGES = ("README.md", "CONTRIBUTING.md", "SECURITY.md")
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    file.name: file
    for file in (*(CHECKOUT / name for name in FRONT_PAGES), *sorted(CHECKOUT.glob("docs/*.md")))
}


class Block(NamedTuple):
    page: str
    language: str
    text: str

    def commands(self) -> list[str]:
        """Each with its continuation lines. In a `console` block, the other lines are output."""
        prompt = r"\$ " if self.language == "console" else ""
        return re.findall(rf"^{prompt}((?:.*\\\n)*.+)", self.text, re.MULTILINE)


def blocks(page: str) -> list[Block]:
    return [Block(page, *found) for found in FENCED.findall(PAGES[page].read_text())]


def block(page: str, mark: str) -> Block:
    found = [one for one in blocks(page) if mark in one.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} have {mark!r}"
    return found[0]


def example(page: str, mark: str) -> str:
    """The one block of that page that has `mark` in it."""
    return block(page, mark).text


def commands(page: str, mark: str) -> list[str]:
    """The same, as its commands."""
    return block(page, mark).commands()
