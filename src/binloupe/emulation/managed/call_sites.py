"""Runs a .NET method at each of its calls, with the arguments that the code before the call makes."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from binloupe.emulation.managed.interpreter import FAULTS, Frame, Interpreter, taken_by
from binloupe.emulation.managed.values import Array, Instance, Pointer, Stop, Unknown, joined
from binloupe.model.emulation import Memories, Setup, SiteResult, Sites, Stretch
from binloupe.model.index import RefKind
from binloupe.model.managed import Method, Op
from binloupe.model.text import quoted, shorten
from binloupe.store.program import Program

_SECONDS_BESIDE = 1.0
"""For a call that only may make an argument."""
_LONGEST = 4096


def at_each_site(program: Program, setup: Setup, report: Callable[[str, float], None]) -> Sites:
    assert setup.start is not None
    reader, results = _Reader(program, time.monotonic() + setup.seconds, setup.start), list[SiteResult]()
    sites = defaultdict(set)
    for source, _, kind, owner in program.references_to(setup.start):
        if kind == RefKind.CALL and owner is not None:
            sites[owner].add(source)
    for first in filter(None, [reader.method(setup.first) if setup.first else None]):
        reader.read(first)
    for number, (owner, addrs) in enumerate(sorted(sites.items())):
        report("Emulating", number / len(sites))
        if method := reader.method(owner):
            reader.initialise(method.member.owner.full_name)
            if method.member.name != ".cctor":
                reader.read(method)
        results += [
            reader.results.get(addr) or SiteResult(addr, problem="Its caller could not be followed.")
            for addr in sorted(addrs)
        ]
    memories = Memories([Stretch(site, data) for site, data in reader.arrays.items()])
    wanted = (each for each in memories.written if setup.dump and setup.dump[0] in (None, each.addr))
    memories.dump = next(wanted, None)
    return Sites(results, list(_doubts(program, reader)), memories)


def _doubts(program: Program, reader: "_Reader") -> Iterator[str]:
    writers = {
        owner
        for addr in reader.used_statics
        for _, _, kind, owner in program.references_to(addr)
        if kind == RefKind.WRITE
    }
    names = [
        name.name
        for addr in sorted(filter(None, writers - reader.have_run))
        if (name := program.name_at(addr))
    ]
    if names:
        listed = shorten(", ".join(names), 200)
        yield f"It reads static fields that are also set by {listed}. To run one beforehand, give first."


class _Reader(Interpreter):
    """Goes through a caller once, from top to bottom. What it cannot work out is `Unknown`."""

    def __init__(self, program: Program, deadline: float, target: int) -> None:
        super().__init__(program, deadline)
        self._target, self._end = target, deadline
        self.results: dict[int, SiteResult] = {}
        self.arrays: dict[int, bytes] = {}
        """By site, the results that are bytes."""
        self.have_run: set[int | None] = set()
        self.used_statics: set[int] = set()

    def run_initialiser(self, method: Method) -> None:
        """One with a loop must really run. Any other is read, so that a call with no model costs only one field."""
        self.have_run.add(method.member.addr)
        if any(target <= op.addr for op in method.code for target in op.targets):
            try:
                self.call(method.member, [])
            except Stop as stop:
                stored = (op.member.addr for op in method.code if op.name == "stsfld" and op.member)
                self.statics |= dict.fromkeys(
                    stored, Unknown(f"comes from a static constructor in which {stop}")
                )
            if not any(op.member and op.member.addr == self._target for op in method.code):
                return
            kept = dict(self.statics)
            self.read(method)
            self.statics |= kept
        else:
            self.read(method)

    def read(self, method: Method) -> None:
        self.have_run.add(method.member.addr)
        count = len(method.member.parameters or ()) + (not method.member.is_static)
        frame = Frame(method, [Unknown("comes from the caller's own arguments")] * count)
        varying = Unknown("depends on the way that was taken")
        stores = Counter(int(op.number) for op in method.code if op.name in ("stloc", "ldloca"))
        meetings = {target for op in method.code for target in op.targets} | {
            h.first for h in method.handlers
        }
        is_straight = True
        for op in method.code:
            if op.addr in meetings:
                # Only what cannot have been changed on another way is still known.
                frame.locals = [
                    v if stores[n] == 1 and isinstance(v, int | str | float) else varying
                    for n, v in enumerate(frame.locals)
                ]
                frame.stack = []
            is_straight &= not op.targets
            if op.targets or op.name in ("ret", "throw"):
                frame.stack = []
            else:
                self._try(frame, op, varying)
            if op.name == "stsfld" and op.member and not is_straight and _is_set_twice(method, op):
                self.statics[op.member.addr] = varying

    def _try(self, frame: Frame, op: Op, varying: Unknown) -> None:
        is_call = op.name in ("call", "callvirt", "newobj") and op.member is not None
        count = taken_by(op) if is_call else 3
        frame.stack[:0] = [varying] * (count - len(frame.stack))
        before, outer = list(frame.stack), self.deadline
        given = before[len(before) - count :]
        is_site = is_call and op.member is not None and op.member.addr == self._target
        shown = list(map(_shown, given)) if is_site else []
        # No one call may use up the time of all the others.
        left = self._end - (now := time.monotonic())
        self.deadline = now + (left / 2 if is_site else min(left / 8, _SECONDS_BESIDE))
        try:
            self.step(frame, op)
            if is_site and op.member:
                self.results[op.addr] = _result(
                    op.addr, shown, frame.stack[-1] if op.member.type.name != "void" else None
                )
                if frame.stack and isinstance(made := frame.stack[-1], Array) and made.element == "byte":
                    self.arrays[op.addr] = made.data
                self.used_statics |= self.read_statics
        except (Stop, *FAULTS) as error:
            reason = str(error) if isinstance(error, Stop) else "a value is not known"
            unknown = (
                next((each for each in given[::-1] if isinstance(each, Unknown)), None)
                if is_call or not isinstance(error, Stop)
                else None
            )
            unknown = unknown or Unknown(f"is not known, since {reason}")
            if is_site:
                self.results[op.addr] = SiteResult(
                    op.addr, shown, problem=f"{reason[0].upper()}{reason[1:]}."
                )
            _forget(frame, op, before, given if is_call else [], unknown)
        finally:
            self.deadline = outer


def _is_set_twice(method: Method, store: Op) -> bool:
    return sum(op.name == "stsfld" and op.member == store.member for op in method.code) > 1


def _forget(frame: Frame, op: Op, before: list[Any], given: list[Any], unknown: Unknown) -> None:
    """After an instruction that failed: its result is not known, and nor is what it may have changed."""
    is_store = op.name.startswith("st")
    touched = given if given or not is_store else before[-3:]
    for value in touched:
        if isinstance(value, Array):
            value.items[:] = [unknown] * len(value.items)
        elif isinstance(value, Instance):
            value.fields = dict.fromkeys(value.fields, unknown)
        elif isinstance(value, Pointer):
            value.holder[value.key] = unknown
    if op.member and op.member.parameters is not None and op.name != "ldftn":
        gives = op.name == "newobj" or op.member.type.name != "void"
        frame.stack = before[: len(before) - len(given)] + [unknown] * gives
    else:
        # How many values it takes is not worth a table: what is below them is then unknown too.
        frame.stack = [] if is_store else [unknown]


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return quoted(shorten(joined(value), 200))
    if isinstance(value, Array):
        return f"{value.element}[{len(value.items)}]"
    return (
        "?"
        if isinstance(value, Unknown)
        else "null"
        if value is None
        else str(value)
        if isinstance(value, int | float)
        else "object"
    )


def _result(site: int, shown: list[str], value: Any) -> SiteResult:
    if isinstance(value, Array) and value.element in ("byte", "char"):
        value = value.data.decode("utf-16-le" if value.element == "char" else "utf-8", "backslashreplace")
    if isinstance(value, str):
        return SiteResult(site, shown, text=shorten(joined(value), _LONGEST))
    if isinstance(value, Unknown):
        return SiteResult(site, shown, problem=f"Its result {value.reason}.")
    return SiteResult(site, shown, value % (1 << 64) if isinstance(value, int) else None)
