"""Decides what an address in the code stands for: a function, a string, a global, or only a number."""

from typing import Any

from binloupe.engines.angr.c.text import Mark
from binloupe.engines.angr.literals import identifier, quote, text_at
from binloupe.engines.angr.signatures import Facts
from binloupe.model.image import Import

_LOWEST_LIKELY = 0x100
_LOWEST_UNMISTAKABLE = 1 << 32


class Symbols:
    def __init__(self, facts: Facts) -> None:
        self._machine = facts.body.machine
        self._program = program = self._machine.program
        self._addresses = {ref[1] for owner in facts.body.owners for ref in program.references_of(owner)}
        self._addresses |= facts.trace.addresses
        if not self._machine.is_arm32:  # A literal pool also holds plain numbers.
            self._addresses |= {v for v in facts.trace.constants.values() if v and v >= _LOWEST_LIKELY}

    def is_address(self, value: int) -> bool:
        if self._machine.external_at(value):
            return True
        if value not in self._program.memory:
            return False
        return value >= _LOWEST_UNMISTAKABLE or not self._addresses.isdisjoint(
            (value, self._machine.code_address(value))
        )

    def intrinsic(self, addr: int) -> str | None:
        external = self._machine.external_at(addr)
        return external[0] if external and isinstance(external[0], str) else None

    def callee(self, addr: int) -> Mark:
        return self.function(addr) or self._named(addr)

    def function(self, addr: int) -> Mark | None:
        """The function or imported function that starts at an address."""
        if external := self._machine.external_at(addr):
            entry, offset = external
            if not isinstance(entry, Import) or entry.is_data or offset:
                return None
            return Mark(identifier(entry.name), "function", entry.addr or 0)
        function = self._program.function(self._machine.code_address(addr))
        return self._named(function.addr) if function else None

    def string(self, addr: int, unit: int = 0) -> Mark | None:
        """A literal, unless the program can change the text."""
        region = self._program.section_at(addr)
        if region is None or (region.writable and not region.executable):
            return None
        found = text_at(self._program, addr, unit=unit)
        return Mark(quote(found.text, wide=found.kind == "utf-16"), "string", addr) if found else None

    def fixed_value(self, addr: int, size: int) -> int | None:
        """What is at an address, if the program cannot change it."""
        region = self._program.section_at(addr)
        return self._program.memory.integer(addr, size) if region and not region.writable else None

    def data(self, addr: int) -> tuple[Mark, int]:
        """The global that holds an address, and the offset into it."""
        external = self._machine.external_at(addr)
        if external and isinstance(entry := external[0], Import):
            return Mark(identifier(entry.name), "global", entry.addr or 0), external[1]
        name = self._program.name_around(addr)
        if typed := self._machine.given.data_around(addr):
            name = self._program.name_at(typed[0])
            return Mark(
                identifier(name.name) if name else f"g_{typed[0]:x}", "global", typed[0]
            ), addr - typed[0]
        if name and name.kind != "function":
            return Mark(identifier(name.name), "global", name.addr), addr - name.addr
        return Mark(f"g_{addr:x}", "global", addr), 0

    def given_type(self, addr: int) -> Any:
        """The user's type of the global that holds an address."""
        typed = self._machine.given.data_around(addr)
        return typed and typed[1]

    def _named(self, addr: int) -> Mark:
        name = self._program.name_at(addr)
        return Mark(identifier(name.name) if name else f"sub_{addr:x}", "function", addr)
