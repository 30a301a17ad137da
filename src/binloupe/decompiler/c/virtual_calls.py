"""Says which methods a call through an object's vtable may reach."""

from binloupe.decompiler.c.folding import extent_of
from binloupe.decompiler.c.literals import identifier
from binloupe.decompiler.c.tree import Expression, Local
from binloupe.decompiler.work import Work
from binloupe.model.index import Vtable

_MOST_NAMED = 4
_RUNTIME = ("std::", "__cxxabiv1::", "__gnu_", "type_info")


class VirtualCalls:
    def __init__(self, work: Work, nodes: list[Expression]) -> None:
        self._work, self._program = work, work.context.program
        self._settings: dict[Local | None, list[Expression]] = {}
        self._stored: dict[Local | None, set[int]] = {}
        for target, value in (node.operands for node in nodes if node.op == "Assign"):
            if target.variable:
                self._settings.setdefault(target.local, []).append(value)
            elif (
                value.op == "Address"
                and value.local
                and value.local.addr
                and not (place := extent_of(target))[1]
            ):
                self._stored.setdefault(place[0], set()).add(value.local.addr + value.value)

    def _value(self, node: Expression) -> Expression:
        values = self._settings.get(node.local, []) if node.variable else []
        return values[0] if len(values) == 1 and values[0].op == "Load" else node

    def remark(self, call: Expression) -> str:
        """Empty unless the target comes from the table that the call's own object points to."""
        entry, word = self._value(call.operands[0]), self._work.context.word
        if entry.op != "Load" or call.value.signature.is_declared:
            return ""
        place = entry.operands[0]
        table, offset = place.operands if place.op == "Add" else (place, None)
        table, at = self._value(table), offset.integer if offset else 0
        if (
            at is None
            or at % word
            or table.op != "Load"
            or not any(table.operands[0].equals(a) for a in call.operands[1:3])
        ):
            return ""
        tables = [each for each in self._tables(table.operands[0]) if at // word < len(each.methods)]
        methods = dict.fromkeys(each.methods[at // word] for each in tables)
        names = [identifier(name.name) for addr in methods if (name := self._program.name_at(addr))]
        names = [name for name in names if not name.endswith(("pure_virtual", "purecall"))]
        more = f" or {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        return f"perhaps {' or '.join(names[:_MOST_NAMED])}{more}" if names else ""

    def _tables(self, subject: Expression) -> list[Vtable]:
        """The ones that this function gives the object; for a method's own object, its classes'; or else any."""
        tables, own = self._program.vtables, self._work.body.function.addr
        if given := [each for each in tables if each.addr in self._stored.get(subject.local, ())]:
            return given
        is_this = subject.variable is not None and subject.variable.position == 0
        if is_this and (holding := [each for each in tables if own in each.methods]):
            return holding
        made = [value.value.callee for value in self._settings.get(subject.local, []) if value.op == "Call"]
        if any(callee and callee.name.endswith("cxa_begin_catch") for callee in made):
            return []
        return [each for each in tables if not each.offset and not each.class_name.startswith(_RUNTIME)]
