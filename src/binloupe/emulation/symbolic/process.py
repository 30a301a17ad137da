"""The emulator's process, seen through a path, so that the emulator's models can run on it."""

from collections.abc import Iterable, Iterator
from typing import Any

from binloupe.emulation.cpu import Cpu, Place
from binloupe.emulation.memory import AddressSpace
from binloupe.emulation.models import Process, Stopped
from binloupe.emulation.symbolic.path import UNLIKELY, Field, Path
from binloupe.emulation.symbolic.terms import Cell, Number, equal, ordering, plain, resized, term
from binloupe.ir.code import Variable

MOST_LINES = 4
_LARGEST = 1 << 20


class Cells:
    """As much of `bytes` as the models need that move text about or search it."""

    def __init__(self, path: Path, cells: Iterable[Cell]) -> None:
        self._path, self._cells = path, list(cells)

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, part: slice) -> "Cells":
        return Cells(self._path, self._cells[part])

    def __add__(self, other: Iterable[Cell]) -> "Cells":
        return Cells(self._path, [*self, *other])

    def __mul__(self, times: int) -> "Cells":
        _check_size(times)
        return Cells(self._path, self._cells * times)

    def __bytes__(self) -> bytes:
        return bytes(self._path.concrete(cell, "some text", 1) for cell in self)

    def __ne__(self, other: object) -> bool:
        assert isinstance(other, bytes)
        return len(self) != len(other) or not self._has_at(0, other)

    def _has_at(self, at: int, wanted: Iterable[Cell]) -> bool:
        return all(
            self._path.is_among(self._cells[n], [cell])
            if isinstance(cell, int)
            else self._path.decide(equal(self._cells[n], cell))
            for n, cell in enumerate(wanted, at)
        )

    def find(self, wanted: "int | Cells") -> int:
        cells = list(wanted) if isinstance(wanted, Cells) else [wanted]
        return next((at for at in range(len(self) - len(cells) + 1) if self._has_at(at, cells)), -1)

    def rfind(self, wanted: int) -> int:
        return next((at for at in reversed(range(len(self))) if self._has_at(at, [wanted])), -1)

    def lstrip(self, members: "bytes | Cells") -> "Cells":
        listed = bytes(members)
        return self[
            next((n for n, cell in enumerate(self) if not self._path.is_among(cell, listed)), len(self)) :
        ]

    def removesuffix(self, end: bytes) -> "Cells":
        return (
            self[: -len(end)] if len(self) >= len(end) and self._has_at(len(self) - len(end), end) else self
        )

    def ljust(self, width: int, filler: bytes = b" ") -> "Cells":
        return self + filler * (width - len(self))

    def rjust(self, width: int) -> "Cells":
        return Cells(self._path, [*b" " * (width - len(self)), *self])


class _Memory:
    def __init__(self, path: Path, real: AddressSpace, transparent: bool) -> None:
        self._path, self._transparent = path, transparent
        self.rights, self.map, self.filler = real.rights, real.map, None

    def _given(self, cells: Iterable[Cell]) -> Any:
        found = Cells(self._path, cells)
        return found if self._transparent else bytes(found)

    def read(self, addr: int, size: int) -> Any:
        _check_size(size)
        return self._given(map(self._path.cell, range(addr, addr + size)))

    peek = read

    def text(self, addr: int, width: int = 1, limit: int = _LARGEST) -> Any:
        cells: list[Cell] = []
        while len(cells) < limit * width:
            unit = [self._path.cell(addr + len(cells) + n) for n in range(width)]
            if all(self._path.is_among(cell, [0], if_true=UNLIKELY) for cell in unit):
                break
            cells += unit
        return self._given(cells) if width == 1 else bytes(Cells(self._path, cells))

    def write(self, addr: int, data: bytes | Cells, *, force: bool = False) -> None:
        _check_size(len(data))
        if not force:
            self._path.check_write(addr, len(data))
        self._path.memory.put(addr, data)

    def integer(self, addr: int, size: int) -> int:
        return self._path.concrete(self._path.load(addr, size), "an argument")

    def write_integer(self, addr: int, value: Number, size: int) -> None:
        self._path.store(addr, plain(resized(value, size)), size)

    def clear(self, start: int, size: int) -> None:
        self._path.memory.clear(range(start, start + size))


