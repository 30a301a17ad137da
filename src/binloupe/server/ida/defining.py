"""Saying what bytes, operands and stack slots are. A change to code indexes the program again."""

from binloupe.model.errors import BinloupeError
from binloupe.model.notation import number
from binloupe.operations.annotate.draft import Edit
from binloupe.queries.frames import declared_slots, frame_of, slot_key
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.shapes import At, echo, given_type
from binloupe.server.ida.tool import Json, tool

_INDEXING = 900
_STRING_KINDS = {"c": "string", "c16": "utf-16"}


class Range(At, kw_only=True):
    end: str = ""
    size: int = 0


def _size(call: IdaCall, item: Range, start: int) -> int:
    size = call.address(item.end) - start if item.end else item.size
    if size < 0 or (item.end and not size):
        raise refusal("The end must lie after the start")
    return size


@tool("sets", seconds=_INDEXING)
def define_func(call: IdaCall, items: list[Range]) -> list[Json]:
    """Make a function. With no end, it reaches as far as its code does."""

    def one(item: Range) -> Json:
        start = call.mapped(item.addr)
        if call.program.function(start):
            return {
                "addr": item.addr,
                "start": hex(start),
                "error": "Function already exists at this address",
            }
        call.edit(Edit(action="define", target=hex(start), value="function", size=_size(call, item, start)))
        return {"addr": item.addr, "start": hex(start), "end": hex(start + call.function(hex(start)).size)}

    return call.each(items, one, echo)


@tool("sets", seconds=_INDEXING)
def define_code(call: IdaCall, items: list[At]) -> list[Json]:
    """Make one instruction at each address."""

    def one(item: At) -> Json:
        addr = call.mapped(item.addr)
        call.edit(Edit(action="define", target=hex(addr), value="code"))
        made = call.listing.item_at(addr)
        if made is None or made.addr != addr:
            raise refusal(f"{addr:#x} is inside another instruction. Undefine that first.")
        return {"addr": item.addr, "ea": hex(addr), "length": made.size}

    return call.each(items, one, echo)


@tool("sets", seconds=_INDEXING)
def undefine(call: IdaCall, items: list[Range]) -> list[Json]:
    """Turn bytes back into unexplored ones: up to end, or size of them, or by default one item."""

    def plan(item: Range) -> Json:
        start = call.mapped(item.addr)
        size = _size(call, item, start)
        if not size and (found := call.listing.item_at(start)):
            start, size = found.addr, found.size
        edit = Edit(action="undefine", target=hex(start), size=size)
        return {"addr": item.addr, "start": hex(start), "size": size, "edit": edit}

    return call.edit_each(items, plan, echo)


class Datum(At, kw_only=True):
    type: str = ""
    name: str = ""
    delete_existing: bool = True


@tool("sets", seconds=_INDEXING)
def make_data(call: IdaCall, items: list[Datum]) -> list[Json]:
    """Make data of a C type, with a name if one is given, in place of whatever is there."""

    def one(item: Datum) -> Json:
        from binloupe.operations.annotate.scope import ProgramScope
        from binloupe.types.parsing import parse_type

        addr, types = call.mapped(item.addr), call.program.types
        size = types.size(parse_type(item.type, ProgramScope(call)))
        if not item.delete_existing and any(
            i.form != "unknown" for i in call.listing.items(addr, addr + size)
        ):
            raise refusal(f"Something is already defined at {addr:#x}")
        covered = call.program.annotations.within("type", addr + 1, addr + size)
        call.edit(
            *(Edit(action="type", target=hex(other), value="") for other, _ in covered),
            Edit(action="define", target=hex(addr), value="data", size=size),
            Edit(action="type", target=hex(addr), value=item.type),
            *([Edit(action="rename", target=hex(addr), value=item.name)] if item.name else []),
        )
        return {
            "addr": item.addr,
            "name": call.names.at(addr),
            "type": given_type(call, addr),
            "size": size,
            "ok": True,
        }

    return call.each(items, one, lambda item: {"addr": item.addr, "ok": False})


