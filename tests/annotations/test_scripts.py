"""The scripts for Ghidra and IDA, run against mocks of their published APIs."""

import json
import struct
from pathlib import Path

import pytest

import binloupe
from tests.annotations.stubs import Tool
from tests.support import LAUNCHERS

EVERY_KIND = json.loads((Path(__file__).parent / "formats/export-1.json").read_text())["edits"]
BASE = 0x0800_0000
RESET, GREET, TEXT = BASE + 0x10, BASE + 0x1C, BASE + 0x20
LISTING = "ghidra.program.model.listing"


class Ghidra(Tool):
    """Bookmarks replace each other as the stubs' documentation says."""

    def __init__(self, image_base, blocks, functions=(), failing=()):
        super().__init__(failing)
        self.image_base, self.blocks, self.functions = image_base, blocks, set(functions)
        self.names, self.bookmarks = {}, {}

    def apply(self, script):
        return self.run(script, "ghidra.ghidra_builtins")

    def address(self, offset):
        return self.instance("ghidra.program.model.address", "Address", offset)

    def add(self, offset, distance):
        return self.address(offset + distance)

    def getOffset(self, offset):
        return offset

    def getImageBase(self, _):
        return self.address(self.image_base)

    def getMinAddress(self, _):
        return self.address(min(self.blocks))

    def getBlocks(self, _):
        return [self.instance("ghidra.program.model.mem", "MemoryBlock", start) for start in self.blocks]

    def getStart(self, start):
        return self.address(start)

    getEntryPoint = getStart

    def getFunctionAt(self, _, place):
        return self.instance(LISTING, "Function", place.state) if place.state in self.functions else None

    def createFunction(self, _, place, name):
        self.functions.add(place.state)
        return self.getFunctionAt(_, place)

    def setName(self, owner, name, source=None):
        self.names[owner] = name

    def createLabel(self, _, place, name, *rest):
        self.names[place.state] = name
        return True

    def createBookmark(self, _, place, category, text):
        self.bookmarks = {key: old for key, old in self.bookmarks.items() if key[:2] != (place.state, "Note")}
        return self.setBookmark(_, place, "Note", category, text)

    def setBookmark(self, _, place, kind, category, text):
        self.bookmarks[place.state, kind, category] = text
        return True


class Ida(Tool):
    BADADDR = (1 << 64) - 1

    def __init__(self, image_base, segments, functions=(), failing=()):
        super().__init__(failing)
        self.image_base, self.segments, self.functions = image_base, segments, set(functions)
        self.notepad = None

    apply = Tool.run

    @property
    def names(self):
        return {ea: name for ea, name, _ in self.arguments_of("set_name")}

    def get_imagebase(self, _):
        return self.image_base

    def get_segm_start(self, _, ea):
        return ea if ea in self.segments else self.BADADDR

    def get_first_seg(self, _):
        return min(self.segments)

    def get_func_attr(self, _, ea, attribute):
        return ea if ea in self.functions else self.BADADDR

    def add_func(self, _, ea, end):
        self.functions.add(ea)
        return True

    def get_sreg(self, _, ea, register):
        return int([ea, "T", 1, 1] in self.arguments_of("split_sreg_range"))

    def parse_decls(self, _, text, flags):
        return 0

    def get_bookmark(self, _, slot):
        return self.BADADDR

    def get_ida_notepad_text(self, _):
        return self.notepad

    def set_ida_notepad_text(self, _, text):
        self.notepad = text

    def arguments(self, _):
        return [self.instance("ida_hexrays", "lvar_t")]

    lvars = arguments

    def stkoff(self, _):
        # The mock's frame has one byte each of locals, saved registers and outgoing arguments.
        return -0x418 + 3


TOOLS = {"ghidra": Ghidra, "ida": Ida}


@pytest.fixture(scope="module")
def launcher(home, tmp_path_factory):
    # Annotations follow a file's content, so the copy has an ending of its own.
    path = tmp_path_factory.mktemp("scripts") / "t64.exe"
    path.write_bytes((LAUNCHERS / "t64.exe").read_bytes() + b"scripts")
    with binloupe.open(path) as program:
        assert not program.annotate(EVERY_KIND).failed
        yield program