def _check_size(size: int) -> None:
    if size > _LARGEST:
        raise Stopped("unmodelled", f"A library call moves {size} bytes, which is too many to follow.")


class PathCpu(Cpu):
    def __init__(self, path: Path, memory: Any) -> None:
        vars(self).update(vars(path.world.session.cpu))
        self._path, self._memory = path, memory

    def _cell(self, name: str) -> Variable:
        lifter = self._path.world.lifter
        return lifter.registers.cell(lifter.processor.aliases.get(name, name))

    def raw(self, place: Place) -> Any:
        if isinstance(place, str):
            return self._path.values.get(self._cell(place), 0)
        return self._path.load(place, self.word)

    def __getitem__(self, name: str) -> int:
        return self._path.concrete(self.raw(name), "an argument")

    def __setitem__(self, name: str, value: Number) -> None:
        cell = self._cell(name)
        self._path.values[cell] = plain(resized(value, cell.size))

    def give_double(self, value: float) -> None:
        raise Stopped(
            "unmodelled", "A library function gives a floating-point number, which is not followed."
        )


class PathProcess(Process):
    """A transparent one hands its models `Cells` for bytes. Any other fixes whatever they read."""

    cpu: PathCpu

    def __init__(self, path: Path, *, transparent: bool) -> None:
        earlier = vars(path.process)
        vars(self).update({k: v.copy() if isinstance(v, dict | list) else v for k, v in earlier.items()})
        memory: Any = _Memory(path, path.world.session.memory, transparent)
        self.path, self.memory, self.cpu = path, memory, PathCpu(path, memory)
        self.printed: list[Cell] = list(earlier.get("printed", self.output))
        self.invoke, self.missed = self._refuse_callback, path.world.session.process.missed

    def _refuse_callback(self, _function: int, _arguments: list[int]) -> int:
        raise Stopped("unmodelled", "A library function calls back into the program, which is not followed.")

    def print(self, data: Any) -> int:
        self.printed += data
        return len(data)

    def upcoming(self, wanted: int, lines: int = MOST_LINES, field: Field | None = None) -> Cell | None:
        """The next byte of standard input, for a reader that would go on to take `wanted` of them.
        If it is about to read a `field`, that may come whole, as one wide cell."""
        at = self.consumed - len(self.stdin)
        if at < 0:
            return self.stdin[self.consumed]
        if at == len(self.path.stdin) and not self.path.ended:
            raise self.path.need_input(wanted, lines, field)
        return self.path.stdin[at] if at < len(self.path.stdin) else None

    def _take(self, size: int, ending: bytes = b"") -> Any:
        cells: list[Cell] = []
        while len(cells) < size:
            # A file that is read in bulk is taken to have one line, since each more multiplies the paths.
            cell = self.upcoming(size - len(cells), MOST_LINES if ending or size == 1 else 1)
            if cell is None:
                self.path.world.ran_out_of_lines |= self.path.lines >= MOST_LINES
                self.note_end()
                break
            self.consumed += 1
            cells.append(cell)
            if ending and self.path.is_among(cell, ending, if_true=UNLIKELY * (ending == b"\n")):
                break
        return Cells(self.path, cells)

    def take(self, size: int) -> Any:
        return self._take(size)

    def take_line(self, size: int, ending: bytes = b"\n") -> Any:
        return self._take(size, ending)

    def letter(self, position: int) -> Any:
        return Cells(self.path, [self.raw_argument(position, 1)])

    def order(self, first: Any, second: Any) -> Any:
        pairs = [*zip(first, second, strict=False), (len(first) > len(second), len(first) < len(second))]
        return ordering([(term(one), term(other)) for one, other in pairs], self.cpu.word)

    def raw_argument(self, position: int, size: int = 4) -> Number:
        return plain(resized(self.cpu.raw(self.cpu.place_of(position)), size))
