"""The manual's examples run, its links resolve, and its reference lists every public name."""

import re
from pathlib import Path

import pytest

import bayes_dgtm as dg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(
        r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec(compile("\n".join(blocks(page)), page.name, "exec"), names)
    assert names["dg"] is dg


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text(encoding="utf-8")))
    classes = (dg.DGTM, dg.BayesFit, dg.MLFit)
    methods = {
        name
        for kind in classes
        for name in dir(kind)
        if name[0] != "_" and callable(getattr(kind, name))
    }
    functions = {name for name in dg.spectral.__all__ if name.islower()}
    assert {*dg.__all__, *methods, *functions} <= listed
