"""Archives and bundles, made by the tools that make them in the field."""

import gzip
import hashlib
import json
import shutil
import struct
import subprocess
import zipfile
import zlib
from functools import partial

import pytest

from binloupe.formats.containers.dotnet import BUNDLE_SIGNATURE
from binloupe.model.errors import BinloupeError, Code
from binloupe.workspace.paths import PathPolicy
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.support import LAUNCHERS, run

PROGRAM = (LAUNCHERS / "t32.exe").read_bytes()
SHA256 = hashlib.sha256(PROGRAM).hexdigest()
NOTE = b"the gate is at https://gate.example.org/in\n"
COMMANDS = {
    "zip": "zip -q a.zip",
    "ZipCrypto": "zip -q -P {password} a.zip",
    "AES": "7zz a -tzip -mem=AES256 -p{password} a.zip",
    "7z": "7zz a -p{password} a.7z",
    "7z with hidden names": "7zz a -mhe -p{password} a.7z",
    "tar": "tar cf a.tar",
    "tar.gz": "tar czf a.tgz",
    "ar": "ar rcS a.a",
}
ENCRYPTED = [kind for kind, command in COMMANDS.items() if "password" in command]


def tool(*command, cwd):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


def pack(folder, kind, password="infected", names=("note.txt", "t.exe")):
    (folder / "t.exe").write_bytes(PROGRAM)
    (folder / "note.txt").write_bytes(NOTE)
    command = COMMANDS[kind].format(password=password).split()
    tool(*command, *names, cwd=folder)
    return folder / command[-1]


def refusal(work):
    with pytest.raises(BinloupeError) as caught:
        work()
    return caught.value


@pytest.mark.parametrize("kind", COMMANDS)
def test_members_are_listed_and_opened(ask, tmp_path, kind):
    path = pack(tmp_path, kind, "malware")
    items = ask("extract", path)["items"]
    assert [(item["name"], item["size"]) for item in items] == [
        ("note.txt", len(NOTE)),
        ("t.exe", len(PROGRAM)),
    ]
    assert ask("triage", path)["members"] == items
    child = ask("extract", path, item=2, open=True)
    assert child["sha256"] == SHA256
    assert ask("open_binary", path=f"{path}(t.exe)")["binary"] == child["child"]

    path.write_bytes(path.read_bytes()[:20_000])
    error = refusal(lambda: ask("extract", path))
    assert error.code == Code.DAMAGED and "cut short" in error.message


@pytest.mark.parametrize("kind", ENCRYPTED)
def test_another_password_must_be_given(ask, tmp_path, kind):
    path = pack(tmp_path, kind, "sesame")
    for given, words in (("", '"infected" or "malware"'), ("other", "password is wrong")):
        error = refusal(partial(ask, "extract", path, item=2, password=given))
        assert error.code == Code.WRONG_PASSWORD and words in error.message
    assert ask("extract", path, item=2, password="sesame")["sha256"] == SHA256


def test_triage_goes_through_wrappings_that_hold_one_file(tmp_path):
    path = tmp_path / "sample.gz"
    path.write_bytes(gzip.compress(pack(tmp_path, "ZipCrypto", "sesame", ["t.exe"]).read_bytes()))
    report = json.loads(run("triage", path, "--password", "sesame", "--depth", "quick", "--json").stdout)
    assert (report["sha256"], report["format"], report["origin"]["how"]) == (SHA256, "pe", "the member t.exe")


def test_data_is_a_child_with_no_processor(ask, tmp_path):
    child = ask("extract", pack(tmp_path, "zip"), item=1, open=True)["child"]
    report = ask("triage", child)
    assert (report["format"], report["arch"], report["origin"]["how"]) == ("data", "", "the member note.txt")
    assert report["indicators"][0]["value"] == "https://gate.example.org/in"
    assert ask("transform", child, target="file:4", size=4, steps=["reverse"])["text"] == "etag"


def test_what_expands_past_the_limit_is_refused(ask, tmp_path):
    zeros = bytes(65 << 20)
    (tmp_path / "a.gz").write_bytes(gzip.compress(zeros, 1))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("zeros", zeros)
    for name in ("a.gz", "a.zip"):
        error = refusal(partial(ask, "extract", tmp_path / name, item=1))
        assert error.code == Code.TOO_LARGE and "64 MB" in error.message


