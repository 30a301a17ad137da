"""Patches: worked out here, and kept as annotations, so that the file itself is never touched."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from binloupe.formats.memory import Memory
from binloupe.formats.permissions import flags_of
from binloupe.index.disassembler import decode
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Region
from binloupe.model.index import MANAGED
from binloupe.model.text import one_line, quoted, shorten
from binloupe.operations.annotate.definitions import LARGEST_PATCH, patch_bytes
from binloupe.operations.annotate.draft import Edit
from binloupe.operations.annotate.tool import Annotate, annotate
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import PagedRequest, PagedResult, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.produced_bytes import check_new
from binloupe.operations.framework.views import View, table_of
from binloupe.operations.patch.encodings import inverted, no_ops
from binloupe.operations.patch.saving import save_patched
from binloupe.queries.assembling import arch_at, assemble
from binloupe.queries.listing import instruction_at, instructions_in
from binloupe.queries.targets import fail, find_address
from binloupe.store.program import Program

_MOST_BYTES_SHOWN, _MOST_INSTRUCTIONS_SHOWN = 64, 8
_TAKES = {
    "list": "", "undo": "", "invert": "target", "bytes": "target value", "flags": "target value",
    "nop": "target size", "restore": "target size", "assemble": "target value size",
}  # fmt: skip
Change = tuple[int, bytes]


class Patch(PagedRequest, kw_only=True, frozen=True):
    action: Literal["list", "bytes", "assemble", "nop", "invert", "flags", "restore", "undo"] = "list"
    target: Annotated[str, about("An address or name; for flags, a section")] = ""
    value: Annotated[str, about("Hex; instructions split by `;`; or flags such as rwx")] = ""
    size: Annotated[int, Meta(description="Bytes to replace; by default one instruction", ge=0)] = 0
    preview: bool = False
    out: Annotated[str, about("Then write the patched program as this new file")] = ""


class Patched(Row, kw_only=True):
    addr: str
    size: int
    old: str
    new: str
    before: str = ""
    after: str = ""


class Patches(PagedResult, kw_only=True):
    applied: bool = False
    patches: list[Patched] = []
    path: str | UnsetType = UNSET

    def present(self) -> list[View]:
        return [table_of(self.patches), *([f"Wrote {self.path}"] if self.path else [])]


def patch(call: Call, request: Patch) -> Patches:
    """Patch bytes, instructions or a section's flags. Can assemble, no-op a range or invert a branch. Patches show
    in every tool but never touch the file: `out` exports a copy. restore takes back those at a target; undo, the
    last."""
    result, program = Patches(), call.program
    for name in ("target", "value", "size"):
        if getattr(request, name) and name not in _TAKES[request.action].split():
            raise BinloupeError(Code.BAD_ARGUMENT, f"{request.action} takes no {name}.")
    if request.preview and request.out:
        raise BinloupeError(Code.BAD_ARGUMENT, "A preview changes nothing, so it cannot be exported.")
    if request.out:
        check_new(call.workspace.policy, request.out)
    if request.action == "list":
        changes, before = program.annotations.patches(), call.binary.program
    else:
        changes, edits = _planned(call, request)
        before = program
        done = annotate(call, Annotate(edits=tuple(edits), atomic=True, dry_run=request.preview))
        if refusal := next((outcome.error for outcome in done.results if outcome.error), None):
            raise BinloupeError(refusal.code, refusal.message, refusal.hint)
        result.applied = not request.preview
    if request.out:
        result.path = one_line(save_patched(call, request.out, result.warnings))
    result.patches = call.fill(result, changes, lambda change: _row(before, *change))
    return result


def _planned(call: Call, request: Patch) -> tuple[list[Change], list[Edit]]:
    if request.action == "undo":
        return _undoing(call)
    if not request.target:
        raise BinloupeError(Code.BAD_ARGUMENT, f"{request.action} needs a target.")
    if request.size > LARGEST_PATCH:
        raise BinloupeError(Code.TOO_LARGE, f"A patch is at most {LARGEST_PATCH:,} bytes.")
    if request.action == "flags":
        changes = list(_flags(call, request.target, request.value))
    elif request.action == "restore":
        return _restoring(call, find_address(call, request.target), request.size)
    else:
        addr = find_address(call, request.target)
        changes = [
            (addr, patch_bytes(request.value) if request.action == "bytes" else _code(call, addr, request))
        ]
    return changes, [Edit(action="patch", target=hex(addr), value=data.hex()) for addr, data in changes]


def _restoring(call: Call, addr: int, size: int) -> tuple[list[Change], list[Edit]]:
    runs = ((start, len(data)) for start, data in call.program.annotations.patches())
    if not (run := next((r for r in runs if r[0] < addr + (size or 1) and addr < sum(r)), None)):
        raise fail(call, Code.UNKNOWN_TARGET, f"There is no patch at {addr:#x}.")
    addr, size = (addr, size) if size else run
    edit = Edit(action="patch", target=hex(addr), value="", size=size)
    return [(addr, call.binary.program.memory.read(addr, size))], [edit]


def _undoing(call: Call) -> tuple[list[Change], list[Edit]]:
    """The last patches that were made together, whatever else has been edited since."""
    standing = [
        entry
        for entry in call.binary.database.history()
        if not (entry.undoes or entry.undone_by) and entry.changes[0].kind == "patch"
    ]
    if not standing:
        raise fail(call, Code.CONFLICT, "There is no patch to undo.")
    last = [entry for entry in standing if entry.batch == standing[0].batch]
    earlier = call.program.annotations.copy()
    for change in (change for entry in last for change in entry.changes):
        earlier.set(change.kind, change.addr, change.key, change.old)
    now, then = (
        {addr: byte for start, data in state.patches() for addr, byte in enumerate(data, start)}
        for state in (call.program.annotations, earlier)
    )
    changes: list[Change] = []
    for addr in sorted(addr for addr in now.keys() | then.keys() if now.get(addr) != then.get(addr)):
        byte = bytes([then[addr]]) if addr in then else call.binary.program.memory.read(addr, 1)
        if changes and changes[-1][0] + len(changes[-1][1]) == addr:
            changes[-1] = (changes[-1][0], changes[-1][1] + byte)
        else:
            changes.append((addr, byte))
    return changes, [Edit(action="undo", value=str(entry.id)) for entry in last]


def _code(call: Call, addr: int, request: Patch) -> bytes:
    program, arch = call.program, arch_at(call.program, addr)
    function, first = program.function_at(addr), instruction_at(program, addr)
    if first is None or (function and function.source == MANAGED):
        raise fail(call, Code.UNSUPPORTED, f"There is no native code at {addr:#x}.", "Patch it as bytes.")
    end = addr + (request.size or first.size)
    for block in program.blocks(function.addr) if function else ():
        for edge in (edge for edge in (addr, end) if block.start < edge < block.end):
            *_, cut = instructions_in(program, block.start, edge, function)
            if cut.addr + cut.size != edge:
                message = (
                    f"{edge:#x} is inside the instruction from {cut.addr:#x} to {cut.addr + cut.size:#x}."
                )
                raise fail(call, Code.BAD_ARGUMENT, message, "Start and end the patch between instructions.")
    if request.action == "invert":
        if branch := inverted(arch, program.memory.read(addr, first.size)):
            return branch
        message = f"`{first.mnemonic} {first.operands}` at {addr:#x} is not a conditional branch that has an opposite."
        raise fail(call, Code.BAD_ARGUMENT, message)
    code = assemble(call, addr, request.value) if request.action == "assemble" else b""
    if len(code) > end - addr:
        *_, last = instructions_in(program, addr, addr + len(code), function)
        message = (
            f"It takes {len(code)} bytes ({shorten(code.hex(), 200)}), and there is room for {end - addr}."
        )
        hint = f"To overwrite what follows too, give size {last.addr + last.size - addr}."
        raise fail(call, Code.BAD_ARGUMENT, message, hint)
    if (padding := no_ops(arch, end - addr - len(code))) is None:
        raise fail(call, Code.BAD_ARGUMENT, f"No {arch} no-ops fill {end - addr - len(code)} bytes.")
    return code + padding


def _flags(call: Call, target: str, perms: str) -> Iterator[Change]:
    """In ELF and Mach-O files the loader goes by segments, so it is the section's segment that changes."""
    program, perms = call.program, perms.strip().lower()
    if not re.fullmatch(r"[rwx-]{1,3}", perms):
        raise BinloupeError(Code.BAD_ARGUMENT, f"{quoted(perms)} are not flags.", "Write them as r-x or rw.")
    regions = (*program.summary.sections, *program.memory.segments)
    named = next((r.start for r in regions if r.name == target.strip() and r.perms != "---"), None)
    segment = program.memory.segment_at(find_address(call, target) if named is None else named)
    found = next(
        (f for f in flags_of(program.header, program.memory) if segment and f.segment == segment.start), None
    )
    if found is None:
        raise fail(call, Code.UNSUPPORTED, f"No loaded header holds the flags of {quoted(target)}.")
    if found.ceiling is not None:
        ceiling = program.memory.read(found.ceiling, 1)[0]
        yield found.ceiling, bytes([ceiling | found.given(0, perms)])
    yield found.addr, bytes([found.given(program.memory.read(found.addr, 1)[0], perms)])


