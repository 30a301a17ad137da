"""Guesses a type for each variable from how it is used. A wrong guess costs a cast, and never the meaning."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from binloupe.decompiler.c.apis import interfaces, looked_up
from binloupe.decompiler.c.lowering.operators import Lowering
from binloupe.decompiler.c.places import summands
from binloupe.decompiler.c.structures import Base, Layout, Layouts, Slot
from binloupe.decompiler.c.text_tests import text_loads
from binloupe.decompiler.c.tree import Expression, Local, holder, is_bulk
from binloupe.decompiler.types import Member, Type
from binloupe.decompiler.work import Site, Work
from binloupe.ir.evaluate import GIVE_FLOATS, TAKE_FLOATS

_ROUNDS = 3
_ANY_POINTER, _COPIED, _ACCESSED, _PASSED, _RETURNED = 1, 10, 100, 1000, 10_000
_VOTES = {
    "SLess": 2, "SLessEq": 2, "SDiv": 2, "SMod": 2, "Sar": 2, "SExt": 2, "IntToFloat": 2,
    "Less": -2, "LessEq": -2, "Div": -2, "Mod": -2, "Shr": -2, "ZExt": -1, "UIntToFloat": -2, "Rol": -1,
}  # fmt: skip
"""For a signed type, or against."""
_NOT_FOR_POINTERS = frozenset(
    {"Mul", "Div", "Mod", "SDiv", "SMod", "Sar", "Xor", "SLess", "SLessEq", "Shl", "Rol", "Slice"}
)
_BASES = ("Local", "Load", "Call", "Select", "Address", "Alloca", "Entry")


@dataclass
class _Evidence:
    """About a variable, or about a member or an element."""

    kinds: Counter[Type] = field(default_factory=Counter)
    sign: int = 0
    sizes: set[int] = field(default_factory=set)
    offsets: set[int] = field(default_factory=set)
    steps: set[int] = field(default_factory=set)
    is_number: bool = False
    is_followed: bool = False


class Inference:
    def __init__(self, work: Work, lowering: Lowering, variables: list[Local]) -> None:
        self._work = work
        self._lowering, self._types, self._variables = lowering, lowering.types, variables
        self._own: defaultdict[Local | Slot | tuple[Local, int], _Evidence] = defaultdict(_Evidence)
        self._layouts: Layouts | None = None
        self._records: dict[Layout, Type] = {}
        self._slot_types: dict[Slot, Type] = {}
        self._bases: dict[Expression, Base] = {}
        self._numbers: set[Local] = set()
        self._accessed: set[Local] = set()
        self._interfaces: dict[Expression, list[tuple[Expression, Type]]] = {}
        self._pointers: set[Local] = set()
        self._bulk: set[Expression] = set()
        self._is_first = True
        for local in variables:
            # A prototype that the user has edited may still name a structure that was only inferred.
            if (
                local.given
                and re.fullmatch(r"struct s\d+ \*", local.given.spelling)
                and not local.given.target.size
            ):
                local.given = None
            local.type = local.given or self._choose(local)

    def run(
        self,
        nodes: list[Expression],
        returned: list[Expression],
        result: Type | None,
    ) -> None:
        """First what is a pointer, then what it points to, and then the types of what is there."""
        self._bulk = {
            side
            for node in nodes
            if node.op == "Assign" and is_bulk(node, self._types.byte_order)
            for side in node.operands
        }
        self._bulk |= text_loads(nodes, self._types.byte_order)
        for call in (node for node in nodes if node.op == "Call"):
            self._interfaces[call] = list(interfaces(self._work, call))
            if api := looked_up(self._work, call):
                self._lowering.results[call.value] = api[1]
        self._settle(nodes, returned, result)
        for local in self._variables:
            is_open = local.type.kind == "int" and not local.given and not self._own[local].is_number
            if (
                is_open
                and local.position is not None
                and local.size == self._types.word
                and self._is_given_pointer(local.position)
            ):
                self._pointers.add(local)
                local.type = self._types.void_pointer
        self._bases = {}
        self._layouts = Layouts(nodes, self._bulk, self._types.word, self._base, self._is_open)
        if self._layouts.slots or self._pointers:
            self._choose_all(nodes)
            self._settle(nodes, returned, result)

    def _is_given_pointer(self, position: int) -> bool:
        work = self._work
        return work.summaries.is_given_pointer(
            work.body.function.addr, work.signature.arguments[position].places[0]
        )

    def _settle(self, nodes: list[Expression], returned: list[Expression], result: Type | None) -> None:
        for _ in range(_ROUNDS):
            self._numbers |= {v for v in self._variables if self._own[v].is_number and v.type.kind == "int"}
            self._own = defaultdict(_Evidence)
            self._bases = self._bases if self._layouts else {}
            for node in nodes:
                if node.operands:
                    self._observe(node)
            for node in returned if result else ():
                self._want(node, result, _PASSED)
            changed, self._is_first = self._is_first, False
            if not self._choose_all(nodes) and not changed:
                break

    def _choose_all(self, nodes: list[Expression]) -> bool:
        """Says whether anything has changed."""
        earlier, self._slot_types, changed = self._slot_types, {}, False
        for local in self._variables:
            before, local.type = local.type, local.given or self._choose(local)
            changed |= before is not local.type
        for node in nodes if self._layouts else ():
            if node.op == "Call" and (pointee := self._pointee(node.value)):
                self._lowering.results[node.value] = self._types.pointer(pointee)
        filled = 0
        while filled < len(self._records):
            for layout, record in list(self._records.items())[filled:]:
                record.members, filled = self._members(layout), filled + 1
        return changed or earlier != self._slot_types

    def _is_open(self, node: Expression) -> bool:
        kind, local = self.guess(node), holder(node)
        if local and local.given:
            return local.given is self._types.void_pointer
        return kind is None or kind.kind == "int" or (kind.kind == "pointer" and kind.target.kind == "void")

    # What is known

    def guess(self, node: Expression) -> Type | None:
        op = node.op
        if op == "Local" and node.local:
            return node.local.type
        if op == "Entry":
            return self._lowering.entry_type(node)
        if op == "Slice" and (whole := node.operands[0].variable) and whole.type.is_tuple:
            return _leaf(whole.type, node.operands[1].value, node.size)
        if op == "Call":
            result = node.value.signature.result
            return self._lowering.results.get(node.value) or (
                result
                and (result.type or (self._lowering.carrier(result) if len(result.places) > 1 else None))
            )
        if op in GIVE_FLOATS:
            return self._types.floating(node.size)
        if op == "Select":
            return self.guess(node.operands[1]) or self.guess(node.operands[2])
        if op == "Load":
            base, offset, _ = self._base(node.operands[0])
            pointer = base and self.guess(base)
            return _leaf(pointer.target, offset, node.size) if pointer and pointer.kind == "pointer" else None
        if op == "Address" and node.local:
            if node.local.addr is not None and not node.local.given and node.local not in self._accessed:
                return self._types.void_pointer
            kind = node.local.type
            return self._types.pointer(kind.target if kind.kind == "array" else kind)
        if op == "Add" or op == "Sub":
            base, offset, factors = self._base(node)
            pointer = self.guess(base) if base and -1 not in factors else None
            if pointer and pointer.kind == "pointer":
                is_whole = all(step % pointer.stride == 0 for step in (offset, *factors))
                return pointer if is_whole else self._types.void_pointer
        return self._types.void_pointer if op in ("Alloca", "Entry", "Global", "Import") else None

    def _base(self, pointer: Expression) -> Base:
        if _may_be_base(pointer):
            return pointer, pointer.value if pointer.op == "Address" else 0, []
        if pointer not in self._bases:
            terms, offset = summands(pointer)
            likely = [term for term, factor in terms if factor == 1 and _may_be_base(term)]
            base = max(likely, key=self._merit) if len(likely) > 1 else likely[0] if likely else None
            if len(likely) > 1 and self._is_first and base and not any(self._merit(base)[:2]):
                base = None
            offset += base.value if base and base.op == "Address" else 0
            self._bases[pointer] = base, offset, [factor for term, factor in terms if term is not base]
        return self._bases[pointer]

    def _merit(self, term: Expression) -> tuple[bool, ...]:
        kind, local = self.guess(term), term.variable
        is_counter = bool(local and (local.given or local in self._numbers))
        return (
            term.op == "Address",
            bool(kind and kind.kind == "pointer"),
            not is_counter,
            not local or local.position is not None,
        )

    # Evidence

    def _evidence(self, node: Expression) -> _Evidence | None:
        if node.op == "Local" and node.local:
            return self._own[node.local]
        if node.op == "Slice" and (whole := node.operands[0].variable) and whole.type.is_tuple:
            return self._own[whole, node.operands[1].value]
        if node.op == "Load" and (base := self._base(node.operands[0])[0]):
            slot = self._layouts.slots.get(node) if self._layouts else None
            if base.op == "Address" and base.local and not (slot and base.local.type.kind == "record"):
                return self._own[base.local]
            if slot:
                return self._own[slot]
        return None

    def _want(self, node: Expression, kind: Type | None, weight: int) -> None:
        if kind is None or kind.size != node.size:
            return
        if node.op == "Select":
            for arm in node.operands[1:]:
                self._want(arm, kind, weight)
        elif (
            node.op == "Address"
            and node.local
            and kind.kind == "pointer"
            and not node.value
            and kind.target.size
        ):
            self._own[node.local].kinds[kind.target] += weight
        elif node.op in ("Add", "Sub") and kind.kind == "pointer" and (base := self._base(node)[0]):
            self._want(base, kind if kind.target.size == 1 else self._types.void_pointer, _ANY_POINTER)
        elif evidence := self._evidence(node):
            evidence.is_number |= kind.kind == "int" and weight >= _PASSED
            is_vague = kind is self._types.void_pointer
            evidence.kinds[kind] += _ANY_POINTER if is_vague else weight

    def _observe(self, node: Expression) -> None:
        op, operands = node.op, node.operands
        if op == "Load":
            self._access(node)
        elif op == "Assign":
            self._copy(*operands)
        elif op == "Call":
            signature = node.value.signature
            for argument_value, interface in self._interfaces.get(node, ()):
                self._want(argument_value, interface, 2 * _RETURNED)
            returns = self._lowering.carrier(signature.result) if signature.result else self._types.void
            self._want(operands[0], self._types.pointer(self._types.function(returns)), _ACCESSED)
            for argument, operand in zip(signature.arguments, operands[1:], strict=True):
                kind = self._lowering.carrier(argument)
                self._want(operand, kind if argument.type or kind.kind != "int" else None, _PASSED)
        elif op == "Select":
            for arm, other in (operands[1:], operands[:0:-1]):
                if (like := self.guess(other)) and like.kind == "pointer":
                    self._want(arm, like, _COPIED)
        elif op in TAKE_FLOATS:
            for operand in operands:
                if operand.size >= 4:
                    self._want(operand, self._types.floating(operand.size), _RETURNED)
        elif op in ("Eq", "Ne", "Less", "LessEq"):
            for side, other in (operands, operands[::-1]):
                if (like := self.guess(other)) and like.kind == "pointer":
                    self._want(side, like, _ANY_POINTER)
        if op in _VOTES or op in _NOT_FOR_POINTERS:
            is_free = op == "ZExt" and operands[0].size == 4
            for operand in operands[: 1 if op in ("Shr", "Sar", "Rol") else 2]:
                if not is_free and (evidence := self._evidence(operand)):
                    evidence.sign += _VOTES.get(op, 0)
                    evidence.is_number |= op in _NOT_FOR_POINTERS

    def _access(self, load: Expression) -> None:
        base, offset, factors = self._base(load.operands[0])
        if base is None or (base.op == "Address" and load in self._bulk):
            return
        if base.op == "Address" and base.local:
            evidence = self._own[base.local]
            self._accessed.add(base.local)
            evidence.sizes.add(load.size)
            evidence.offsets.add(offset)
            evidence.steps.update(factors)
            return
        self._want(base, self._types.void_pointer, _ANY_POINTER)
        if followed := self._evidence(base):
            followed.is_followed = True

    def _copy(self, target: Expression, value: Expression) -> None:
        local = holder(target)
        if (
            value.op == "Add"
            and local
            and holder(value.operands[0]) is local
            and value.operands[1].op == "Const"
        ):
            return
        kind = self.guess(value)
        is_telling = kind is not None and (kind.kind != "int" or kind.plain is not kind or value.op == "Call")
        self._want(target, kind if is_telling else None, _RETURNED if value.op == "Call" else _COPIED)
        if (kind := self.guess(target)) and kind.kind in ("pointer", "float"):
            self._want(value, kind, _COPIED if value.op == "Local" else _ANY_POINTER)
        if evidence := self._evidence(target):
            evidence.is_number |= (
                value.op in _NOT_FOR_POINTERS
                or value.op in ("ZExt", "SExt", "Shr")
                or bool(value.integer and value.integer < 0x1000)
            )
            evidence.is_number |= value.variable in self._numbers
            evidence.sign += _VOTES.get(value.op, 0) // 2 if value.op != "ZExt" and not value.is_truth else 0

    # Choices

    def _choose(self, local: Local) -> Type:
        own = self._own[local]
        own.is_followed |= local in self._pointers
        if not local.in_memory or local.position is not None:
            kind = self._scalar(own, local.size, self._pointee(local))
            return self._tuple(local, kind) if kind.is_tuple else kind
        size = local.size
        whole = max(
            (kind for kind in own.kinds if kind.kind == "record" and kind.size >= size),
            key=own.kinds.__getitem__,
            default=None,
        )
        if whole and (whole.size == size or local.addr is not None):
            return whole
        layout = self._layouts.object(local) if self._layouts else None
        if (
            layout
            and layout.kind == "structure"
            and len(own.sizes) > 1
            and not layout.stride
            and 1 not in own.steps
            and size >= _end(layout)
        ):
            return self._record(layout, size)
        units = own.sizes or {kind.size for kind in own.kinds if kind.is_scalar}
        units = {max(units)} if own.offsets == {0} and not own.steps and size <= max(units) else units
        unit = next(iter(units)) if len(units) == 1 else 1
        if any(step % unit for step in (*own.offsets, *own.steps)) or (size % unit and size < 4 * unit):
            unit = 1
        is_single = (
            len(units) == 1
            and own.offsets <= {0}
            and not own.steps
            and (size == unit or not (size or not own.sizes))
        )
        if local.addr is not None and not own.sizes:
            return self._scalar(own, unit, None)
        kind = self._scalar(own, unit, self._pointee(local) if is_single else None)
        return kind if is_single and unit in units else self._types.array(kind, size - size % unit)

    def _tuple(self, local: Local, kind: Type) -> Type:
        """With a pointer for each of several results that is used as one."""
        parts = []
        for member in kind.members:
            own = self._own[local, member.offset]
            is_pointer = (
                self._scalar(own, member.type.size, None).kind == "pointer" and member.type.kind != "float"
            )
            parts.append(self._types.void_pointer if is_pointer else member.type)
        return self._types.several(parts)

    def _scalar(self, evidence: _Evidence, size: int, pointee: Type | None) -> Type:
        kinds = Counter({kind: weight for kind, weight in evidence.kinds.items() if kind.size == size})
        if (evidence.is_followed or pointee) and size == self._types.word:
            kinds = Counter({kind: weight for kind, weight in kinds.items() if kind.kind == "pointer"})
            if pointee:
                # Only a declaration knows better than the accesses.
                kinds = Counter(
                    {
                        kind: weight
                        for kind, weight in kinds.items()
                        if weight >= _PASSED and not kind.target.is_inferred
                    }
                )
            kinds[self._types.pointer(pointee or self._types.void)] += _ACCESSED if pointee else 0
        elif evidence.is_number:
            kinds = Counter(
                {
                    kind: weight
                    for kind, weight in kinds.items()
                    if kind.kind != "pointer" or weight >= _PASSED
                }
            )
        if kinds:
            return max(kinds, key=kinds.__getitem__)
        if size > 2 * self._types.word or size == 10:
            return self._types.floating(size) if size == 10 else self._types.vector(size + -size % 8)
        return self._types.integer(size, evidence.sign >= 0)

    def _pointee(self, of: Local | Site | Slot) -> Type | None:
        layout = self._layouts.target(of) if self._layouts else None
        if layout is None or layout.kind == "unknown":
            return None
        return (
            self._slot_type(layout.slots[0])
            if layout.kind == "array"
            else self._record(layout, layout.stride or _end(layout))
        )

    def _slot_type(self, slot: Slot) -> Type:
        if slot not in self._slot_types:
            self._slot_types[slot] = self._types.void_pointer  # For a pointer that leads back to itself.
            self._slot_types[slot] = self._scalar(self._own[slot], slot.size, self._pointee(slot))
        return self._slot_types[slot]

    def _record(self, layout: Layout, size: int) -> Type:
        if layout not in self._records:
            made = self._records[layout] = Type("record", size, f"struct s{len(self._records) + 1}")
            made.is_inferred, made.is_repeated = True, bool(layout.stride)
        return self._records[layout]

    def _members(self, layout: Layout) -> list[Member]:
        """An array is taken to reach up to the next member."""
        members = []
        for slot, end in zip(layout.slots, [*(slot.offset for slot in layout.slots[1:]), 0], strict=True):
            kind, room = self._slot_type(slot), max(end - slot.offset, 0)
            kind = self._types.array(kind, room - room % slot.size) if slot.is_array else kind
            members.append(Member(f"field_{slot.offset:x}", slot.offset, kind))
        return members


def _end(layout: Layout) -> int:
    return layout.slots[-1].offset + layout.slots[-1].size


def _may_be_base(node: Expression) -> bool:
    whole = node.operands[0].variable if node.op == "Slice" else None
    return node.op in _BASES or (whole is not None and whole.type.is_tuple)


def _leaf(kind: Type, offset: int, size: int) -> Type | None:
    while kind.size and not kind.is_scalar:
        offset %= kind.size
        if kind.kind == "array":
            kind = kind.target
        elif member := next((m for m in kind.members if m.offset <= offset < m.offset + m.type.size), None):
            kind, offset = member.type, offset - member.offset
        else:
            return None
    return kind if kind.size == size and offset % size == 0 else None
