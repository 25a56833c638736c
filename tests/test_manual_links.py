"""Every link, anchor, source path and import in the manual leads somewhere."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
LINK = re.compile(r'\[([^\]]*)\]\((?!https://)([^)\s]+)(?: "[^"]*")?\)')
SCRIPT_OR_MODULE = re.compile(r"[\w./]*\w\.(?:py|sh)\b")
FOLDER_OF_THE_REPOSITORY = re.compile(r"`((?:domi_jax|experiments|tests)/[\w/]*)`")

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    """The anchors of its headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@cache
def source_paths():
    folders = [ROOT / name for name in ("domi_jax", "experiments", "tests")]
    return [path.as_posix() for folder in folders for path in (folder, *folder.rglob("*"))]


@for_each_page
def test_links_and_anchors_resolve(page):
    for text, link in LINK.findall(prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
        if target.suffix == ".py" and re.fullmatch(r"`[\w.]+`", text) and ".py" not in text:
            for name in text.strip("`").split("."):  # such as [`Class.method`](module.py)
                definition = rf"^ *(def {name}\(|class {name}\b|{name}\b.* = )"
                assert re.search(definition, target.read_text("utf-8"), re.M), f"{text} in {link}"


@for_each_page
def test_source_paths_exist(page):
    """A page may give only the end of a path, such as `network/loop.py`, or write the file."""
    text = LINK.sub(r"\1", page.read_text("utf-8"))
    text = re.sub("|".join(re.findall(r'Path\("(\w+\.py)"\)\.write_text', text)), "", text)
    for name in SCRIPT_OR_MODULE.findall(text) + FOLDER_OF_THE_REPOSITORY.findall(text):
        assert any(path.endswith(f"/{name.rstrip('/')}") for path in source_paths()), name


@for_each_page
def test_imported_names_exist(page):
    """Also in the examples that no other test runs."""
    imports = re.findall(r"^(?:    )?from (domi_jax\S*) import (.*)", page.read_text("utf-8"), re.M)
    for module, names in imports:
        if module != "domi_jax.data.tables.feather":  # which contributing.md has its reader write
            for name in names.split(", "):
                assert hasattr(import_module(module), name), f"{name} in {module}"


def test_the_index_lists_every_page():
    linked = {link for _, link in LINK.findall(prose(ROOT / "docs/index.md"))}
    assert {page.name for page in ROOT.glob("docs/*.md")} - linked == {"index.md"}


def test_pages_that_the_package_names_exist():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "domi_jax").rglob("*.py"))
    for name in set(re.findall(r"docs/[\w-]+\.md", source)):
        assert (ROOT / name).exists(), name
