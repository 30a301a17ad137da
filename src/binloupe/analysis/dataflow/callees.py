"""What a call leads to, by the names that the user sees."""

from collections.abc import Callable
from typing import NamedTuple

from binloupe.library.effects import Known, known
from binloupe.model.annotations import Role
from binloupe.model.index import RefKind
from binloupe.model.resolved import Resolved
from binloupe.store.annotated import AnnotatedProgram

ApiAt = Callable[[int], Resolved | None]
Marks = tuple[tuple[int, Role], ...]
"""The user's, by argument from 0. The result is `RESULT`."""
_LONGEST_CHAIN = 4


class Callee(NamedTuple):
    name: str
    addr: int | None
    """Only if its code is in the program."""
    marks: Marks = ()

    @property
    def known(self) -> Known | None:
        return known(self.name)

    def marked(self, role: Role) -> list[int]:
        return [position for position, given in self.marks if given == role]


INDIRECT = Callee("an indirect call", None)


def callee_at(program: AnnotatedProgram, addr: int, api_at: ApiAt) -> Callee:
    if pointer := api_at(addr):
        return Callee(pointer.api, None, marks_of(program, addr))
    for _ in range(_LONGEST_CHAIN):
        if imported := program.import_slots.get(addr):
            name = imported.raw if known(imported.raw) and not known(imported.name) else imported.name
            return Callee(name, None, marks_of(program, addr))
        if not (function := program.function(addr)) or function.target is None:
            break
        addr = function.target
    return Callee(
        (function and function.name) or f"sub_{addr:x}", addr if function else None, marks_of(program, addr)
    )


def marks_of(program: AnnotatedProgram, addr: int) -> Marks:
    if not program.annotations.has("taint"):
        return ()
    places = (addr, *program.import_places.get(addr, ()))
    marks = {
        int(key) - 1: role for place in places for key, role in program.annotations.at("taint", place).items()
    }
    return tuple(sorted(marks.items()))


def callees_in(
    program: AnnotatedProgram, function: int, api_at: ApiAt, pointers: list[Resolved]
) -> dict[int, Callee]:
    """By the address that stands for each, and by the negated address of each instruction that calls one."""
    found = {function: callee_at(program, function, api_at)}
    found |= {pointer.addr: callee_at(program, pointer.addr, api_at) for pointer in pointers}
    for part in (function, *(fragment.addr for fragment in program.fragments(function))):
        for source, target, kind, _ in program.references_of(part):
            if target not in found and (target in program.import_slots or program.function(target)):
                found[target] = callee_at(program, target, api_at)
            if kind <= RefKind.JUMP and target in found:
                found.setdefault(-source, found[target])
    return found
