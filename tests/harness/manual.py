"""The manual's examples, for the tests that run them."""

import re
import textwrap

from harness.stage import CHECKOUT

BLOCK = re.compile(r"^```\w+\n((?s:.*?))^```|^\n((?:    .*\n)+)", re.MULTILINE)


def example(page: str, mark: str) -> str:
    """The one block of that page, fenced or indented, that has `mark` in it."""
    blocks = BLOCK.findall((CHECKOUT / "docs" / page).read_text())
    (found,) = (fenced + indented for fenced, indented in blocks if mark in fenced + indented)
    return textwrap.dedent(found)
