"""Decides which addresses are written as literals. A literal is a copy, so that a table must not become one."""

import re
from itertools import pairwise

from binloupe.decompiler.c.folding import extent_of
from binloupe.decompiler.c.literals import Literal, quote, text_at
from binloupe.decompiler.c.places import summands
from binloupe.decompiler.c.text import Mark
from binloupe.decompiler.c.tree import Expression, Local, Statement, bodies, parts_of
from binloupe.decompiler.context import Context
from binloupe.decompiler.types import Type
from binloupe.index.go_rust_strings import template
from binloupe.ir.evaluate import COMPARISONS
from binloupe.model.plausible_text import is_plausible
from binloupe.model.text import shorten
from binloupe.store.program import Program

_LONGEST, _WIDEST_ENTRY, _LONGEST_COUNTED, _LONGEST_REMARK = 0x400, 8, 0x2000, 200
_STACK = Local(0)
_CONTROL = re.compile(r"\\(?!033\[)[0-3][0-7][0-7]")
"""What makes bytes more likely a table than text."""


class Strings:
    def __init__(
        self, context: Context, body: list[Statement], nodes: list[Expression], code_page: str = ""
    ) -> None:
        self._context, self._program, self._code_page = context, context.program, code_page
        self._tables = _table_addresses(context.program, nodes)
        self._is_counted = any(map(_address, nodes)) and context.has_counted_strings
        self._lengths = _lengths(body, nodes, context.word) if self._is_counted else {}
        self._numbers = {node.value for node in nodes if node.op == "Const"} if self._is_counted else set()

    def literal(self, node: Expression, target: Type, *, is_declared: bool) -> tuple[Mark, int] | None:
        """With the size of its characters. `target` is what the address is taken to point to."""
        local, addr = node.local, _address(node)
        region = self._context.region(addr) if addr else None
        if (
            not (local and addr and region)
            or local.is_imported
            or local.given
            or (region.writable and not region.executable)
        ):
            return None
        if self._is_counted and not is_declared:
            return self._counted(addr, self._lengths.get(node))
        if target.size > 1 and not target.is_character:
            return None
        found = text_at(self._program, addr, unit=target.size * (is_declared and target.is_character))
        if found is None and not is_declared and self._context.header.os != "windows":
            found = _wide_text(self._program, addr)
        if self._code_page and (found is None or found.unit == 1):
            found = _in_code_page(self._program, addr, self._code_page, is_known=found is not None) or found
        if found is None or not self._tables.isdisjoint(range(addr, addr + len(found.text) * found.unit + 1)):
            return None
        text = quote(found.text, wide=found.unit > 1)
        if not is_declared and (
            (found.unit == 1 and _is_first_entry(self._program, addr)) or _CONTROL.search(text)
        ):
            return None
        return Mark(text, "string", addr), found.unit

    def _counted(self, addr: int, length: int | None) -> tuple[Mark, int] | None:
        """Only where the function has its length too."""
        if length is None:
            indexed = self._program.string_at(addr)
            length = indexed.size if indexed and indexed.addr == addr and indexed.size in self._numbers else 0
        text = self._text(addr, length)
        return (Mark(quote(text), "string", addr), 1) if text else None

    def _text(self, addr: int, length: int) -> str:
        data = bytes(self._program.memory.view(addr, length)) if length < _LONGEST_COUNTED else b""
        text = data.decode(errors="replace")
        is_text = (
            len(data) == length and "\ufffd" not in text and re.sub(r"[\s\x1b]|\0$", "", text).isprintable()
        )
        return text if is_text and text != "\0" else ""

    def remark(self, node: Expression) -> str:
        """The text behind a constant pair of a pointer and a length, one of Rust's templates, or a CFString."""
        addr, word, memory = _address(node), self._context.word, self._program.memory
        region = self._context.region(addr) if addr else None
        if addr and region and region.name == "__cfstring":
            text = self._text(
                memory.integer(addr + 2 * word, word) or 0, memory.integer(addr + 3 * word, word) or 0
            )
            return f"@{_in_comment(text)}" if text else ""
        region = region if self._is_counted else None
        if (
            not addr
            or region is None
            or (region.writable and "rel.ro" not in region.name and region.name != "__const")
        ):
            return ""
        pointer, length = memory.integer(addr, word) or 0, memory.integer(addr + word, word) or 0
        text = self._text(pointer, length) if pointer in memory else ""
        if not text and not self._context.is_go and (pieces := template(memory, addr)):
            text = "{}".join(self._text(*piece) for piece in pieces) + "{}" * bool(
                memory.integer(sum(pieces[-1]), 1)
            )
            text = "{}" * (pieces[0][0] > addr + 1) + text
        return _in_comment(text) if text else ""


def _in_comment(text: str) -> str:
    return quote(shorten(text, _LONGEST_REMARK)).replace("*/", "*\\057")


