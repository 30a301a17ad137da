"""The APIs behind global pointers: those that the program looks up, and those that the user has named."""

import re
from collections.abc import Callable
from functools import cached_property

from binloupe.analysis.resolved_calls.calls import calls_through
from binloupe.analysis.resolved_calls.fillers import Fillers
from binloupe.model.index import RefKind
from binloupe.model.resolved import Resolved
from binloupe.store.annotated import AnnotatedProgram

_PREFIXES = re.compile(r"(?:g_|__imp_)?(?:(?:l?pfn|p|fp|fn|ptr)(?:_|(?=[A-Z])))?")


class Pointers:
    """Lives for one call. It asks a worker only about a pointer that a look-up may fill."""

    def __init__(self, program: AnnotatedProgram, infer: Callable[[], list[Resolved]]) -> None:
        self._program, self._infer = program, infer
        self._fillers = Fillers(program.indexed)
        self._known: dict[int, Resolved | None] = {}
        self._elements: dict[int, dict[int, int]] = {}

    @cached_property
    def _inferred(self) -> dict[int, Resolved]:
        return {found.addr: found for found in self._infer()}

    @cached_property
    def _all_inferred(self) -> dict[int, Resolved]:
        return self._inferred if self._fillers.all() else {}

    def at(self, addr: int) -> Resolved | None:
        if addr not in self._known:
            is_likely = self._fillers.may_fill(addr)
            self._known[addr] = self._named(addr) or (self._inferred.get(addr) if is_likely else None)
        return self._known[addr]

    def _named(self, addr: int) -> Resolved | None:
        """A number may well be called `socket` or `time`, so the code must call through it."""
        program = self._program
        name = program.annotations.get("name", addr)
        if not name or not self._fillers.is_variable(addr) or program.function_at(addr):
            return None
        if not any(calls_through(program, reference) for reference in program.references_to(addr)):
            return None
        from binloupe.library.type_library import type_library

        spellings = name, name.removeprefix("g_"), _PREFIXES.sub("", name, count=1)
        api = next((each for each in spellings if each in type_library(program.header).functions), None)
        return Resolved(addr, api, "named by the user") if api else None

    @cached_property
    def all(self) -> list[Resolved]:
        named = filter(None, (self._named(addr) for addr, _, _ in self._program.annotations.all("name")))
        found = self._all_inferred | {each.addr: each for each in named}
        return [found[addr] for addr in sorted(found)]

    def used_by(self, function: int) -> list[Resolved]:
        program = self._program
        parts = [function, *(fragment.addr for fragment in program.fragments(function))]
        references = {ref[1:3] for part in parts for ref in program.references_of(part)}
        targets = {
            target for target, kind in references if kind > RefKind.JUMP or not program.function(target)
        }
        targets |= {target for part in parts for target in self._in_tables(part).values()}
        return list(filter(None, map(self.at, sorted(targets))))

    def element_at(self, instruction: int) -> Resolved | None:
        """The pointer that an instruction reaches from the start of a table."""
        part = self._program.function_at(instruction) if self._fillers.tables else None
        addr = part and self._in_tables(part.addr).get(instruction)
        return self.at(addr) if addr else None

    def _in_tables(self, part: int) -> dict[int, int]:
        """By instruction."""
        if part not in self._elements:
            program, tables = self._program, set(self._fillers.tables)
            targets = (target for _, target, _, _ in program.references_of(part)) if tables else ()
            is_user = any(target in tables or program.pointers.get(target) in tables for target in targets)
            uses = (use for each in self._inferred.values() for use in each.unindexed) if is_user else ()
            self._elements[part] = {source: target for source, target, _, owner in uses if owner == part}
        return self._elements[part]

    def name_of(self, addr: int) -> str | None:
        """For a pointer that has no other. It is the API's own, unless something else has that."""
        found = self.at(addr)
        if found is None or self._program.name_at(addr):
            return None
        is_shared = self._program.named(found.api) or self._first_of[found.api] != addr
        return f"{found.api}_{addr:x}" if is_shared else found.api

    @cached_property
    def _first_of(self) -> dict[str, int]:
        return {found.api: addr for addr, found in reversed(self._inferred.items())}

    def leading_to(self, addr: int) -> list[Resolved]:
        """Every pointer to the API that an import, a stub or one such pointer stands for."""
        places = self._program.import_places.get(addr, ())
        imported = next(filter(None, map(self._program.import_slots.get, places)), None)
        own = None if imported else self.at(addr)
        api = imported.name if imported else own and own.api
        return [each for each in self.all if each.api == api] if api else []

    def address_named(self, text: str) -> int | None:
        fitting = (each.addr for each in self.all if text in (each.api, f"{each.api}_{each.addr:x}"))
        return next(fitting, None) if text.isidentifier() else None
