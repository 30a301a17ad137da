"""Annotations as edits that would make them again, and as files for other tools."""

import json
from collections.abc import Iterator
from importlib import resources
from typing import Any, BinaryIO, Literal

import msgspec
from msgspec.structs import replace

from binloupe.arch import PROCESSORS
from binloupe.library.type_library import type_library
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.annotate.draft import Edit
from binloupe.operations.annotate.memory_map import spelled
from binloupe.queries.operands import FORMATS
from binloupe.store.annotated import AnnotatedProgram
from binloupe.types.c_types import CType, Named, Signature
from binloupe.types.layout import mentions, renamed
from binloupe.types.printing import declaration, definitions_in_order, header, packing_of
from binloupe.types.spellings import BUILT_IN

FORMAT_VERSION = 1
ExportFormat = Literal["json", "ida", "ghidra", "header"]


class Export(msgspec.Struct, kw_only=True):
    binloupe_annotations: int
    sha256: str
    arch: str = ""
    base: str = ""
    edits: list[Edit]


def as_edits(program: AnnotatedProgram) -> Iterator[Edit]:
    """In an order in which each finds what it needs."""
    annotations = program.annotations
    if annotations.has("declaration"):
        yield Edit(action="declare", value=_declarations(program))
    for addr, _, region in annotations.all("region"):
        yield Edit(action="map", target=hex(addr), value=spelled(region), size=region.size)
    for addr, data in annotations.patches():
        yield Edit(action="patch", target=hex(addr), value=data.hex())
    for addr, _, defined in annotations.all("define"):
        if defined.kind in ("undefined", "code"):
            yield Edit(action="undefine", target=hex(addr), size=defined.size)
        if defined.kind != "undefined":
            word = _function_word(program, defined.thumb) if defined.kind == "function" else defined.kind
            yield Edit(action="define", target=hex(addr), value=word, size=defined.size)
    for addr, _, kind in annotations.all("type"):
        yield Edit(action="type", target=hex(addr), value=_spelled(program, kind))
    # A name that was taken from one symbol and given to another needs the first to be free.
    names = list(annotations.all("name"))
    for addr, _, name in names:
        for holder in program.indexed.named(name):
            if holder.addr != addr and annotations.get("name", holder.addr):
                yield Edit(action="rename", target=hex(holder.addr), value=f"renamed_{holder.addr:x}")
    yield from (Edit(action="rename", target=hex(addr), value=name) for addr, _, name in names)
    for addr, key, kind in annotations.all("local_type"):
        yield Edit(action="type", target=hex(addr), variable=f"key:{key}", value=_spelled(program, kind))
    for addr, key, name in annotations.all("local_name"):
        yield Edit(action="rename", target=hex(addr), variable=f"key:{key}", value=name)
    for addr, key, form in annotations.all("operand"):
        yield Edit(action="format", target=hex(addr), value=form, operand=int(key))
    for addr, key, role in annotations.all("taint"):
        yield Edit(action="taint", target=hex(addr), value=role, argument=int(key))
    yield from (
        Edit(action="comment", target=hex(a), value=text) for a, _, text in annotations.all("comment")
    )
    yield from (
        Edit(action="bookmark", target=hex(a), value=text) for a, _, text in annotations.all("bookmark")
    )
    yield from (Edit(action="note", target=title, value=text) for _, title, text in annotations.all("note"))
    for _, text, kind in annotations.all("indicator"):
        yield Edit(action="indicator", target=text, value=kind)


def _as_stored(program: AnnotatedProgram, kind: CType) -> CType:
    """A stored `time_t` is a `long` on every system, but the word would be read as the system's own type."""
    declared, spellings = program.annotations.at("declaration"), type_library(program.header).spellings

    def plain(named: Named) -> CType:
        is_other = named.name in BUILT_IN and named.name not in declared and named.name in spellings
        return BUILT_IN[named.name] if is_other else named

    if isinstance(kind, Signature):
        # As a parameter, `va_list` is read as it is stored.
        fields = (
            f if f.type == Named("va_list") else replace(f, type=renamed(f.type, plain))
            for f in kind.parameters
        )
        return replace(kind, returns=renamed(kind.returns, plain), parameters=tuple(fields))
    return renamed(kind, plain)


def _declarations(program: AnnotatedProgram) -> str:
    return header(
        {name: _as_stored(program, kind) for name, kind in program.annotations.at("declaration").items()}
    )