def _lengths(body: list[Statement], nodes: list[Expression], word: int) -> dict[Expression, int]:
    """For each address, the number that goes with it: the next argument or result, or the next word in memory."""
    pairs = [pair for node in nodes if node.op == "Call" for pair in pairwise(node.operands[1:])]
    pairs += [pair for node in nodes if node.op == "Concat" for pair in pairwise(parts_of(node))]
    for sequence in bodies(body):
        stores = [s.expression.operands for s in sequence if s.expression and s.expression.op == "Assign"]
        values = {_place(target): value for target, value in stores if target.op == "Load"}
        pairs += [
            (value, values[base, at + word])
            for (base, at), value in values.items()
            if base and (base, at + word) in values
        ]
    found = {}
    for pointer, length in pairs:
        length = length.operands[0] if length.op in ("ZExt", "SExt") else length
        if pointer.op == length.op == "Select" and pointer.operands[0].equals(length.operands[0]):
            pairs += zip(pointer.operands[1:], length.operands[1:], strict=True)
        elif pointer.op == "Address" and length.integer:
            found[pointer] = length.integer
    return found


def _place(load: Expression) -> tuple[Local | None, int]:
    """Objects on the stack all count from one base, since a pair may lie across two."""
    base, offset = extent_of(load)
    return (
        (_STACK, base.offset + offset)
        if base and base.in_memory and base.offset is not None
        else (base, offset)
    )


def _table_addresses(program: Program, nodes: list[Expression]) -> set[int]:
    """Those that a pointer is compared with, and those from which it may walk on past the end of the text."""
    found = {
        addr for node in nodes if node.op in COMPARISONS for addr in map(_address, node.operands) if addr
    }
    assignments = [node.operands for node in nodes if node.op == "Assign" and node.operands[0].variable]
    sums = [
        (target, [term.variable for term, _ in summands(value)[0]])
        for target, value in assignments
        if value.op == "Add"
    ]
    walking = {local for target, terms in sums if any(terms) for local in (target.local, *terms)}
    for target, value in assignments:
        for addr in map(_address, value.operands[1:] if value.op == "Select" else [value]):
            if addr and target.local in walking and _goes_on(program, addr):
                found.add(addr)
    for node in nodes:
        for value, count in (
            zip(node.operands[1:], node.operands[2:], strict=False) if node.op == "Call" else ()
        ):
            if (addr := _address(value)) and _is_longer(program, addr, count.integer or 0):
                found.add(addr)
    return found


def _wide_text(program: Program, addr: int) -> Literal | None:
    """UTF-32, which the index does not look for."""
    found = text_at(program, addr, unit=4) if not addr % 4 else None
    return (
        found if found and len(found.text) > 3 and found.text.isascii() and is_plausible(found.text) else None
    )


def _in_code_page(program: Program, addr: int, code_page: str, *, is_known: bool) -> Literal | None:
    """Text that is not UTF-8. Unless it `is_known` to be text, it must be words."""
    data = bytes(program.memory.view(addr, _LONGEST_COUNTED)).partition(b"\0")[0]
    text = data.decode(code_page, "replace")
    if "\ufffd" in text or "\ufffd" not in data.decode(errors="replace"):
        return None
    is_words = "".join(text.split()).isprintable() and sum(map(str.isalpha, text)) > max(len(text) // 2, 1)
    return Literal(text, 1) if is_known or is_words else None


def _address(node: Expression) -> int | None:
    return node.local.addr + node.value if node.op == "Address" and node.local and node.local.addr else None


def _goes_on(program: Program, addr: int) -> bool:
    text, _, rest = bytes(program.memory.view(addr, _LONGEST)).partition(b"\0")
    return bool(rest[:1].strip(b"\0")) and not program.references_to(addr + len(text) + 1)


def _is_first_entry(program: Program, addr: int) -> bool:
    """Whether a short text is rather a small number, which others follow that nothing refers to."""
    data = bytes(program.memory.view(addr, 2 * _WIDEST_ENTRY))
    length = data.find(b"\0")
    following = len(data) - len(data[length:].lstrip(b"\0"))
    is_entry = 0 <= length < 3 and following in (2, 4, _WIDEST_ENTRY) and not addr % following
    return (
        is_entry
        and not data[following + 2 : following + 4].strip(b"\0")
        and not program.references_to(addr + following)
    )


def _is_longer(program: Program, addr: int, count: int) -> bool:
    """Whether the number that is passed with it is the length of bytes that go on past a zero."""
    data = bytes(program.memory.view(addr, count)) if 0 < count < _LONGEST else b""
    is_wide = not data[1:2].strip(b"\0") and not data[3:4].strip(b"\0")
    return b"\0" in data.rstrip(b"\0") and not is_wide and not program.references_to(addr + 1, addr + count)
