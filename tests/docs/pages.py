"""The project's Markdown pages, parsed."""

from markdown_it import MarkdownIt

from tests.conftest import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def name(page):
    return str(page.relative_to(ROOT))
