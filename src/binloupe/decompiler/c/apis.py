"""What calls into the system say about the variables around them: their types, names and constants."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from binloupe.decompiler.c.literals import text_at
from binloupe.decompiler.c.tree import Expression, Local, holder
from binloupe.decompiler.types import Type
from binloupe.decompiler.work import Work

_LOOK_UPS = frozenset({"GetProcAddress", "dlsym", "dlvsym"})
_VAGUE = re.compile(
    r"(?:\w|s\d|[ul]?p?[a-z]|ptr|str\d?|string\d?|src|source|dest(?:ination)?|dst|hObject|hHandle|buf(?:fer)?|val(?:ue)?|arg\d*|param\d*|len(?:gth)?|size|"
    r"count|nmemb|nptr|this|result|memory|block|l?p[a-z]{,2}|ppv\w*|phkResult|lpString\d?|__?\w)",
    re.IGNORECASE,
)
"""Names of parameters that say no more than a type does."""
_POINTING = re.compile(r"^l?p(?:sz|v)?(?=[A-Z]|cb|cch|dw|h[A-Zk])")


def _global(node: Expression) -> int | None:
    return node.local.addr + node.value if node.op == "Address" and node.local and node.local.addr else None


def looked_up(work: Work, call: Expression) -> tuple[str, Type] | None:
    """The function that a call finds by a constant name, if the type library knows it."""
    context, callee = work.context, call.value.callee
    if not callee or context.library_name(callee) not in _LOOK_UPS or len(call.operands) < 3:
        return None
    name = text_at(context.program, addr, unit=1) if (addr := _global(call.operands[2])) else None
    prototype = context.library.prototype(name.text) if name and name.text.isidentifier() else None
    return (name.text, work.given.types.api(name.text, prototype)) if name and prototype else None


def interfaces(work: Work, call: Expression) -> Iterator[tuple[Expression, Type]]:
    """COM yields an interface through the argument that follows its IID. Gives that argument and its type."""
    context, types = work.context, work.given.types
    for iid, out in (
        zip(call.operands[1:], call.operands[2:], strict=False) if context.header.os == "windows" else ()
    ):
        data = bytes(context.program.memory.view(addr, 16)) if (addr := _global(iid)) else b""
        if len(data) == 16 and data[6:].strip(b"\0") and (name := context.library.interface(data)):
            yield out, types.pointer(types.pointer(types.named(name)))


def suggest_names(work: Work, nodes: list[Expression]) -> None:
    """A variable takes the name of the parameter that it fills, unless it fills others too."""
    library, found = work.context.library, dict[Local, set[str]]()
    for node in nodes:
        if node.op == "Assign" and (local := holder(node.operands[0])) and node.operands[1].op == "Call":
            site = node.operands[1].value
            if api := looked_up(work, node.operands[1]):
                found.setdefault(local, set()).add(f"p{api[0]}")
            if site.signature.owner and local.addr is None:
                local.constants = library.constants(site.signature.owner, "")
        if node.op != "Call":
            continue
        signature = node.value.signature
        for out, kind in interfaces(work, node):
            if out.op == "Address" and out.local and not out.value:
                found.setdefault(out.local, set()).add(f"p{kind.target.target.name}")
        for argument, value in zip(signature.arguments, node.operands[1:], strict=True):
            is_address = value.op == "Address" and not value.value
            local = value.local if is_address else holder(value)
            if local and local.addr is None and (name := argument.name.lstrip("_")):
                if (
                    signature.owner
                    and not local.constants
                    and (known := library.constants(signature.owner, argument.name))
                ):
                    local.constants = replace(known, bits=8 * min(local.size or 8, 8))
                name = _POINTING.sub("", name) if is_address else name
                if name == "fd" or not _VAGUE.fullmatch(name):
                    found.setdefault(local, set()).add(name)
    for local, names in found.items():
        if not local.name and len(names) == 1 and local.addr is None:
            local.name = names.pop()
