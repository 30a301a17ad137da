"""Names a function's variables, and gives each a key that does not depend on its name or type."""

from dataclasses import dataclass, field
from typing import Any

from angr.sim_variable import SimRegisterVariable, SimStackVariable

from binloupe.engines.angr.signatures import Facts
from binloupe.engines.angr.text import Mark, Text


@dataclass
class Local:
    variable: Any
    type: Any
    position: int | None = None
    """Among the arguments."""
    written_at: list[int] = field(default_factory=list)
    read_at: list[int] = field(default_factory=list)
    name: str = ""
    key: str = ""

    @property
    def stack_offset(self) -> int | None:
        return self.variable.offset if isinstance(self.variable, SimStackVariable) else None

    @property
    def mark(self) -> Mark:
        return Mark(self.name, "variable", self.key)


class Variables:
    """Hands out placeholders while the body is printed, since a key depends on every use."""

    def __init__(self, facts: Facts, function: Any) -> None:
        self._facts = facts
        self._numbers: dict[Any, int] = {}
        self.all: list[Local] = []
        for position, (node, kind) in enumerate(zip(function.arg_list, function.functy.args, strict=False)):
            local = self.local(node)
            local.position, local.type = position, node.type or kind

    def local(self, node: Any) -> Local:
        variable = node.unified_variable or node.variable
        if variable not in self._numbers:
            self._numbers[variable] = len(self.all)
            self.all.append(Local(variable, node.type))
        return self.all[self._numbers[variable]]

    def placeholder(self, node: Any) -> Mark:
        return Mark("", "variable", self._numbers[self.local(node).variable])

    def settle(self) -> None:
        """Choose names and keys."""
        temporaries = 0
        for local in self.all:
            if local.position is not None:
                given = self._facts.signature.arguments[local.position :][:1]
                local.name = given[0].name if given and given[0].name else f"a{local.position + 1}"
            elif local.stack_offset is None:
                temporaries += 1
                local.name = f"v{temporaries}"
        keys: set[str] = set()
        names: set[str] = set()
        for local in sorted(self.all, key=lambda v: min(v.written_at or v.read_at, default=0)):
            local.key = _unique(self._key(local), keys, "#")
            offset = local.stack_offset or 0
            local.name = _unique(
                local.name or f"{'var' if offset < 0 else 'arg'}_{abs(offset):x}", names, "_"
            )

    def fill(self, text: Text) -> Text:
        return [
            self.all[int(token.ref)].mark if isinstance(token, Mark) and token.kind == "variable" else token
            for token in text
        ]

    def register(self, local: Local) -> str:
        if not isinstance(local.variable, SimRegisterVariable):
            return "temporary"
        arch = self._facts.body.machine.arch
        return next(
            (r.name for r in arch.register_list if 0 <= local.variable.reg - (r.vex_offset or 0) < r.size),
            "temporary",
        )

    def _key(self, local: Local) -> str:
        if local.position is not None:
            return f"arg{local.position}"
        if local.stack_offset is not None:
            return f"stack{local.stack_offset:+#x}"
        return f"{self.register(local)}@{min(local.written_at or local.read_at, default=0):#x}"


def _unique(wanted: str, taken: set[str], separator: str) -> str:
    candidate, number = wanted, 1
    while candidate in taken:
        number += 1
        candidate = f"{wanted}{separator}{number}"
    taken.add(candidate)
    return candidate
