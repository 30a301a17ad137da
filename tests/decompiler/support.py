"""Stores a fixture and decompiles its functions by their names in the source."""

import re
import tempfile
from functools import cache
from pathlib import Path

from binloupe.decompiler.decompile import Decompiler
from binloupe.formats.load import load
from binloupe.index.indexer import build_index
from binloupe.index.pipeline import index_file
from binloupe.model.image import LoadOptions
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.program import Program
from binloupe.store.writer import write_entry
from tests.fixtures import Fixture

_ENTRIES = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


@cache
def stored(data: bytes, options: LoadOptions = LoadOptions()) -> Program:  # noqa: B008 (frozen)
    folder = Path(tempfile.mkdtemp(dir=_ENTRIES.name))
    image = load(data, options)
    write_entry(folder, data, image, build_index(image))
    return Program(folder)


def stored_assembly(data: bytes) -> Program:
    folder = Path(tempfile.mkdtemp(dir=_ENTRIES.name))
    image = load(data, LoadOptions())
    write_entry(folder, data, image, index_file(data, image, lambda _: None, may_fork=False))
    return Program(folder)


def decompile(program: Program, addr: int, hints=None) -> Pseudocode:
    return Decompiler(program).decompile(addr, hints)


@cache
def pseudocode(fixture: Fixture, name: str) -> Pseudocode:
    return decompile(stored(fixture.path.read_bytes()), fixture.symbols[name])


def text_of(code: Pseudocode) -> str:
    return "\n".join(line.text for line in code.lines)


def named_text(fixture: Fixture, name: str) -> str:
    """With the source's names for functions and globals, put in through the spans alone."""
    names = {addr: symbol for symbol, addr in fixture.symbols.items() if symbol.isidentifier()}
    lines = []
    for line in pseudocode(fixture, name).lines:
        text = line.text
        for span in reversed(line.spans):
            if span.kind in ("function", "global") and text[span.start :].startswith(("sub_", "g_")):
                text = (
                    text[: span.start] + names.get(span.ref, text[span.start : span.end]) + text[span.end :]
                )
        lines.append(text)
    return "\n".join(lines)


def compilable(fixture: Fixture, name: str) -> str:
    """With the structures that it infers defined, under names that no other function has."""
    definitions = []
    for tag, structure in pseudocode(fixture, name).structures.items():
        members = (
            f"struct {{ char before_{m.name}[{m.offset}]; {m.declaration.replace('[]', '[0]')}; }};"
            for m in structure.members
        )
        definitions.append(f"{tag} {{ union {{ char whole[{structure.size}]; {' '.join(members)} }}; }};")
    return re.sub(r"struct s(?=\d)", f"struct {name}_", "\n".join([*definitions, named_text(fixture, name)]))
