"""One function's prototype and locals, or one global's type, from a PDB."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import structs

from binloupe.arch import PROCESSORS
from binloupe.formats.debug.definitions import identifier
from binloupe.formats.debug.pdb.directory import MODULE_SHIFT, PROCEDURE, address
from binloupe.formats.debug.pdb.streams import Database, name_at, records
from binloupe.formats.debug.pdb.types import TypeReader
from binloupe.formats.debug.records import Described, Location, NoCType
from binloupe.model.debug import Directory
from binloupe.model.image import Header, Region
from binloupe.types.c_types import CType, Signature

_END, _FRAMEPROC, _BLOCK, _REGISTER, _BPREL, _REGREL = 0x0006, 0x1012, 0x1103, 0x1106, 0x110B, 0x1111
_LOCAL, _IN_REGISTER, _IN_FRAME, _ALWAYS_IN_FRAME, _RELATIVE = 0x113E, 0x1141, 0x1142, 0x1144, 0x1145
_INLINE_SITES, _INLINE_END = (0x114D, 0x115D), 0x114E
_OTHER_SCOPES = (0x1102, 0x1104, 0x1132)
_IS_PARAMETER, _IS_MEMBER = 1, 1
_VIRTUAL_FRAME = 30006
_FRAME = -1
"""In place of a register's number: whichever the procedure uses to reach its frame."""

_Place = tuple[int, int | None, int, int]
"""A register's number, a displacement, a start and an end."""


@dataclass
class _Variable:
    name: str
    index: int
    is_parameter: bool | None
    """The older records do not say."""
    scope: tuple[int, int]
    is_inlined: bool
    places: list[_Place] = field(default_factory=list)


