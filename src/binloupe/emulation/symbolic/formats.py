"""printf and scanf over unknown bytes and numbers."""

from typing import Any

from binloupe.emulation.models import Stopped
from binloupe.emulation.models.formats import (
    BASES,
    Arguments,
    converted,
    pieces,
    size_of,
    with_sizes,
)
from binloupe.emulation.symbolic.path import UNLIKELY, Field
from binloupe.emulation.symbolic.process import Cells, PathProcess
from binloupe.emulation.symbolic.terms import (
    Cell,
    Term,
    binary,
    joined,
    made,
    plain,
    resized,
    select,
    sliced,
    term,
)
from binloupe.library.format_strings import SPACE, Conversion

_DIGITS = b"0123456789abcdefghijklmnopqrstuvwxyz"
_ANY_LENGTH = 1 << 16


def _text(p: PathProcess, form: int | bytes) -> bytes:
    return form if isinstance(form, bytes) else bytes(p.memory.text(form))


def printed(p: PathProcess, form: int | bytes, arguments: Arguments, *, shown: bool = False) -> Any:
    """A number that is only `shown` is not worth a fork for each of its lengths, unless the goal may hold it."""
    text = Cells(p.path, [])
    skips_numbers = shown and not any(byte in b"0123456789" for byte in p.path.world.goal.output)
    for piece in pieces(_text(p, form)):
        if isinstance(piece, bytes):
            text += piece
            continue
        piece = with_sizes(p, piece, arguments)
        if piece.kind not in "cdiuxX":
            text += converted(p, piece, arguments)
            continue
        size = 1 if piece.kind == "c" else size_of(p, piece)
        value = resized(joined(p.path.word(p.cpu.raw(place)) for place in arguments.places(size)), size)
        if piece.kind != "c" and skips_numbers and value.op != "Const":
            text += b"?"
            continue
        cells = Cells(p.path, [plain(value)] if piece.kind == "c" else _digits(p, piece, value))
        text += (
            cells.ljust(int(piece.width or 0)) if "-" in piece.flags else cells.rjust(int(piece.width or 0))
        )
    return text


def _digits(p: PathProcess, piece: Conversion, value: Term) -> list[Cell]:
    base, prefix = BASES[piece.kind] or 10, b""
    if piece.kind in "di":
        if p.path.decide(binary("SLess", value, 0), if_true=2):
            value, prefix = made("Neg", value.size, value), b"-"
        else:
            prefix = b"+" if "+" in piece.flags else b" " * (" " in piece.flags)
    elif "#" in piece.flags and p.path.decide(binary("Ne", value, 0)):
        prefix = b"0" + piece.kind.encode()
    padded = int(piece.width or 0) - len(prefix) if "0" in piece.flags and "-" not in piece.flags else 1
    length = max(int(piece.precision or 0), padded, 1)
    while base**length < 256**value.size and p.path.decide(binary("LessEq", base**length, value)):
        length += 1
    cells: list[Cell] = []
    for _ in range(length):
        digit = sliced(binary("And", value, 15) if base == 16 else binary("Mod", value, base), 0, 1)
        first = select(binary("Less", digit, 10), term(0x30), term(0x37 if piece.kind == "X" else 0x57))
        cells.append(plain(binary("Add", digit, first if base == 16 else 0x30)))
        value = binary("Shr", value, 4) if base == 16 else binary("Div", value, base)
    return [*prefix, *reversed(cells)]


def _field_ahead(p: PathProcess, parts: list[bytes | Conversion]) -> Field | None:
    """The number that comes next in a format, if a line break may follow it."""
    first, second, *_ = (
        *(part for part in parts if not isinstance(part, bytes) or part.strip(SPACE)),
        None,
        None,
    )
    if not isinstance(first, Conversion) or first.kind not in "diuxX" or first.width:
        return None
    is_apart = second is None or (isinstance(second, Conversion) and second.kind[0] not in "c[")
    return Field(first.kind, 8 * size_of(p, first)) if is_apart else None