def _row(program: Program, addr: int, new: bytes) -> Patched:
    old = program.memory.read(addr, len(new))
    old_hex, new_hex = (shorten(data.hex(), 2 * _MOST_BYTES_SHOWN + 1) for data in (old, new))
    row = Patched(addr=hex(addr), size=len(new), old=old_hex, new=new_hex)
    function = program.function_at(addr)
    if flags := next((f for f in flags_of(program.header, program.memory) if f.addr == addr), None):
        row.before, row.after = flags.spelled(old[0]), flags.spelled(new[0])
    elif function and function.source != MANAGED:
        row.before, row.after = (_as_code(program, addr, data, function.thumb) for data in (old, new))
    return row


def _as_code(program: Program, addr: int, data: bytes, thumb: bool) -> str:
    arch, window = program.header.arch, data + program.memory.read(addr + len(data), 15)
    segment = Region("", addr, len(window), 0, len(window), "r-x")
    memory = Memory([segment], [memoryview(window)], arch.pointer_size, arch.byte_order)
    found = list(
        islice(decode(memory, arch, addr, addr + len(data), thumb=thumb), _MOST_INSTRUCTIONS_SHOWN + 1)
    )
    shown = [f"{i.mnemonic} {i.operands}".strip() for i in found[:_MOST_INSTRUCTIONS_SHOWN]]
    return "; ".join(shown + ["…"] * (len(found) > len(shown)))


OPERATION = Operation(
    patch, "patch", ("action", "target", "value"), read_only=False, repeatable=False, edits=True
)