class PdbReader:
    def __init__(
        self, database: Database, header: Header, sections: Sequence[Region], directory: Directory
    ) -> None:
        self._database, self._sections = database, sections
        self._processor = PROCESSORS[header.arch]
        self._registers, self._frame_pointer, self._base_pointer = self._processor.files.codeview
        self._types = TypeReader(database.types, directory, header.arch.pointer_size)
        self._modules: dict[int, bytes] = {}
        self.definitions = self._types.definitions

    def variable(self, key: int) -> CType | None:
        return self.type(key)

    def type(self, key: int) -> CType | None:
        with suppress(NoCType):
            return self._types.of(key)
        return None

    def function(self, key: int) -> Described:
        module, at = divmod(key, 1 << MODULE_SHIFT)
        if module not in self._modules:
            self._modules[module] = self._database.module_symbols(module)
        last, size, index, *place = PROCEDURE.unpack_from(self._modules[module], at + 4)
        start = address(self._sections, *place)
        variables, flags = self._variables(self._modules[module][at:last], (start, start + size))
        prototype, positions = self._prototype(index, variables, (start, start + size))
        found = []
        for variable in variables:
            name, kind = identifier(variable.name), self.variable(variable.index)
            if not name or (variable.is_inlined and variable.is_parameter is not False):
                continue
            position = None if variable.is_inlined else positions.get(variable.name)
            is_parameter = position is not None or bool(variable.is_parameter)
            for number, displacement, first, end in self._used_places(variable, start):
                register = self._register(number, flags, is_parameter)
                if register is not None and (register or displacement):
                    is_exact = displacement is None and variable.is_parameter is not None
                    found.append(Location(name, kind, register, displacement, first, end, is_exact, position))
        return Described(prototype, found)

    def _used_places(self, variable: _Variable, entry: int) -> list[_Place]:
        """MSVC gives a parameter that comes in a register its home slot too, even if that holds something else."""
        if any(displacement is None and start == entry for _, displacement, start, _ in variable.places):
            return [each for each in variable.places if each[1] is None or each[2:] != variable.scope]
        return variable.places

    def _register(self, number: int, flags: int, is_parameter: bool) -> str | None:
        """Empty for the stack pointer at the entry."""
        pointer, for_locals, for_parameters = self._processor.stack_pointer, flags >> 14 & 3, flags >> 16 & 3
        choices = (self._frame_pointer, pointer, self._frame_pointer, self._base_pointer)
        if number == _FRAME:
            register = choices[for_parameters if is_parameter else for_locals] or None
        else:
            register = pointer if number == _VIRTUAL_FRAME else self._registers.get(number)
        if register != pointer or not self._processor.callees_may_pop:
            return register
        # Where arguments are pushed, it stands for a fixed place: the entry's, unless the frame is aligned.
        return "" if choices[for_parameters] == pointer else None

    def _prototype(
        self, index: int, variables: list[_Variable], scope: tuple[int, int]
    ) -> tuple[Signature | None, dict[str, int]]:
        """With each parameter's position, by its name."""
        try:
            signature, positions = self._types.signature(index)
        except NoCType:
            return None, {}
        own = [each for each in variables if not each.is_inlined and each.scope == scope]
        listed = [each for each in own if each.is_parameter] or [e for e in own if e.is_parameter is None]
        listed = [each for each in listed if not each.name.startswith(("__$", "$"))]
        fields = list(signature.parameters)
        pairs = list(zip(listed, positions, strict=False))
        # A parameter that is never used may have no record, and then the order says nothing.
        if len(pairs) < len(positions) or any(self.variable(v.index) != fields[n].type for v, n in pairs):
            # On x86, link-time optimisation then moves the others up.
            if self._processor.callees_may_pop and any(each.is_parameter for each in listed):
                return None, {}
            pairs = [(variable, n) for variable, n in pairs[:1] if variable.name == "this"]
        for variable, position in pairs:
            fields[position] = structs.replace(fields[position], name=identifier(variable.name))
        return structs.replace(signature, parameters=tuple(fields)), {v.name: n for v, n in pairs}

    def _variables(self, data: bytes, whole: tuple[int, int]) -> tuple[list[_Variable], int]:
        """With the flags that say which registers reach the frame."""
        found: list[_Variable] = []
        scopes, flags = [(whole, False)], 0
        for kind, at, end in records(data):
            scope, is_inlined = scopes[-1]
            if kind == _FRAMEPROC:
                (flags,) = struct.unpack_from("<I", data, at + 22)
            elif kind == _BLOCK:
                size, *place = struct.unpack_from("<IIH", data, at + 8)
                start = address(self._sections, *place)
                scopes.append(((start, start + size), is_inlined))
            elif kind in _INLINE_SITES or kind in _OTHER_SCOPES:
                scopes.append((scope, True))
            elif kind in (_END, _INLINE_END):
                scopes.pop()
            elif kind == _LOCAL:
                index, marks = struct.unpack_from("<IH", data, at)
                found.append(
                    _Variable(name_at(data, at + 6), index, bool(marks & _IS_PARAMETER), *scopes[-1])
                )
            elif kind in (_REGISTER, _BPREL, _REGREL):
                name, index, number, displacement = _older_record(kind, data, at)
                found.append(_Variable(name, index, None, *scopes[-1], [(number, displacement, *scope)]))
            elif kind in (_IN_REGISTER, _IN_FRAME, _ALWAYS_IN_FRAME, _RELATIVE) and found:
                found[-1].places += self._places(kind, data[at:end], scope)
        # Optimised code has both kinds of record, and the older kind names a slot whether it is used or not.
        newer = {each.name for each in found if each.is_parameter is not None and not each.is_inlined}
        return [each for each in found if each.is_parameter is not None or each.name not in newer], flags

    def _places(self, kind: int, data: bytes, scope: tuple[int, int]) -> Iterator[_Place]:
        number, displacement, at = _FRAME, None, 4
        if kind == _IN_REGISTER:
            (number,) = struct.unpack_from("<H", data)
        elif kind == _RELATIVE:
            (number, marks, displacement), at = struct.unpack_from("<HHi", data), 8
            if marks & _IS_MEMBER:
                return
        else:
            (displacement,) = struct.unpack_from("<i", data)
        if kind == _ALWAYS_IN_FRAME:
            yield number, displacement, *scope
            return
        offset, section, length = struct.unpack_from("<IHH", data, at)
        origin, done = address(self._sections, offset, section), 0
        for gap, size in (*struct.iter_unpack("<HH", data[at + 8 :]), (length, 0)):
            if origin and done < gap:
                yield number, displacement, origin + done, origin + gap
            done = gap + size


def _older_record(kind: int, data: bytes, at: int) -> tuple[str, int, int, int | None]:
    """The name, type, register and displacement of a variable that stays in one place."""
    if kind == _REGISTER:
        index, number = struct.unpack_from("<IH", data, at)
        return name_at(data, at + 6), index, number, None
    displacement, index, number = struct.unpack_from("<iIH", data, at)
    if kind == _BPREL:
        return name_at(data, at + 8), index, _FRAME, displacement
    return name_at(data, at + 10), index, number, displacement
