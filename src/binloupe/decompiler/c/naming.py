"""Gives each variable a name, and a key that stays the same when the function is decompiled again."""

import itertools
from bisect import bisect_left
from collections import defaultdict

from binloupe.decompiler.c.literals import identifier
from binloupe.decompiler.c.tree import Local
from binloupe.decompiler.frame import slot_key
from binloupe.decompiler.work import Work
from binloupe.ir.values import Value
from binloupe.types.c_types import DebugLocal

_SLOT = "stack"
_LONGEST_PADDING = 16


class Homes:
    """The registers and the slots that instructions put each value in."""

    def __init__(self, work: Work) -> None:
        self._by_value: defaultdict[Value, list[tuple[int, str]]] = defaultdict(list)
        self._by_number: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
        self._kept = set(work.given.hints.kept)
        self._by_instruction: dict[int, str] = {}
        for value, name, addr in work.function.homes:
            self._by_instruction.setdefault(addr, name)
            while value.forward or value.op in ("ZExt", "SExt"):
                self._by_value[value].append((addr, name))
                value = value.forward or value.args[0]
            self._by_value[value].append((addr, name))
            if value.op == "Const":
                self._by_number[value.number].append((addr, name))
        self._loose = self._kept and self._kept - {
            _key((addr, name)) for _, name, addr in work.function.homes
        }
        self._sources = {phi: block.predecessors for block in work.function.blocks for phi in block.phis}

    def is_kept(self, value: Value) -> bool:
        """Whether the user has named what holds it."""
        return bool(self._kept) and any(_key(home) in self._kept for home in self.of(value))

    def is_named(self, local: Local) -> bool:
        return bool(self._kept) and any(_key(home) in self._kept for home in local.homes)

    def of(self, value: Value) -> set[tuple[int, str]]:
        found = set(self._by_value.get(value, ()))
        if value.op == "Call" and (result := value.about.signature.result):
            found.add((value.addr, result.places[0].register))
        elif value.op == "Phi":
            register = getattr(value.about, "name", "")
            for arg, source in zip(value.args, self._sources.get(value, ()), strict=False):
                homes = (
                    self._by_number.get(arg.number, []) if arg.op == "Const" else self._by_value.get(arg, [])
                )
                setting = [home for home in homes if home[1] == register]
                earlier = [home for home in setting if home[0] <= source.last]
                found.update(setting if arg.op != "Const" else [max(earlier)] if earlier else ())
                # Where paths meet, the end of each counts as setting it too.
                ends = (
                    value.addr,
                    source.addr,
                    *range(source.last, min(source.last + _LONGEST_PADDING, value.addr)),
                )
                found.update(
                    home for addr in ends if self._loose and _key(home := (addr, register)) in self._loose
                )
        if not found and value.op not in ("Input", "Undefined"):
            found.add((value.addr, self._by_instruction.get(value.addr, "value")))
        return found or {(value.addr, str(value.about))}


def _key(home: tuple[int, str]) -> str:
    addr, name = home
    return name if name.startswith(_SLOT) else f"{name}@{addr:#x}"


def give_keys(work: Work, variables: list[Local]) -> None:
    """A slot makes a better key than a register, and an earlier instruction a better one than a later."""
    taken: defaultdict[str, int] = defaultdict(int)
    for local in sorted(
        variables, key=lambda local: (not local.in_memory, min(local.homes, default=(0, "")))
    ):
        keys = [
            _key(home) for home in sorted(local.homes, key=lambda home: (not home[1].startswith(_SLOT), home))
        ]
        if work.given.hints.kept:
            # A key may pair one of a variable's registers with an instruction that sets another.
            crossed = {_key((addr, name)) for addr, _ in local.homes for _, name in local.homes}
            keys += sorted(crossed.intersection(work.given.hints.kept))
        if local.position is not None:
            keys.insert(0, f"arg{local.position}")
        elif local.in_memory and local.offset is not None:
            keys.insert(0, slot_key(local.offset))
        elif local.source:
            keys.insert(0, f"{local.source}@entry")
        first = keys[0] if keys else "value"
        taken[first] += 1
        local.key = first if taken[first] == 1 else f"{first}#{taken[first]}"
        local.aliases = list(dict.fromkeys(keys))
        if local.key.startswith(_SLOT) and taken[first] == 1 and not local.source:
            local.offset = int(first.removeprefix(_SLOT), 16)
    claimed = {local.key for local in variables}
    for local in variables:
        local.aliases = [key for key in local.aliases if key not in claimed]
        claimed.update(local.aliases)
        kinds = (work.given.variable(key) for key in (local.key, *local.aliases))
        given = next(filter(None, kinds), None)
        if given and (
            local.in_memory or (given.size >= local.size and (given.is_scalar or given.size == local.size))
        ):
            local.given = given
        elif given:
            work.warnings.append(
                f"{given} does not fit the variable {local.key}, which holds {local.size} bytes."
            )


def give_names(variables: list[Local], reserved: set[str]) -> None:
    count = 0
    for local in variables:
        if local.position is not None:
            local.plain_name = f"a{local.position + 1}"
        elif local.source:
            local.plain_name = f"in_{identifier(str(local.source).replace('+0x', '_'))}"
        elif local.offset is not None:
            local.plain_name = f"var_{-local.offset:x}" if local.offset < 0 else f"arg_{local.offset:x}"
        else:
            local.plain_name = f"v{(count := count + 1)}"
        first = name = identifier(local.name) if local.name else local.plain_name
        for number in itertools.count(2):
            if name not in reserved:
                break
            name = f"{first}_{number}"
        reserved.add(name)
        local.name = name


def name_from_debug_information(work: Work, variables: list[Local]) -> None:
    """A variable in a register is the one that the last instruction before its range puts there."""
    settings: defaultdict[str, list[int]] = defaultdict(list)
    for _, register, addr in (
        sorted(work.function.homes, key=lambda home: home[2]) if work.given.hints.locals else ()
    ):
        settings[register].append(addr)
    described: defaultdict[str, list[DebugLocal]] = defaultdict(list)
    for entry in work.given.hints.locals:
        earlier = settings[entry.register][: bisect_left(settings[entry.register], entry.start)]
        if entry.offset is not None:
            described[slot_key(entry.offset)].append(entry)
        elif earlier and entry.start - earlier[-1] <= _LONGEST_PADDING:
            described[_key((earlier[-1], entry.register))].append(entry)
    for local in variables if described else ():
        entries = [entry for key in (local.key, *local.aliases) for entry in described.get(key, ())]
        if len({entry.name for entry in entries}) == 1 and not local.name:
            kind = work.given.types.of(entries[0].type) if entries[0].type else None
            local.name = entries[0].name
            if not local.given and kind and kind.size == local.size and (kind.is_scalar or local.in_memory):
                local.given = kind
