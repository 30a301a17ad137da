"""The manual's examples run, and its tables and links match the product."""

import re
import shutil
from pathlib import Path

import pytest

from binloupe.model.extras import EXTRAS
from binloupe.operations.catalogue import CATALOGUE
from binloupe.store.settings import Settings
from tests.support import LAUNCHERS

ROOT = Path(__file__).parents[2]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
EXAMPLES = {
    f"{name}-{number}": code
    for name in ("python", "client", "shield")
    for number, code in enumerate(
        re.findall(r"```python\n(.*?)```", PAGES[ROOT / f"docs/{name}.md"], re.S), 1
    )
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("examples")
    shutil.copy(LAUNCHERS / "t64.exe", made)
    return made


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("BINLOUPE_HOME", str(folder / "home"))
    assert "assert" in EXAMPLES[name]
    exec(compile(EXAMPLES[name], name, "exec"), {})


@pytest.mark.parametrize(
    ("page", "names"), [("tools", CATALOGUE), ("settings", Settings.__struct_fields__), ("settings", EXTRAS)]
)
def test_a_table_is_complete(page, names):
    assert [name for name in names if f"`{name}`" not in PAGES[ROOT / f"docs/{page}.md"]] == []


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    links = {
        (page, (page.parent / link).resolve())
        for page, text in PAGES.items()
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)
    }
    assert [link for link in links if not link[1].exists()] == []
    assert {target for page, target in links if page.name == "README.md"} >= set(PAGES) - {ROOT / "README.md"}
