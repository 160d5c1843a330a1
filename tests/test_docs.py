"""The manual's links lead somewhere, and every page and picture can be reached."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as its text, the file that it names and its anchor."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path if path else page).resolve(), anchor


def broken_links(page):
    return [link for link, file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))]


def test_every_link_and_anchor_resolves():
    assert [f"{page.relative_to(ROOT)}: {link}" for page in PAGES for link in broken_links(page)] == []


def test_every_file_of_the_manual_is_linked_from_another():
    linked = {file for page in PAGES for _, file, _ in links(page) if file != page.resolve()}
    files = {file.resolve() for file in ROOT.glob("docs/**/[!.]*.*")}
    assert files
    assert files - linked == set()


def test_a_missing_file_or_heading_counts_as_broken(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "## 1. An event's `state`\n"
        "```sh\n# comment\n```\n"
        "[a](#1-an-events-state) [b](page.md#comment) ![c](gone.png) [d](https://example.com/x)\n"
    )
    assert broken_links(page) == ["page.md#comment", "gone.png"]