def _spelled(program: AnnotatedProgram, kind: CType) -> str:
    # A convention cannot be written without a name after it.
    text = declaration(_as_stored(program, kind), "f" if isinstance(kind, Signature) else "")
    return f'_Pragma("pack({pack})") {text}' if (pack := packing_of(kind)) else text


def _identity(program: AnnotatedProgram) -> dict[str, str]:
    return {
        "sha256": program.summary.file.sha256,
        "arch": program.header.arch + f" {program.header.slice}" * bool(program.header.slice),
        "base": hex(program.header.base),
    }


def _header_mark(program: AnnotatedProgram) -> str:
    return f"/* Types exported by binloupe, for {' '.join(_identity(program).values())} */\n"


def is_export(program: AnnotatedProgram, form: ExportFormat, file: BinaryIO) -> bool:
    """Whether a file is an export of this program in this form. Each form says so near its start."""
    start = file.read(4096).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if form == "header":
        return start.startswith(_header_mark(program))
    first_line = start.partition("\n")[0]
    is_in_form = (
        start.startswith("{") if form == "json" else form in first_line.lower().replace("'", " ").split()
    )
    fields = json.dumps({"binloupe_annotations": FORMAT_VERSION, **_identity(program)})[1:-1]
    return is_in_form and "".join(fields.split()) in "".join(start.split())


def export(program: AnnotatedProgram, form: ExportFormat) -> str:
    if form == "header":
        return _header_mark(program) + _declarations(program)
    document = Export(
        binloupe_annotations=FORMAT_VERSION, **_identity(program), edits=list(as_edits(program))
    )
    plain = msgspec.to_builtins(document)
    if form == "json":
        return json.dumps(plain, indent=1) + "\n"
    plain["edits"] = [edit for edit in plain["edits"] if edit["action"] not in ("taint", "indicator")]
    template = resources.files(__package__).joinpath(f"{form}.py.txt").read_text(encoding="utf-8")
    plain["spellings"] = _spellings(program)
    plain["raw"] = program.header.format == "raw"
    plain["functions"] = _functions(program, document.edits)
    # The script holds the user's text only as JSON inside one escaped literal, so none of it can run.
    return template.replace("@ANNOTATIONS@", repr(json.dumps(plain)))


def _function_word(program: AnnotatedProgram, thumb: bool) -> str:
    return ("thumb" if thumb else "arm") if PROCESSORS[program.header.arch].mode_bit else "function"


def _functions(program: AnnotatedProgram, edits: list[Edit]) -> dict[str, str]:
    """Those that are edited, as `define` would make them. In firmware the other tool may not have found them."""
    places = {edit.target for edit in edits if edit.action in ("rename", "type", "comment")}
    found = filter(None, (program.function(int(place, 16)) for place in sorted(places)))
    return {hex(function.addr): _function_word(program, function.thumb) for function in found}


def _spellings(program: AnnotatedProgram) -> list[str]:
    """The library's types and the Windows and IDA names that are in use, which the other tool may not know."""
    annotations = program.annotations
    items = [*annotations.all("declaration"), *annotations.all("type"), *annotations.all("local_type")]
    waiting = [named.name for _, _, kind in items for named in mentions(_as_stored(program, kind))]
    waiting += [form for _, _, form in annotations.all("operand") if form not in FORMATS]
    needed: dict[str, CType] = {}
    library = type_library(program.header)
    for name in waiting:
        if name not in needed and name not in annotations.at("declaration"):
            kind = library.definitions.get(name) or library.enum_of(name) or BUILT_IN.get(name)
            if kind is not None:
                needed[name] = kind
                waiting += [named.name for named in mentions(kind)]
    return list(definitions_in_order(needed))


def read_edits(text: str, program: AnnotatedProgram, *, force: bool = False) -> list[Any]:
    """The edits in an export, in a list, or alone. They are checked when they are applied."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BinloupeError(Code.BAD_ARGUMENT, f"The edits are not JSON: {error}.") from None
    if not isinstance(document, dict) or "edits" not in document:
        return document if isinstance(document, list) else [document]
    if document.get("binloupe_annotations", FORMAT_VERSION) != FORMAT_VERSION:
        raise BinloupeError(
            Code.UNSUPPORTED, "A newer binloupe exported these annotations.", "Upgrade binloupe."
        )
    for key, value in _identity(program).items():
        if not force and (document.get(key) or value) != value:
            message = f"The annotations are for another program: its {key} is {document[key]}, not {value}."
            raise BinloupeError(
                Code.CONFLICT, message, "To apply them at the same addresses anyway, force it."
            )
    edits: list[Any] = document["edits"]
    return edits
