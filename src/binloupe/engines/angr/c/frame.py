"""Lays out the stack frame, and gives every variable a name and a key."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from angr import sim_type

from binloupe.engines.angr.c import types
from binloupe.engines.angr.c.tree import Expression, Local, Statement, bodies, expressions
from binloupe.engines.angr.signatures import Facts


def split_partial_writes(body: list[Statement], word: int) -> None:
    """angr writes part of a stack slot by making a new value of the whole."""
    for sequence in bodies(body):
        for statement in sequence:
            node = statement.expression
            if statement.kind != "do" or not node or node.op != "Assign" or node.operands[1].op != "Insert":
                continue
            slot, insertion = node.operands[0].variable, node.operands[1]
            base, offset, part = insertion.operands
            is_same = insertion.value or (slot and base.variable and base.variable.offset == slot.offset)
            if slot and slot.offset is not None and is_same and offset.integer is not None:
                place = Expression("Load", part.bits, [Expression("Address", word, [], offset.integer, slot)])
                node.bits, node.operands = part.bits, [place, part]


def argument_homes(facts: Facts) -> set[int]:
    """Slots where an argument's register is kept, and that no pointer into the frame can reach."""
    return {
        offset
        for offset, (_, stored) in facts.trace.spills.items()
        # An object runs upwards from its address, and never across the return address.
        if not stored.pushed
        and not any(start <= offset and (start < 0) == (offset < 0) for start in facts.trace.stack_addresses)
    }


def lay_out(body: list[Statement], facts: Facts) -> None:
    """Size the slots whose address is taken, and make those that lie inside another a part of it."""
    arch = facts.body.machine.arch
    nodes = list(expressions(body))
    whole: defaultdict[Local, int] = defaultdict(int)
    for node in nodes:
        if node.local and node.local.offset is not None:
            whole[node.local] = max(whole[node.local], node.bits if node.op == "Local" else 0)
    given = {slot: facts.body.machine.given.variable(_stack_key(slot)) for slot in whole}
    given = {slot: kind for slot, kind in given.items() if kind and slot.position is None}
    for slot, kind in given.items():
        whole[slot] = max(whole[slot], types.bits(kind))
        slot.pinned |= not types.is_scalar(kind)
    slots = sorted(whole, key=lambda local: (local.offset, -whole[local]))
    owners: dict[Local, Local] = {}
    outer = None
    for slot in slots:
        if (
            outer
            and _start(outer) < _start(slot) < _start(outer) + whole[outer] // 8
            and slot.position is None
        ):
            owners[slot], outer.pinned = outer, True
        elif outer is None or _start(slot) != _start(outer):
            outer = slot
    for node in nodes:
        if node.local and (owner := owners.get(node.local)):
            inside = _start(node.local) - _start(owner) + (node.value or 0)
            address = Expression("Address", arch.bits, [], inside, owner)
            node.become(address if node.op == "Address" else Expression("Load", node.bits, [address]))
    targets = {node.operands[0] for node in nodes if node.op == "Assign"}
    saved = {offset for offset, (_, stored) in facts.trace.spills.items() if stored.pushed}
    edges = sorted({0, *saved, *(_start(slot) for slot in slots if slot not in owners)})
    room = {start: end - start for start, end in pairwise(edges)}
    for slot in slots:
        if slot.position is not None or slot in owners:
            continue
        slot.bits = whole[slot] or 8 * room.get(_start(slot), arch.bytes)
        length = room.get(_start(slot), 0)
        if slot in given:
            slot.type = given[slot]
        elif slot.pinned and whole[slot] <= 8 and length > arch.bytes:
            slot.bits, slot.type = (
                8 * length,
                sim_type.SimTypeArray(sim_type.SimTypeChar(), length).with_arch(arch),
            )
        elif slot.bits not in (8, 16, 32, 64, 128):
            slot.type = sim_type.SimTypeArray(sim_type.SimTypeChar(), slot.bits // 8).with_arch(arch)
    for node in nodes:
        if (
            node.variable
            and node.variable.offset is not None
            and node.bits < node.variable.bits
            and (node.variable.pinned or node in targets)
        ):
            node.become(Expression("Load", node.bits, [replace(node, op="Address", bits=arch.bits, value=0)]))


def _stack_key(local: Local) -> str:
    return f"stack{_start(local):+#x}"


def apply_given_types(variables: list[Local], facts: Facts) -> list[str]:
    """For arguments and registers; `lay_out` has done the frame. Returns a warning for each misfit."""
    warnings = []
    for local in variables:
        kind = facts.body.machine.given.variable(local.key)
        if kind and types.is_scalar(kind):
            local.type = kind
        elif kind and local.type is not kind and not local.key.startswith("stack"):
            warnings.append(
                f"{types.spell(kind)} does not fit the register variable {local.key}; use a pointer."
            )
    return warnings


def _start(local: Local) -> int:
    return local.offset or 0


def name_variables(body: list[Statement], arguments: list[Local], facts: Facts) -> list[Local]:
    """Every variable, in the order of declaration."""
    written: defaultdict[Local, list[int]] = defaultdict(list)
    found = dict.fromkeys(arguments)
    for node in expressions(body):
        if node.local:
            found[node.local] = None
        elif node.op == "Assign" and (local := node.operands[0].variable):
            written[local].append(facts.body.machine.code_address(node.addr or 0))
    ordered = sorted(found, key=lambda v: (v.position is None, v.position, v.offset is not None, v.offset))
    temporaries = 0
    for local in ordered:
        if local.position is not None:
            given = facts.signature.arguments[local.position].name
            local.name, local.key = given or f"a{local.position + 1}", f"arg{local.position}"
        elif local.offset is not None:
            local.name = f"{'var' if local.offset < 0 else 'arg'}_{abs(local.offset):x}"
            local.key = _stack_key(local)
        elif written[local]:
            temporaries += 1
            local.name, local.key = f"v{temporaries}", f"{local.register or 'value'}@{min(written[local]):#x}"
        else:
            local.name, local.key = f"in_{local.register or 'value'}", f"{local.register or 'value'}@entry"
    keys: set[str] = set()
    names: set[str] = set()
    for local in sorted(ordered, key=lambda v: min(written[v], default=0)):
        local.key, local.name = _unique(local.key, keys, "#"), _unique(local.name, names, "_")
    return ordered


def _unique(wanted: str, taken: set[str], separator: str) -> str:
    candidate, number = wanted, 1
    while candidate in taken:
        number += 1
        candidate = f"{wanted}{separator}{number}"
    taken.add(candidate)
    return candidate
