"""The links in the Markdown files, and the repository paths that they name, lead somewhere."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from support.shared import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
# A path that starts otherwise may be in a sandbox, in a data directory or in build/.
REPOSITORY_PATH = re.compile(
    r"(?<![\w./-])(?:\.ci|api|cmake|deploy|docs|migrations|scripts|service|tests)/[\w./*-]*"
)
PLACEHOLDER = re.compile("NAME|NNNN")


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors_of(page):
    """The anchors that GitHub gives to the headings. It numbers those that repeat."""
    tokens = parse(page)
    titles = [
        "".join(part.content for part in tokens[i + 1].children)
        for i, token in enumerate(tokens)
        if token.type == "heading_open"
    ]
    slugs = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def link_works(page, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if url.fragment and target.suffix == ".md" and target.exists():
        return unquote(url.fragment) in anchors_of(target)
    return target.exists()


def broken_references(page):
    parts = [part for token in parse(page) for part in token.children or ()]
    links = [link for part in parts if (link := part.attrGet("href") or part.attrGet("src"))]
    code = [part.content for part in parts if part.type == "code_inline"]
    paths = REPOSITORY_PATH.findall(" ".join(code))
    paths = [path for path in paths if not PLACEHOLDER.search(path)]
    return [
        *(link for link in links if not link_works(page, link)),
        *(path for path in paths if not any(ROOT.glob(path))),
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_exist(page):
    assert broken_references(page) == []


def test_each_kind_of_broken_reference_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `cordon mcp` command\n"
        "[works](#the-cordon-mcp-command) [works](page.md) `tests/e2e/*.py` `/api/v1`\n"
        "[a](gone.md) [b](page.md#comment) ![c](gone.png) `sh scripts/gone.sh`\n"
        "```sh\n# comment\n```\n"
    )
    assert broken_references(page) == ["gone.md", "page.md#comment", "gone.png", "scripts/gone.sh"]
