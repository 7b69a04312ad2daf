"""The ```python blocks of the README and of each page run in order, as a reader would run them."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import lapwave as lw

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: plt.close("all"))
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback point at the page's own line.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), namespace)


def test_every_picture_exists():
    pictures = [
        (page, link) for page in PAGES for link in re.findall(r"!\[.*?\]\((?!http)(.+?)\)", page.read_text("utf-8"))
    ]
    assert pictures and not [(page.name, link) for page, link in pictures if not (page.parent / link).exists()]


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        titles = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}

    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for name, anchor in re.findall(r"(?<!!)\[[^\]]*\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, name, anchor))
    assert not broken


def test_the_architecture_names_only_files_that_exist():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert paths and not [
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "src/lapwave"))
    ]


def test_the_reference_names_all_that_is_public():
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`(.+?)`", (ROOT / "docs/api.md").read_text("utf-8")))))
    packages = [lw, lw.graph, lw.spectral, lw.filters, lw.signal, lw.nn, lw.models, lw.sparse, lw.learn]
    assert not {name for package in packages for name in package.__all__} - named
