"""Decides what each address stands for: a part of an object on the stack, a global, a function or a string."""

from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise

from binloupe.decompiler.c.literals import identifier
from binloupe.decompiler.c.text import Mark
from binloupe.decompiler.c.tree import Expression, Local
from binloupe.decompiler.frame import ENDLESS, Access, direct_accesses, escapes, slot_key
from binloupe.decompiler.types import Type
from binloupe.decompiler.work import Work
from binloupe.ir.values import Value


class Frame:
    """An object starts where an address is taken. It takes in the slots that only a pointer can set or read."""

    def __init__(self, work: Work, parameters: list[Local]) -> None:
        self._work = work
        accesses = sorted(direct_accesses(work.function.blocks), key=lambda access: access[:2])
        taken = escapes(work)
        known = {p.offset: p for p in parameters if p.in_memory and p.offset is not None}
        filled = self._filled() | self._described()
        starts = sorted({*taken, *known, *(access.start for access in accesses)})
        limits = sorted({*work.barriers, 0, ENDLESS})
        reach = _reach(accesses, sorted(taken), limits)
        self.objects: list[Local] = []
        end = -ENDLESS
        for start in starts:
            given = work.given.variable(slot_key(start))
            if start >= end or given or start in known or slot_key(start) in work.given.hints.kept:
                local = known.get(start) or Local(0, start, in_memory=True, given=given)
                kind = local.given or filled.get(start)
                local.size = kind.size if kind else local.size
                self.objects.append(local)
                end = start + local.size
            end = max(end, reach.get(start, start + 1))
            last = self.objects[-1]
            if not last.given and last.position is None:
                last.size = end - (last.offset or 0)
        for local, after in pairwise(self.objects):
            if not local.given and local.position is None:
                local.size = min(local.size, (after.offset or 0) - (local.offset or 0))
        self._starts = [local.offset or 0 for local in self.objects]
        for local, start, following in zip(
            self.objects, self._starts, [*self._starts[1:], ENDLESS], strict=False
        ):
            limit = min(following, limits[bisect_right(limits, start)])
            is_open = start in taken and not local.given and local.position is None and start not in filled
            if (
                is_open
                and limit < ENDLESS
                and (start not in reach or limit - start > max(2 * local.size, 16))
            ):
                local.size = limit - start

    def _described(self) -> dict[int, Type]:
        """The objects of the debug information, unless several take turns in one place."""
        entries = [
            (e.offset, e.type) for e in self._work.given.hints.locals if e.offset is not None and e.type
        ]
        kinds = dict(entries)
        alone = kinds.keys() - {offset for offset, kind in entries if kinds[offset] != kind}
        return {offset: kind for offset in alone if (kind := self._work.given.types.of(kinds[offset])).size}

    def _filled(self) -> dict[int, Type]:
        """The structures that declared functions are given the address of."""
        found = {}
        for site in self._work.sites:
            for argument, value in zip(site.signature.arguments, site.call.args[1:], strict=False):
                kind = argument.type.target if argument.type and argument.type.kind == "pointer" else None
                if value.op == "Address" and kind and kind.kind == "record" and kind.size:
                    found[value.number] = kind
        return found

    def address(self, offset: int) -> Expression:
        local = self.objects[bisect_right(self._starts, offset) - 1]
        return Expression("Address", self._work.context.word, value=offset - (local.offset or 0), local=local)


def _reach(accesses: list[Access], taken: list[int], limits: list[int]) -> dict[int, int]:
    """For each start, the least that its object must reach up to."""
    reach: dict[int, int] = {}
    kinds: defaultdict[int, set[str]] = defaultdict(set)
    for start, end, effect in accesses:
        reach[start] = end
        kinds[start].add(effect.op)
    for start, end in list(reach.items()):
        position = bisect_right(taken, start) - 1
        if len(kinds[start]) == 1 and position >= 0 and start < limits[bisect_right(limits, taken[position])]:
            reach[taken[position]] = max(end, reach.get(taken[position], end))
    return reach


class Symbols:
    def __init__(self, work: Work) -> None:
        self._context, self._given = work.context, work.given
        self._program = work.context.program
        self.globals: dict[tuple[int, bool], Local] = {}

    def address(self, value: Value) -> Expression:
        addr = value.number
        if value.op == "Import":
            imported = self._program.import_slots[addr]
            if not imported.is_data:
                return Expression("Import", value.size, value=addr)
            local = self._global(addr, imported.name, self._variable_type(imported.name), is_imported=True)
            return Expression("Address", value.size, value=0, local=local)
        if self.function(addr):
            return Expression("Global", value.size, value=addr)
        local = self._holder(addr)
        return Expression("Address", value.size, value=addr - (local.addr or 0), local=local)

    def _holder(self, addr: int) -> Local:
        if typed := self._given.data_around(addr):
            name = self._program.name_at(typed[0])
            return self._global(typed[0], name.name if name else "", typed[1])
        name = self._program.name_around(addr)
        if name and name.kind != "function" and (name.kind != "import" or self._context.import_at(name.addr)):
            return self._global(name.addr, name.name, self._variable_type(name.name))
        return self._global(addr, "", None)

    def _variable_type(self, name: str) -> Type | None:
        kind = self._context.library.variable(name)
        return self._given.types.of(kind) if kind else None

    def _global(self, addr: int, name: str, kind: Type | None, *, is_imported: bool = False) -> Local:
        if (addr, is_imported) not in self.globals:
            self.globals[addr, is_imported] = Local(
                kind.size if kind else 0, addr=addr, is_imported=is_imported, in_memory=True, given=kind,
                name=identifier(name) if name else f"g_{addr:x}",
            )  # fmt: skip
        return self.globals[addr, is_imported]

    def mark(self, local: Local) -> Mark:
        if local.addr is None:
            return Mark(local.name, "variable", local.key)
        ref = self._program.import_slots[local.addr].addr if local.is_imported else None
        return Mark(local.name, "global", ref or local.addr)

    def imported(self, slot: int) -> Mark:
        entry = self._program.import_slots[slot]
        return Mark(identifier(entry.name), "function", entry.addr or slot)

    def callee(self, addr: int) -> Mark:
        addr &= ~self._context.processor.mode_bit
        name = self._program.name_at(addr)
        return Mark(identifier(name.name) if name else f"sub_{addr:x}", "function", addr)

    def function(self, addr: int) -> Mark | None:
        return self.callee(addr) if self._program.function(addr & ~self._context.processor.mode_bit) else None