@tool("sets", seconds=_INDEXING)
def make_string(call: IdaCall, addr: str, length: int = 0, kind: str = "c") -> Json:
    """Make a string of kind c, c16, c32 or pascal. length is in bytes; by default it runs to the terminator."""

    def work() -> Json:
        start, memory = call.mapped(addr), call.program.memory
        target = hex(start)
        if kind in _STRING_KINDS:
            call.edit(
                Edit(action="type", target=target, value=""),
                Edit(action="define", target=target, value=_STRING_KINDS[kind], size=length),
            )
            size, text = call.program.data_size(start), call.names.text_at(start)
        elif kind == "pascal":
            size = length or memory.read(start, 1)[0] + 1
            call.edit(
                Edit(action="define", target=target, value="data", size=1),
                Edit(action="define", target=hex(start + 1), value="string", size=size - 1),
            )
            text = call.names.text_at(start + 1)
        elif kind == "c32":
            data = memory.read(start, min(length or 1 << 16, 1 << 20))
            text = data.decode("utf-32-le", "replace").partition("\0")[0]
            size = length or 4 * len(text) + 4
            call.edit(
                Edit(action="define", target=target, value="data", size=size),
                Edit(action="type", target=target, value=f"unsigned int[{size // 4}]"),
            )
        else:
            raise refusal(f"Unknown string kind: {kind}")
        return {"addr": addr, "ok": True, "size": size, "text": text}

    return call.soft(work, {"addr": addr, "ok": False})


class OperandType(At, kw_only=True):
    op_n: int = 0
    kind: str = ""
    struct: str = ""
    delta: int = 0
    target_addr: str = ""


@tool("sets")
def set_op_type(call: IdaCall, items: list[OperandType]) -> list[Json]:
    """Show an operand as hex, dec, char, binary, octal, offset, or stroff with a struct. stkvar resets it."""

    def asked(item: OperandType) -> Json:
        return {"addr": item.addr, "op_n": item.op_n, "kind": item.kind, "ok": False}

    def plan(item: OperandType) -> Json:
        if item.delta or (item.target_addr and call.address(item.target_addr)):
            raise refusal("delta and target_addr are not supported")
        if not item.kind or (item.kind == "stroff" and not item.struct):
            raise refusal("Give a kind, and for stroff a struct")
        form = {"stroff": item.struct, "stkvar": ""}.get(item.kind, item.kind)
        edit = Edit(action="format", target=hex(call.mapped(item.addr)), value=form, operand=item.op_n)
        return asked(item) | {"ok": True, "edit": edit}

    return call.edit_each(items, plan, asked)


@tool()
def force_recompile(call: IdaCall, items: list[At] | None = None) -> Json:
    """Never needed: pseudocode follows every edit. Confirms the functions, or all of them."""
    functions = [] if items else list(call.program.functions())
    for item in items or ():
        try:
            functions.append(call.function(item.addr))
        except BinloupeError:
            continue
    return {
        "summary": {"total": len(functions), "ok": len(functions), "failed": 0, "all": not items},
        "results": [{"addr": hex(f.addr), "name": call.names.of_function(f), "ok": True} for f in functions],
    }


class StackName(At, kw_only=True):
    name: str = ""


class StackVariable(StackName, kw_only=True):
    offset: str = ""
    ty: str = ""


def _named(item: StackName) -> Json:
    return {"addr": item.addr, "name": item.name}


def _set_slot(call: IdaCall, function: int, key: str, name: str, kind: str) -> None:
    call.edit(
        Edit(action="rename", target=hex(function), variable=f"key:{key}", value=name),
        Edit(action="type", target=hex(function), variable=f"key:{key}", value=kind),
    )


@tool("sets")
def declare_stack(call: IdaCall, items: list[StackVariable]) -> list[Json]:
    """Name and type a stack slot. Its offset is from the stack pointer at entry, as stack_frame gives it."""

    def one(item: StackVariable) -> Json:
        if not (item.name and item.ty):
            raise refusal("A stack variable needs a name and a ty")
        _set_slot(
            call, call.function(item.addr).addr, slot_key(number(item.offset, "offset")), item.name, item.ty
        )
        return _named(item)

    return call.each(items, one, _named)


@tool("sets", seconds=90)
def delete_stack(call: IdaCall, items: list[StackName]) -> list[Json]:
    """Take back a stack variable's name and type. A slot that the code uses returns to its default."""

    def one(item: StackName) -> Json:
        function = call.function(item.addr)
        declared = [slot for slot in declared_slots(call, function.addr) if slot.name == item.name]
        slot = next((slot for slot in declared or frame_of(call, function) if slot.name == item.name), None)
        if slot is None:
            raise refusal(f"{item.name} not found in the frame")
        if slot.special or slot.argument:
            raise refusal(f"{item.name} is {'a special frame member' if slot.special else 'an argument'}")
        _set_slot(call, function.addr, slot.key, "", "")
        return _named(item)

    return call.each(items, one, _named)
