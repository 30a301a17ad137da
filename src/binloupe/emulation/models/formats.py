"""The formats of printf and scanf, and where their arguments are."""

import re
import struct
from collections.abc import Iterator
from typing import Self

from binloupe.emulation.cpu import Place
from binloupe.emulation.models.process import Process, Stopped
from binloupe.emulation.models.strings import decode_wide, parse_integer
from binloupe.library.format_strings import SPACE, Conversion, split_format

BASES = {"d": 10, "u": 10, "i": 0, "o": 8, "x": 16, "X": 16, "p": 16}
_REAL = re.compile(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_WIDEST = 1 << 20


def size_of(p: Process, piece: Conversion) -> int:
    return piece.size(p.long, p.cpu.word)


def pieces(form: bytes) -> Iterator[bytes | Conversion]:
    for piece in split_format(form.decode("latin-1")):
        if isinstance(piece, str):
            yield piece.encode("latin-1")
        elif piece.position or piece.length == "m":
            what = "numbers its arguments" if piece.position else "has %m"
            raise Stopped("unmodelled", f"A format that {what} has no model.")
        else:
            yield b"%" if piece.kind == "%" else piece


class Arguments:
    """Those that follow a format."""

    def __init__(self, p: Process, words: list[Place], floats: list[Place] | None, stack: int) -> None:
        """With no `floats`, they travel as integers do."""
        self._cpu, self._words, self._floats, self._stack = p.cpu, words, floats, stack

    @classmethod
    def after(cls, p: Process, fixed: int) -> Self:
        cpu = p.cpu
        stack = cpu.sp + cpu.first_stacked + cpu.word * max(fixed - len(cpu.argument_registers), 0)
        if cpu.convention.variadic == "stack":
            return cls(p, [], None, stack)
        floats: list[Place] = list(map(cpu.float_register, range(8)))
        is_apart = cpu.convention.variadic == "same" and cpu.convention.floats
        return cls(p, [*cpu.argument_registers[fixed:]], floats if is_apart else None, stack)

    @classmethod
    def single(cls, p: Process, place: Place) -> Self:
        return cls(p, [place], None, 0)

    @classmethod
    def listed(cls, p: Process, va_list: int) -> Self:
        if p.cpu.convention.records == "pointer":
            # 32-bit PowerPC counts the registers of each kind that are used up.
            word, real, stack, saved = struct.unpack(">BBxxII", p.memory.read(va_list, 12))
            reals: list[Place] = [*range(saved + 32 + 8 * real, saved + 96, 8)]
            return cls(
                p,
                [*range(saved + 4 * word, saved + 32, 4)],
                reals if p.cpu.convention.floats else None,
                stack,
            )
        if not (layout := p.cpu.convention.va_list):
            return cls(p, [], None, va_list)
        if layout.counts_up:
            word, real, stack, saved = struct.unpack("<IIQQ", p.memory.read(va_list, 24))
            return cls(
                p, [*range(saved + word, saved + 48, 8)], [*range(saved + real, saved + 176, 16)], stack
            )
        stack, words, top, word, real = struct.unpack("<QQQii", p.memory.read(va_list, 32))
        word, real = max(word, -64), max(real, -128)
        return cls(p, [*range(words + word, words, 8)], [*range(top + real, top, 16)], stack)

    def place(self, *, floating: bool = False) -> Place:
        if queue := self._floats if floating and self._floats is not None else self._words:
            return queue.pop(0)
        self._stack += self._cpu.word
        return self._stack - self._cpu.word

    def places(self, size: int, *, floating: bool = False) -> list[Place]:
        """The low word first."""
        if size <= self._cpu.word:
            return [self.place(floating=floating)]
        convention = self._cpu.convention
        if floating and self._floats:
            place = self._floats.pop(0)
            return [place] if isinstance(place, str) else [*convention.low_first([place, place + 4])]
        is_paired = (convention.even_pairs or convention.records == "flattened") and size == 8
        if is_paired and (len(self._words) % 2 if self._words else self._stack % 8):
            self.place()
        return [*convention.low_first([self.place(), self.place()])]

    def take(self, size: int = 0, *, floating: bool = False) -> int:
        size = size or self._cpu.word
        words = map(self._cpu.fetch, self.places(size, floating=floating))
        return sum(word << 32 * n for n, word in enumerate(words)) % (1 << 8 * size)


def printed(p: Process, form: bytes, arguments: Arguments, *, wide: bool = False) -> bytes:
    """Wide text comes and goes as UTF-8."""
    text = bytearray()
    for piece in pieces(form):
        if isinstance(piece, bytes):
            text += piece
        elif piece.kind == "n":
            p.put(arguments.take(), len(text), size_of(p, piece))
        else:
            text += converted(p, with_sizes(p, piece, arguments), arguments, wide=wide)
    return bytes(text)


def with_sizes(p: Process, piece: Conversion, arguments: Arguments) -> Conversion:
    """With numbers in place of its stars."""
    if piece.width.startswith("*"):
        width = p.cpu.signed(arguments.take(4), 4)
        piece = piece._replace(flags=piece.flags + "-" * (width < 0), width=str(min(abs(width), _WIDEST)))
    if piece.precision == "*":
        precision = p.cpu.signed(arguments.take(4), 4)
        piece = piece._replace(precision=None if precision < 0 else str(min(precision, _WIDEST)))
    return piece


def converted(p: Process, piece: Conversion, arguments: Arguments, *, wide: bool = False) -> bytes:
    _, flags, width, precision, length, kind = piece
    flags = flags.replace("'", "")
    if kind in "eEfFgG" and length != "L":
        (real,) = struct.unpack("<d", arguments.take(8, floating=True).to_bytes(8, "little"))
        shown: str = f"%{flags}{width}{'' if precision is None else '.' + precision}{kind}" % real
        return shown.encode()
    if kind in BASES:
        text = _integer(p, piece, arguments.take(size_of(p, piece)))
    elif kind in "cCsS":
        # In a wide format, Windows swaps the meanings of %s and %S.
        is_wide = length in ("l", "w") or (length != "h" and kind.isupper() != (wide and p.windows))
        value, limit = arguments.take(), _WIDEST if precision is None else int(precision or 0)
        if kind in "cC":
            text = chr(value & 0xFFFF).encode(errors="replace") if is_wide else bytes([value & 0xFF])
        elif not value:
            text = b"(null)"
        else:
            text = p.memory.text(value, p.wide if is_wide else 1, limit)
            text = decode_wide(p, text).encode() if is_wide else text
    else:
        raise Stopped("unmodelled", f"The conversion %{length}{kind[0]} has no model.")
    return text.ljust(int(width or 0)) if "-" in flags else text.rjust(int(width or 0))


def _integer(p: Process, piece: Conversion, value: int) -> bytes:
    _, flags, width, precision, _, kind = piece
    if kind == "p":
        return (f"{value:0{2 * p.cpu.word}X}" if p.windows else hex(value) if value else "(nil)").encode()
    prefix = ""
    if kind in "di":
        value = p.cpu.signed(value, size_of(p, piece))
        prefix = "-" if value < 0 else "+" if "+" in flags else " " * (" " in flags)
    elif "#" in flags and value:
        prefix = {"x": "0x", "X": "0X", "o": "0"}.get(kind, "")
    digits = format(abs(value), kind if kind in "xXo" else "d")
    if precision is not None:
        digits = digits.lstrip("0").rjust(int(precision or 0), "0")
    elif "0" in flags and "-" not in flags:
        digits = digits.rjust(int(width or 0) - len(prefix), "0")
    return (prefix + digits).encode()


def scanned(p: Process, text: bytes, form: bytes, arguments: Arguments) -> tuple[int, int]:
    """What scanf returns, and how much of the text it has used."""
    at = stored = 0

    def past_spaces() -> int:
        return len(text) - len(text[at:].lstrip(SPACE))

    for piece in pieces(form):
        if isinstance(piece, bytes):
            for letter in piece:
                if letter not in SPACE and text[at : at + 1] != bytes([letter]):
                    return stored or -(at == len(text)), at
                at = past_spaces() if letter in SPACE else at + 1
            continue
        if piece.kind == "n":
            p.put(arguments.take(), at, size_of(p, piece))
            continue
        at = at if piece.kind[0] in "c[" else past_spaces()
        width = int(piece.width.lstrip("*") or (1 if piece.kind == "c" else len(text)))
        value, used = _scanned_value(p, piece, text[at : at + width])
        if not used:
            return stored or -(at == len(text)), at
        at += used
        if not piece.width.startswith("*"):
            p.memory.write(arguments.take(), value)
            stored += 1
    return stored, at


def _scanned_value(p: Process, piece: Conversion, text: bytes) -> tuple[bytes, int]:
    if piece.kind in BASES:
        number, used = parse_integer(text, BASES[piece.kind])
        return (number % (1 << 8 * size_of(p, piece))).to_bytes(size_of(p, piece), p.cpu.order), used
    if piece.kind in "eEfFgG":
        found = _REAL.match(text)
        if found and (piece.length or abs(float(found[0])) < 3e38):
            return struct.pack(
                p.machine.program.memory.order_mark + ("d" if piece.length else "f"), float(found[0])
            ), found.end()
        return b"", 0
    used = len(text) - len(text.lstrip(piece.accepted()))
    return text[:used] + b"\0" * (piece.kind != "c"), used
