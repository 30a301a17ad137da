"""Every argument that names a file, against every way of naming one outside the allowed folder."""

import shutil
import zipfile
from functools import partial

import pytest

from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.catalogue import CATALOGUE
from binloupe.workspace.paths import PathPolicy
from binloupe.workspace.workspace import Workspace
from tests import support

NAMING_FIELDS = {"path", "folder", "new", "out", "rules", "corpus"}
OTHER_ARGUMENTS = {
    "transform": {"data": "text"},
    "extract": {"item": 1},
    "patch": {"action": "nop", "target": "main"},
    "emulate": {"mode": "unpack"},
    "search_corpus": {"kind": "totals"},
    "decompile": {"all": True},
}
CASES = [
    (name, field)
    for name, operation in CATALOGUE.items()
    for field in operation.request.__struct_fields__
    if field in NAMING_FIELDS or (name, field) == ("triage", "binary")
]


@pytest.fixture(scope="module")
def tree(tmp_path_factory, sample):
    root = tmp_path_factory.mktemp("policy")
    for name in ("allowed", "allowed-not"):
        (root / name).mkdir()
        with zipfile.ZipFile(shutil.copy(sample.path, root / name / "program"), "a") as archive:
            archive.writestr("../allowed-not/planted", "text")
    (root / "allowed" / "door").symlink_to(root / "allowed-not")
    for name in ("program", "new"):
        (root / "allowed" / f"link-{name}").symlink_to(root / "allowed-not" / name)
    return root


@pytest.fixture(scope="module")
def ask(tree, home):
    with Workspace(policy=PathPolicy.for_server([tree / "allowed"])) as workspace:
        yield partial(support.ask, workspace)


@pytest.mark.parametrize(("tool", "field"), CASES)
def test_nothing_outside_is_read_or_written(ask, tree, tool, field):
    name = "new" if field == "out" else "program"
    arguments = {} if "binaries" in tool or "open" in tool else {"binary": str(tree / "allowed" / "program")}
    for way in (
        f"allowed-not/{name}",
        f"allowed/../allowed-not/{name}",
        f"allowed/door/{name}",
        f"allowed/link-{name}",
    ):
        with pytest.raises(BinloupeError) as caught:
            ask(tool, **arguments | OTHER_ARGUMENTS.get(tool, {}) | {field: f"{tree}/{way}"})
        assert caught.value.code == Code.PATH_DENIED, caught.value
    assert [path.name for path in (tree / "allowed-not").iterdir()] == ["program"]


def test_a_name_inside_an_archive_is_never_a_path(ask, tree):
    program = tree / "allowed" / "program"
    (member,) = (item for item in ask("extract", program)["items"] if "planted" in item.get("name", ""))
    ask("extract", program, item=member["item"], out=str(tree / "allowed" / "saved"), child_arch="x86")
    assert (tree / "allowed" / "saved").read_text() == "text" and not list(tree.rglob("planted"))