class Reader:
    """Goes through standard input, or through text in memory. Tidy input is tried ahead of the rest."""

    def __init__(self, p: PathProcess, addr: int | None) -> None:
        self._p, self._addr = p, addr
        self.used = 0
        self._ahead: Field | None = None

    def _next(self) -> Cell | None:
        if self._addr is None:
            return self._p.upcoming(_ANY_LENGTH, field=self._ahead)
        cell = self._p.path.cell(self._addr + self.used)
        return None if self._p.path.is_among(cell, [0], if_true=UNLIKELY) else cell

    def _accept(self, members: bytes, *, if_true: int = 0, if_false: int = 0) -> Cell | None:
        cell = self._next()
        if cell is None or not self._p.path.is_among(cell, members, if_true=if_true, if_false=if_false):
            return None
        self.used += 1
        self._p.consumed += self._addr is None
        return cell

    def _skip_spaces(self) -> None:
        rank = 0 if self.used else UNLIKELY
        while self._accept(SPACE, if_true=rank) is not None:
            rank = UNLIKELY

    def number(self, base: int, width: int, ending: int = UNLIKELY) -> Term | None:
        """`ending` is the rank of a number that ends before its line does."""
        self._skip_spaces()
        if isinstance(cell := self._next(), Term) and cell in self._p.path.fields:
            self.used, self._p.consumed = self.used + 1, self._p.consumed + 1
            return resized(cell, 8)
        end = self.used + width
        negative = self._accept(b"-", if_true=3) is not None
        if not negative:
            self._accept(b"+", if_true=UNLIKELY)
        value = None
        if base in (0, 16) and self._accept(b"0", if_true=3) is not None:
            value = term(0, 8)
            base = 16 if self._accept(b"xX", if_true=3) is not None else base or 8
        digits = _DIGITS[: (base := base or 10)]
        while self.used < end:
            rank = UNLIKELY if value is None else ending
            if (cell := self._accept(digits + digits.upper(), if_false=rank)) is None:
                break
            digit = binary("And", cell, 15)
            if base > 10:
                digit = select(binary("LessEq", cell, 0x39), digit, binary("Add", binary("And", cell, 31), 9))
            value = binary("Add", binary("Mul", value or term(0, 8), base), resized(digit, 8))
        return made("Neg", 8, value) if negative and value else value

    def _word(self, piece: Conversion, width: int, ending: int) -> list[Cell]:
        cells: list[Cell] = []
        members = piece.accepted()
        while len(cells) < width and (cell := self._accept(members, if_false=ending)) is not None:
            cells.append(cell)
        return cells

    def scan(self, form: int | bytes, arguments: Arguments) -> int:
        p, stored = self._p, 0
        parts = [part for part in pieces(_text(p, form)) if part]
        counts = any(isinstance(part, Conversion) and part.kind == "n" for part in parts)
        for position, piece in enumerate(parts, 1):
            self._ahead = None if counts else _field_ahead(p, parts[position - 1 :])
            if isinstance(piece, bytes):
                for byte in piece:
                    if byte in SPACE:
                        self._skip_spaces()
                    elif self._accept(bytes([byte]), if_false=UNLIKELY) is None:
                        return stored or -(self._next() is None)
                continue
            if piece.kind == "n":
                p.put(arguments.take(), self.used, size_of(p, piece))
                continue
            width = int(piece.width.lstrip("*") or (1 if piece.kind == "c" else _ANY_LENGTH))
            # Standard input can go on in another line, but text in memory must hold all its fields.
            is_last = position == len(parts) or (
                self._addr is None and not isinstance(parts[position], bytes)
            )
            value = self._field(piece, width, UNLIKELY if is_last else 1)
            if not value:
                return stored or -(self._next() is None)
            if not piece.width.startswith("*"):
                p.memory.write(arguments.take(), value)
                stored += 1
        return stored

    def _field(self, piece: Conversion, width: int, ending: int) -> Any:
        if piece.kind in BASES:
            value = self.number(BASES[piece.kind], width, ending)
            return value is not None and [plain(sliced(value, n, 1)) for n in range(size_of(self._p, piece))]
        if piece.kind[0] not in "sc[":
            raise Stopped("unmodelled", f"Unknown input is read with %{piece.kind}, which is not followed.")
        if piece.kind == "s":
            self._skip_spaces()
        cells = self._word(piece, width, ending)
        return cells and [*cells, *b"\0" * (piece.kind != "c")]
