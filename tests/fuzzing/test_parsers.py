"""The parsers that are our own raise nothing but their stated errors, whatever they are given."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from binloupe.analysis.compare.fingerprints import prints_of
from binloupe.analysis.transforms import carving
from binloupe.arch import NAMES
from binloupe.formats.load import load
from binloupe.formats.permissions import flags_of
from binloupe.index.indexer import build_index
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.store.program import Program
from binloupe.store.writer import write_entry
from tests.fixtures import TARGETS, build

seeded = settings(max_examples=40, derandomize=True, database=None, deadline=None)
TABLES = (".eh_frame", ".eh_frame_hdr", ".pdata", ".xdata", ".ARM.exidx", "__unwind_info", "__eh_frame")


def check_index(image):
    index = build_index(image)
    assert all(function.addr in image.memory and function.size > 0 for function in index.functions)
    assert all(block.start < block.end for blocks in index.blocks.values() for block in blocks)
    return index


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_unwind_tables_and_headers(target):
    data = build("sample", target).path.read_bytes()
    for seed in range(15):
        chance, image = random.Random(seed), load(data, LoadOptions())
        places = [(s.start, s.size) for s in image.sections if s.name in TABLES] + [
            (image.memory.segments[0].start, 512)
        ]
        for start, size in places:
            for _ in range(chance.choice((1, 4, 30))):
                value = chance.choice((0, 0xFF, 0x80, chance.randrange(256)))
                image.memory.write_integer(start + chance.randrange(size), value, 1)
        assert len(list(flags_of(image.header, image.memory))) <= 1024
        assert check_index(image).functions


@pytest.mark.parametrize("arch", NAMES)
def test_any_bytes_as_raw_code(arch, tmp_path):
    for seed in range(8):
        data = random.Random(seed).randbytes(3000)
        index = check_index(image := load(data, LoadOptions(arch, 0x10000)))
        (folder := tmp_path / str(seed)).mkdir()
        write_entry(folder, data, image, index)
        assert len(prints_of(Program(folder))) <= len(index.functions)


@seeded
@given(
    st.lists(
        st.sampled_from([b"MZ", b"PE\0\0", b"\x7fELF", b"PK\3\4", b"PK\5\6", b"\x1f\x8b\x08", b"ustar"])
        | st.binary()
    )
)
def test_carving_stays_inside_the_file(pieces):
    data = b"".join(pieces)
    assert all(0 <= found.offset < len(data) for found in carving.embedded(data))


@seeded
@given(st.text(st.sampled_from("0123456789abcdefx?+-: fileman_*[]\\\0\ud800é"), max_size=30))
def test_targets_patterns_and_filters(ask, sample, text):
    for tool, arguments in (
        ("read_memory", {"target": text}),
        ("list_functions", {"filter": text}),
        ("list_strings", {"regex": text}),
        *(("search", {"query": text, "kind": kind}) for kind in ("text", "bytes", "constant", "instruction")),
        ("patch", {"action": "bytes", "target": "main", "value": text, "preview": True}),
    ):
        try:
            assert ask(tool, sample.unstripped, **arguments)["status"] in ("complete", "partial")
        except BinloupeError as error:
            assert error.code in (Code.BAD_ARGUMENT, Code.UNKNOWN_TARGET, Code.UNMAPPED, Code.AMBIGUOUS), (
                error
            )
