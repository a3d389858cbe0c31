"""The manual's commands and links. The tutorial and the first workload have tests of their own."""

import re
import shlex
import shutil
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

from kernreg.cli.parser import parse
from support import ROOT, Bench

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LINKING = [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("*/README.md")]


class Command(NamedTuple):
    words: list[str]
    marks: list[str]
    output: list[str]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def commands_of(page):
    for block in (token for token in tokens_of(page) if token.type == "fence"):
        language, *marks = block.info.split() or [""]
        prompt = {"sh": "", "console": r"\$ "}.get(language)
        if prompt is None:
            continue
        parts = re.split(rf"(?m)^{prompt}((?:kernreg|asv) .*)\n", block.content.replace("\\\n", ""))
        for line, output in zip(parts[1::2], parts[2::2], strict=True):
            shown = output.splitlines() if language == "console" else []
            yield Command(shlex.split(line, comments=True), marks, shown)


def runnable():
    for page in (page for page in PAGES if page.name != "tutorial.md"):
        for command in commands_of(page):
            if not {"gpu", "yours"} & {*command.marks}:
                marks = [pytest.mark.index] if "index" in command.marks else []
                yield pytest.param(command, id=" ".join(command.words), marks=marks)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    root = tmp_path_factory.mktemp("clone")
    for folder in ("benchmarks", "results"):
        shutil.copytree(ROOT / folder, root / folder)
    shutil.copy(ROOT / "asv.conf.json", root)
    return Bench(root, {"NPM_CONFIG_OFFLINE": "true"})


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize("command", list(runnable()))
def test_a_command_that_needs_no_gpu_gives_an_answer(clone, command):
    """New results may change the answer, so the output that a page shows is not compared."""
    process = clone.start(*command.words)
    said = process.communicate()[0]
    assert process.returncode in (0, 1), said
    assert said.strip()
    assert not re.search(r"(?m)^(error: |Traceback)", said), said


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_options_that_exist(page):
    for command in commands_of(page):
        if command.words[0] == "kernreg":
            assert parse(command.words[1:]).function


def anchors_of(page):
    tokens = tokens_of(page)
    headings = (tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", text.content.lower()).replace(" ", "-") for text in headings}


def links_of(page):
    inline = (child for token in tokens_of(page) for child in token.children or ())
    targets = filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline))
    return [target for target in targets if "://" not in target]


@pytest.mark.parametrize("page", LINKING, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in links_of(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_links_every_page():
    linked = {link.partition("#")[0] for link in links_of(PAGES[0])}
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= linked


def test_every_file_that_the_manual_or_the_source_names_exists():
    texts = [path.read_text() for path in (*PAGES, *ROOT.glob("src/**/*.py"))]
    pattern = r"\b(?:docs/\w+\.md|tests/test_\w+\.py|src/kernreg/[\w/.]+\w)"
    named = {name for text in texts for name in re.findall(pattern, text)}
    assert {name for name in named if not (ROOT / name).exists()} == set()
