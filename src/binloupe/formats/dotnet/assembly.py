"""Adds an assembly's methods to the index as functions, and describes its metadata."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from binloupe.formats.demangling import text
from binloupe.formats.dotnet.metadata import DAMAGE, Metadata
from binloupe.formats.dotnet.methods import method_of
from binloupe.formats.image import Image
from binloupe.model.image import Symbol
from binloupe.model.index import (
    MANAGED,
    Block,
    Exit,
    Function,
    Index,
    Instruction,
    Reference,
    RefKind,
    String,
)
from binloupe.model.managed import Method
from binloupe.model.survey import Detail
from binloupe.model.text import quoted, safe_name, shorten

_METHOD, _FIELD, _USER_STRING = 0x06, 0x04, 0x70
_IL_ONLY = 1
_LARGEST_BODY = 1 << 20
_ENDINGS = {
    "ret": Exit.RETURN,
    "throw": Exit.STOP,
    "rethrow": Exit.STOP,
    "endfinally": Exit.RETURN,
    "endfilter": Exit.RETURN,
}
_JUMPS = ("br", "br.s", "leave", "leave.s")
_ACCESSES = {"ldfld": RefKind.READ, "ldsfld": RefKind.READ, "stfld": RefKind.WRITE, "stsfld": RefKind.WRITE}
_CALLS = ("call", "callvirt", "newobj", "jmp")


class Assembly:
    def __init__(self, data: bytes) -> None:
        import logging

        import dnfile

        logging.getLogger("dnfile").setLevel(logging.CRITICAL)
        self._pe = dnfile.dnPE(data=data, fast_load=True)
        self._pe.parse_data_directories(directories=[14])
        self._net: Any = self._pe.net
        if self._net is None or self._net.mdtables is None:
            raise ValueError("the metadata is damaged")
        self._base: int = self._pe.OPTIONAL_HEADER.ImageBase
        self._names: dict[int, str] = {}

    @cached_property
    def _metadata(self) -> Metadata:
        return Metadata(self._net, self._base)

    def _rows(self, table: str) -> list[Any]:
        found = getattr(self._net.mdtables, table)
        return list(found.rows) if found else []

    @cached_property
    def _members(self) -> dict[int, str]:
        """The full name of each method and field, by token."""
        outer = {row.NestedClass.row_index: row.EnclosingClass.row for row in self._rows("NestedClass")}
        names: dict[int, str] = {}
        for number, row in enumerate(self._rows("TypeDef"), 1):
            owner = "/".join(_type_name(each) for each in (outer.get(number), row) if each)
            for table, members in ((_METHOD, row.MethodList), (_FIELD, row.FieldList)):
                names |= {table << 24 | m.row_index: f"{owner}::{m.row.Name}" for m in members if m.row}
        return names

    def _name(self, token: int) -> str:
        if token not in self._names:
            table = self._net.mdtables.tables.get(token >> 24)
            number = token & 0xFFFFFF
            row: Any = table.rows[number - 1] if table and 0 < number <= len(table.rows) else None
            if hasattr(row, "Instantiation") and row.Method.row:
                name = self._name(row.Method.table.number << 24 | row.Method.row_index)
            elif hasattr(row, "Class") and hasattr(row, "Name"):
                name = f"{_type_name(row.Class.row)}::{row.Name}"
            else:
                name = self._members.get(token) or (_type_name(row) if hasattr(row, "TypeName") else "")
            self._names[token] = safe_name(name) or f"token({token:#010x})"
        return self._names[token]

    def _user_string(self, token: int) -> String | None:
        heap = self._net.user_strings
        found = heap and heap.get(token & 0xFFFFFF)
        if not found or not found.value_bytes():
            return None
        content = found.value_bytes()
        # The length comes before the text, and a flag after it.
        addr = self._base + heap.rva + (token & 0xFFFFFF) + found.raw_size - len(content) - 1
        return String(addr, len(content), "utf-16", content.decode("utf-16-le", "replace"))

    def _text(self, token: int) -> tuple[int, bytes]:
        string = self._user_string(token)
        return (
            (string.addr, self._net.user_strings.get(token & 0xFFFFFF).value_bytes()) if string else (0, b"")
        )

    def not_native(self, image: Image) -> list[tuple[int, int]]:
        """Where the search for machine code must not look."""
        header = self._net.struct
        start = self._base + header.MetaDataRva
        if not header.Flags & _IL_ONLY:
            return [(start, start + header.MetaDataSize)]
        entry = next((point.addr for point in image.entry_points), 0)
        stub = range(entry, entry + 6 * image.memory.pointer_size // 4)
        return [(0, stub.start), (stub.stop, 1 << 64)]

    def add_to(self, image: Image, index: Index) -> None:
        methods = {
            _METHOD << 24 | number: self._base + row.Rva
            for number, row in enumerate(self._rows("MethodDef"), 1)
            if row.Rva and row.ImplFlags.miIL
        }
        strings: dict[int, String] = {}
        unreadable = 0
        image.symbols += self._metadata.symbols()
        named = {symbol.addr for symbol in image.symbols}
        for token, addr in methods.items():
            if addr not in named:
                image.symbols.append(Symbol(addr, self._name(token), self._name(token), "function"))
            if addr not in index.blocks:
                unreadable += not self._add_method(image, index, token, methods, strings)
        if entry := methods.get(self._net.struct.EntryPointTokenOrRva):
            image.symbols.append(Symbol(entry, "main", "main", "label"))
        if unreadable:
            index.warnings.append(f"The IL of {unreadable} methods is damaged or encrypted.")
        heap = self._net.user_strings
        bodies = sorted((f.addr, f.addr + f.size) for f in index.functions if f.source == MANAGED)

        def is_code(string: String) -> bool:
            position = bisect_left(bodies, (string.addr + string.size, 0))
            return position > 0 and string.addr < bodies[position - 1][1]

        exact = range(self._base + heap.rva, self._base + heap.rva + heap.sizeof()) if heap else range(0)
        index.strings = sorted(
            [
                *(s for s in index.strings if s.addr not in exact and not is_code(s)),
                *strings.values(),
                *self._unused(strings),
            ],
            key=lambda s: s.addr,
        )
        index.functions.sort(key=lambda function: function.addr)

    def _unused(self, used: dict[int, String]) -> Iterator[String]:
        heap, offset = self._net.user_strings, 1
        while heap and offset < heap.sizeof() and (item := heap.get(offset)) is not None:
            if (string := self._user_string(offset)) and string.addr not in used:
                yield string
            offset += max(item.raw_size, 1)

    def _add_method(
        self, image: Image, index: Index, own: int, methods: dict[int, int], strings: dict[int, String]
    ) -> bool:
        from dncil.cil.body.reader import read_method_body_from_bytes
        from dncil.cil.error import MethodBodyFormatError

        addr = methods[own]
        head = image.memory.integer(addr, 1) or 0
        size = head >> 2 if head & 3 == 2 else image.memory.integer(addr + 4, 4) or 0
        try:
            # Handlers follow the code, and their table is small.
            body = read_method_body_from_bytes(
                bytes(image.memory.view(addr, min(size, _LARGEST_BODY) + 0x4000))
            )
        except (MethodBodyFormatError, ValueError, IndexError):
            return False
        listing, successors = [], {}
        for step in body.instructions:
            at, operand, mnemonic = addr + step.offset, step.operand, step.opcode.name
            constants: tuple[int, ...] = ()
            if mnemonic == "switch" or step.is_br() or step.is_cond_br() or step.is_leave():
                successors[at] = [
                    addr + target for target in (operand if mnemonic == "switch" else [operand])
                ]
                shown = shorten(", ".join(map(hex, successors[at])), 1000)
            elif token := getattr(operand, "value", 0):
                string = self._user_string(token) if token >> 24 == _USER_STRING else None
                if target := string.addr if string else methods.get(token):
                    index.references.append(
                        (at, target, RefKind.CALL if mnemonic in _CALLS else RefKind.ADDRESS, addr)
                    )
                strings |= {string.addr: string} if string else {}
                shown = (
                    hex(target)
                    if target
                    else quoted("")
                    if token >> 24 == _USER_STRING
                    else self._name(token)
                )
            else:
                shown = "" if operand is None else str(operand)
                constants = (
                    (operand % (1 << 64 if mnemonic == "ldc.i8" else 1 << 32),)
                    if isinstance(operand, int)
                    else ()
                )
            listing.append(Instruction(at, step.size, mnemonic, shown, constants))
        if not listing:
            return False
        with suppress(*DAMAGE):
            method = index.methods[addr] = method_of(self._metadata, own, addr, body, self._text)
            index.references += _references(
                method, {step.addr for step in listing if step.operands.startswith("0x")}
            )
        index.listings[addr] = listing
        index.blocks[addr] = _blocks(listing, successors)
        index.functions.append(
            Function(addr, listing[-1].addr + listing[-1].size - addr, "function", MANAGED)
        )
        return True

    def details(self) -> Iterator[Detail]:
        header = self._net.struct
        yield Detail("runtime", f".NET {text(self._net.metadata.struct.Version).rstrip(chr(0))}")
        yield Detail("code", "IL only" if header.Flags & _IL_ONLY else "IL and native")
        for name, table in (("assembly", "Assembly"), ("reference", "AssemblyRef")):
            for row in self._rows(table):
                yield Detail(
                    name,
                    f"{row.Name} {row.MajorVersion}.{row.MinorVersion}.{row.BuildNumber}.{row.RevisionNumber}",
                )
        if header.EntryPointTokenOrRva >> 24 == _METHOD:
            yield Detail("entry", self._name(header.EntryPointTokenOrRva))
        yield from (Detail("mvid", str(row.Mvid)) for row in self._rows("Module"))
        yield Detail("streams", ", ".join(text(name) for name in self._net.metadata.streams))
        yield from (
            Detail("native_import", f"{r.ImportScope.row.Name}!{r.ImportName}") for r in self._rows("ImplMap")
        )
        yield from (Detail("type", _type_name(row)) for row in self._rows("TypeDef"))

    def resources(self) -> Iterator[Detail]:
        for row in self._rows("ManifestResource"):
            if not (row.Implementation and row.Implementation.row_index):
                rva = self._net.struct.ResourcesRva + row.Offset
                offset = self._pe.get_offset_from_rva(rva) + 4
                yield Detail(f".NET/{row.Name}", "", offset=offset, size=self._pe.get_dword_at_rva(rva) or 0)


def _references(method: Method, done: set[int]) -> Iterator[Reference]:
    """To members and types. Those to texts and to plain methods of the assembly are `done`."""
    for op in (op for op in method.code if op.addr not in done):
        kinds = [op.type or (op.member.owner if op.member and op.name == "newobj" else None)]
        while kinds[0] and kinds[0].kind == "array":
            kinds = list(kinds[0].arguments)
        if op.member and op.member.addr:
            kind = RefKind.CALL if op.name in _CALLS else _ACCESSES.get(op.name, RefKind.ADDRESS)
            yield op.addr, op.member.addr, kind, method.member.addr
        if kinds[0] and kinds[0].addr:
            yield op.addr, kinds[0].addr, RefKind.ADDRESS, method.member.addr


def _type_name(row: Any) -> str:
    if not hasattr(row, "TypeName"):
        return "<generic>"
    return ".".join(filter(None, (str(row.TypeNamespace), str(row.TypeName))))


def _blocks(listing: list[Instruction], jumps: dict[int, list[int]]) -> list[Block]:
    starts = {instruction.addr for instruction in listing}
    leaders = {target for targets in jumps.values() for target in targets}
    blocks, first = [], 0
    for position, last in enumerate(listing):
        end = last.addr + last.size
        if last.addr in jumps:
            kind = (
                Exit.JUMP
                if last.mnemonic in _JUMPS
                else Exit.SWITCH
                if last.mnemonic == "switch"
                else Exit.BRANCH
            )
        elif (
            (kind := _ENDINGS.get(last.mnemonic, Exit.FALL)) == Exit.FALL
            and end in starts
            and end not in leaders
        ):
            continue
        onward = [*jumps.get(last.addr, ()), *[end] * (kind in (Exit.FALL, Exit.BRANCH, Exit.SWITCH))]
        successors = tuple(target for target in dict.fromkeys(onward) if target in starts)
        blocks.append(Block(listing[first].addr, end, last.addr, position + 1 - first, kind, successors))
        first = position + 1
    return blocks
