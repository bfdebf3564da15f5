"""Every relative link of the docs leads to a file, and to a heading in it if it names one."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.conftest import ROOT
from tests.docs.pages import PAGES, name, tokens


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = (each.attrGet("href") or each.attrGet("src") for each in inline)
    return [target for target in targets if target and not urlsplit(target).scheme]


@cache
def anchors(page):
    """As GitHub makes them from the headings."""
    counts = Counter(
        re.sub(r"[^\w\- ]", "", "".join(each.content for each in text.children))
        .lower()
        .replace(" ", "-")
        for opening, text in pairwise(tokens(page))
        if opening.type == "heading_open"
    )
    return {f"{slug}-{n}" if n else slug for slug, count in counts.items() for n in range(count)}


def broken_links(page):
    def resolves(link):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    return [link for link in links(page) if not resolves(link)]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_broken_link_is_found(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# A `b`'s c\n[good](#a-bs-c) [also](a.md#a-bs-c) [no](a.md#c) ![no](b.svg)\n\n"
        "| x |\n|---|\n| [no](c.md) |\n"
    )
    assert broken_links(page) == ["a.md#c", "b.svg", "c.md"]


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set() < set(ROOT.glob("docs/**/*.md")) <= linked