@pytest.fixture(scope="module")
def firmware(home, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("firmware")
    code = struct.pack("<4I", 0x2000_1000, RESET | 1, GREET + 3, GREET + 3)
    code += bytes.fromhex("0148 00f003f8 fee7") + struct.pack("<I", TEXT) + bytes.fromhex("7047 fee7")
    (tmp_path / "board.bin").write_bytes(code + b"Hello, board\0")
    with binloupe.open(tmp_path / "board.bin", arch="thumb", base=BASE) as program:
        program.rename(GREET, "greet")
        program.rename(TEXT, "greeting")
        notes = [
            {"action": "note", "target": title, "value": f"About {title}."} for title in ("Clock", "Pins")
        ]
        assert not program.annotate(
            [*notes, {"action": "bookmark", "target": BASE, "value": "vectors"}]
        ).failed
        yield program


@pytest.mark.parametrize("form", TOOLS)
@pytest.mark.parametrize("moved", [0, 0x7FF0_0000_0000])
def test_every_kind_of_edit_fits_the_api(launcher, form, moved):
    tool = TOOLS[form](0x140000000 + moved, [0x140000000 + moved], [0x140001074 + moved])
    *problems, summary = tool.apply(launcher.export_annotations(form))
    assert [json.loads(line[line.index("{") :])["action"] for line in problems] == ["format"] * (
        form == "ghidra"
    )
    assert summary == f"binloupe: {len(EVERY_KIND) - len(problems)} of {len(EVERY_KIND)} edits applied"
    assert tool.names[0x140001074 + moved] == "fail"
    assert 0x140001150 + moved in tool.functions


@pytest.mark.parametrize(
    ("form", "call", "action"),
    [
        ("ghidra", "createFunction", "define"),
        ("ghidra", "runCommand", "type"),
        ("ghidra", "parseSignature", "type"),
        ("ghidra", "setPlateComment", "comment"),
        ("ghidra", "getParameter", "rename"),
        ("ida", "add_func", "define"),
        ("ida", "parse_decl", "type"),
        ("ida", "set_name", "rename"),
    ],
)
def test_a_call_that_fails_is_not_counted(launcher, form, call, action):
    tool = TOOLS[form](0x140000000, [0x140000000], [0x140001074], failing=[call])
    *problems, summary = tool.apply(launcher.export_annotations(form))
    assert [line.startswith(f'Not applied (refused): {{"action": "{action}"') for line in problems].count(
        True
    ) == 1
    assert summary.startswith(f"binloupe: {len(EVERY_KIND) - len(problems)} of")


@pytest.mark.parametrize("form", TOOLS)
@pytest.mark.parametrize(
    ("blocks", "start"),
    [([BASE], BASE), ([0, BASE, 0x2000_0000], BASE), ([0], 0)],
    ids=["at its base", "with a mirror and RAM", "left at 0"],
)
def test_firmware_keeps_its_addresses_its_mode_and_its_notes(firmware, form, blocks, start):
    tool = TOOLS[form](0, blocks)
    script, greet = firmware.export_annotations(form), GREET - BASE + start
    for _ in range(2):
        assert tool.apply(script) == ["binloupe: 5 of 5 edits applied"]
    assert tool.names == {greet: "greet", TEXT - BASE + start: "greeting"}
    assert tool.functions == {greet}
    if form == "ghidra":
        ((command,),) = tool.arguments_of("runCommand")
        name, place, _, thumb = command.state
        assert (name, place.state, thumb) == ("ArmDisassembleCommand", greet, True)
        assert sorted(tool.bookmarks.values()) == ["About Clock.", "About Pins.", "vectors"]
    else:
        assert [call[:3] for call in tool.arguments_of("split_sreg_range")] == [[greet, "T", 1]]
        assert tool.notepad == "Clock\nAbout Clock.\n\nPins\nAbout Pins.\n"
