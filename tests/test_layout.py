"""What import-linter does not check: cycles between modules, and packages that are used but not declared."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from binloupe.ir.graph import strongly_connected

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "src").rglob("*.py")
}


def imported(path):
    """Those inside functions and under `TYPE_CHECKING` too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield inner if (inner := f"{node.module}.{alias.name}") in MODULES else node.module


IMPORTS = {name: set(imported(path)) for name, path in MODULES.items()}


def test_no_module_is_in_a_cycle():
    # The package's own module imports the API only when a name of it is used.
    parts = strongly_connected(IMPORTS.keys() - {"binloupe"}, IMPORTS.get)
    assert len(parts) > 500 and [part for part in parts if len(part) > 1] == []


def test_every_package_that_is_imported_is_declared():
    def plain(name):
        return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", name)[0]).lower()

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [
        needs for name, needs in project["optional-dependencies"].items() if name not in ("test", "lint")
    ]
    declared = {plain(each) for needs in (project["dependencies"], *extras) for each in needs}
    used = {name.partition(".")[0] for names in IMPORTS.values() for name in names}
    providers = packages_distributions()
    outside = (used - sys.stdlib_module_names - {"binloupe"}) & providers.keys()
    assert "lief" in outside
    assert {name for name in outside if declared.isdisjoint(map(plain, providers[name]))} == set()