def test_wrappings_nest_only_so_deep(ask, tmp_path):
    data = NOTE
    for _ in range(10):
        data = gzip.compress(data)
    (tmp_path / "a.gz").write_bytes(data)
    assert "nest at most 8" in refusal(lambda: ask("triage", tmp_path / "a.gz")).message


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_names_are_only_text_and_archives_obey_the_path_policy(fresh_home, tmp_path):
    (inside := tmp_path / "inside").mkdir()
    with zipfile.ZipFile(inside / "a.zip", "w") as archive:
        for text in ("first", "second"):
            archive.writestr("../up\x1b[2J", text)
    shutil.copy(inside / "a.zip", tmp_path)
    with Workspace(policy=PathPolicy.for_server([inside])) as workspace:
        ask = partial(support.ask, workspace)
        assert ask("extract", inside / "a.zip", item=2, open=True)["text"] == "second"
        for name in ("extract", "triage"):
            assert refusal(partial(ask, name, tmp_path / "a.zip")).code == Code.PATH_DENIED
    assert "\x1b" not in run("triage", inside / "a.zip").stdout
    assert not list(tmp_path.rglob("up*"))


def test_an_assembly_names_the_entries_of_its_resources(ask, tmp_path):
    (tmp_path / "w.cs").write_text(
        """class W { static void Main() { using (var w = new System.Resources.ResourceWriter("r.resources")) {
        w.AddResource("greeting", "hello there"); w.AddResource("stage", new byte[] {1, 2, 3, 255}); } } }"""
    )
    tool("mcs", "w.cs", cwd=tmp_path)
    tool("mono", "w.exe", cwd=tmp_path)
    tool("mcs", "-resource:r.resources", "w.cs", cwd=tmp_path)
    numbers = {item.get("name"): item["item"] for item in ask("extract", tmp_path / "w.exe")["items"]}
    assert ask("extract", tmp_path / "w.exe", item=numbers["greeting"])["text"] == "hello there"
    assert ask("extract", tmp_path / "w.exe", item=numbers["stage"])["hex"] == "010203ff"


def test_pyinstallers_table_gives_named_members(ask, tmp_path):
    from PyInstaller.archive.writers import CArchiveWriter, ZlibArchiveWriter

    (script := tmp_path / "start.py").write_text("print('from the script')")
    (tmp_path / "note.txt").write_bytes(NOTE)
    code = compile("x = 'from the module'", "helper.py", "exec")
    ZlibArchiveWriter(str(tmp_path / "m.pyz"), [("helper", str(script), "PYMODULE")], {"helper": code})
    entries = [
        ("start", script, True, "s"),
        ("note.txt", "note.txt", True, "x"),
        ("m.pyz", "m.pyz", False, "z"),
    ]
    CArchiveWriter(
        str(tmp_path / "pkg"), [(n, str(tmp_path / p), *rest) for n, p, *rest in entries], "python3.dll"
    )
    (path := tmp_path / "app.exe").write_bytes(PROGRAM + (tmp_path / "pkg").read_bytes())
    items = [item for item in ask("extract", path)["items"] if item["kind"] not in ("resource", "overlay")]
    assert [item["name"] for item in items] == ["start", "note.txt", "m.pyz"]
    assert ask("extract", path, item=items[1]["item"])["text"] == NOTE.decode()
    modules = ask("extract", path, item=items[2]["item"], open=True)["child"]
    assert [item["name"] for item in ask("extract", modules)["items"]] == ["helper"]
    assert b"from the module".hex() in ask("extract", modules, item=1)["hex"]


def test_a_single_file_bundle_gives_its_files(ask, tmp_path):
    """Laid out as version 6 of the manifest is, which .NET 6 and later write."""
    packed, start = zlib.compress(NOTE, wbits=-15), len(PROGRAM) + 40
    manifest = struct.pack("<III", 6, 0, 2) + b"\2id" + bytes(40)
    manifest += struct.pack("<QQQB", start, len(NOTE), len(packed), 0) + b"\5a.txt"
    manifest += struct.pack("<QQQB", start + len(packed), len(PROGRAM), 0, 2) + b"\5t.exe"
    host = PROGRAM + struct.pack("<Q", start + len(packed) + len(PROGRAM)) + BUNDLE_SIGNATURE
    (path := tmp_path / "app.exe").write_bytes(host + packed + PROGRAM + manifest)
    numbers = {i["name"]: i["item"] for i in ask("extract", path)["items"] if i["kind"] == "bundle member"}
    assert ask("extract", path, item=numbers["a.txt"])["text"] == NOTE.decode()
    assert ask("extract", path, item=numbers["t.exe"])["sha256"] == SHA256
