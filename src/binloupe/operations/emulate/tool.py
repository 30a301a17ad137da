"""Running a file's code in an emulator."""

from typing import Annotated, Literal

from msgspec import Meta

from binloupe.arch import PROCESSORS
from binloupe.model import extras
from binloupe.model.emulation import Run, Setup, SiteResult, Sites
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import MANAGED
from binloupe.model.notation import text_or_bytes
from binloupe.model.text import quoted, shorten
from binloupe.operations.annotate.draft import Edit
from binloupe.operations.annotate.tool import Annotate, annotate
from binloupe.operations.emulate import dumps, setups
from binloupe.operations.emulate.result import Emulation, Story
from binloupe.operations.emulate.setups import Hooks, Words
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import PagedRequest, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.produced_bytes import Delivery, Produced, check_new, deliver
from binloupe.queries.targets import fail, find_function
from binloupe.store.annotated import overrides
from binloupe.workers.tasks.emulate import CallSitesTask, RunTask, UnpackTask
from binloupe.workers.tasks.emulate_managed import ManagedSitesTask
from binloupe.workers.tasks.emulate_windows import EmulateWindowsTask

_GRACE = 30
"""Seconds past its own limit after which a worker is killed."""
_TAKES = {
    "run": {"args", "argv", "stdin", "set", "watch", "until", "first"},
    "sites": {"stdin", "set", "first", "comment"},
    "unpack": {"args", "argv", "stdin", "set", "watch", "until"},
    "windows": {"argv"},
}


class Emulate(PagedRequest, kw_only=True, frozen=True):
    target: Annotated[str, about("By default the whole program")] = ""
    args: Annotated[Words, about("Number, name, str:TEXT, wstr:, hex:, buf:SIZE, double:")] = ()
    mode: Literal["run", "sites", "unpack", "windows"] = "run"
    argv: Words = ()
    stdin: str = ""
    set: Annotated[Words, about("REGISTER=VALUE or ADDRESS=VALUE")] = ()
    hook: Hooks = ()
    watch: Annotated[Words, about("[read:|write:]ADDRESS[:SIZE], at:CODE or a register")] = ()
    until: Annotated[str, about("Stop here")] = ""
    first: Annotated[str, about("Call this beforehand")] = ""
    comment: Annotated[bool, about("Comment each site")] = False
    dump: Annotated[str, about("Open ADDRESS[:SIZE], or result, as a child")] = ""
    out: Annotated[str, about("Save the dump")] = ""
    time_limit: Annotated[float, Meta(gt=0, le=3600)] = 15


def emulate(call: Call, request: Emulate) -> Emulation:
    """Emulate a function or a program. Gives its result, output, changed memory, strings and calls. Mode sites runs
    the target at each call site (string decryption); unpack runs to the OEP, dumps and rebuilds the IAT; windows
    gives an API trace of a whole PE or shellcode."""
    for name in sorted(set().union(*_TAKES.values()) - _TAKES[request.mode]):
        if getattr(request, name):
            raise BinloupeError(Code.BAD_ARGUMENT, f"The mode {request.mode} does not take {name}.")
    if request.out and not request.dump and request.mode != "unpack":
        raise BinloupeError(Code.BAD_ARGUMENT, "out saves a dump.", "Give dump too.")
    if request.out and not request.cursor:
        check_new(call.workspace.policy, request.out)
    if request.mode == "sites" and request.target and find_function(call, request.target).source == MANAGED:
        return call.remember(lambda: _managed_sites(call, request), reuse=bool(request.cursor)).page(call)
    extras.require("speakeasy" if request.mode == "windows" else "emulate")
    modes = {"run": _run, "sites": _sites, "unpack": _unpack, "windows": _windows}
    setup = _setup(call, request)
    story = call.remember(lambda: modes[request.mode](call, request, setup), reuse=bool(request.cursor))
    return story.page(call)


def _setup(call: Call, request: Emulate) -> Setup:
    start = setups.code_at(call, request.target) if request.target else None
    is_main = start is not None and call.names.at(start) == "main"
    if is_main and request.mode == "run" and not (request.args or request.first):
        start = None
    if start is not None and request.argv and not request.first and request.mode == "run":
        hint = "Give its arguments after its name."
        raise BinloupeError(Code.BAD_ARGUMENT, "argv is for a whole program, not for a function.", hint)
    if start is None:
        if request.args or request.first or request.mode == "sites":
            raise BinloupeError(
                Code.BAD_ARGUMENT, "Name the function to call.", "A whole program takes argv."
            )
        if call.program.header.details.get("runtime") == ".NET":
            raise fail(call, Code.UNSUPPORTED, "It is a .NET assembly, and only native code is emulated.")
    registers, memory = setups.assignments(call, request.set)
    if registers and request.mode == "sites":
        raise BinloupeError(Code.BAD_ARGUMENT, "In the mode sites, the callers set the registers.")
    return Setup(
        start=start,
        first=setups.code_at(call, request.first) if request.first else None,
        arguments=[setups.value_of(call, word) for word in request.args],
        argv=list(map(text_or_bytes, request.argv)),
        stdin=text_or_bytes(request.stdin),
        registers=registers,
        memory=memory,
        hooks=setups.hooks_of(call, request.hook),
        models=setups.models_of(call, request.hook),
        watches=[setups.watch_of(call, word) for word in request.watch],
        until=[setups.spot_of(call, request.until, any_name=request.mode == "unpack")]
        if request.until
        else [],
        seconds=request.time_limit,
        dump=dumps.wanted(call, request.dump),
    )


def _run(call: Call, request: Emulate, setup: Setup) -> Story:
    return _story(call, request, call.run(RunTask(call.folder, setup), setup.seconds + _GRACE))


def _story(call: Call, request: Emulate, run: Run) -> Story:
    story = Story.of(call, run)
    dumps.hand_over(call, story.head, run.memories, request.dump, request.out)
    return story


def _windows(call: Call, request: Emulate, setup: Setup) -> Story:
    header = call.program.header
    if header.format not in ("pe", "raw") or not PROCESSORS[header.arch].engines.speakeasy:
        message = (
            f"The mode windows runs PE files and raw code for x86, not {header.format} for {header.arch}."
        )
        raise fail(call, Code.UNSUPPORTED, message, "Leave the mode out.")
    if setup.models:
        raise BinloupeError(
            Code.BAD_ARGUMENT, "In the mode windows, a hook gives a number for an API's name."
        )
    patches = overrides(call.binary.program, call.program.annotations).patches
    task = EmulateWindowsTask(call.folder, call.original(), patches, setup)
    return _story(call, request, call.run(task, setup.seconds + _GRACE))


def _unpack(call: Call, request: Emulate, setup: Setup) -> Story:
    found = call.run(UnpackTask(call.folder, setup), setup.seconds + _GRACE)
    story = _story(call, request, found.run)
    head = story.head
    head.layers = [hex(entry) for _, entry in found.layers]
    if request.dump:
        return story
    if not found.dump:
        head.detail = f"No written code was run, so there is nothing to dump. {head.detail}".strip()
        return story
    produced = Produced()
    how = "unpacked" if found.entry is None else f"unpacked at {found.entry:#x}"
    deliver(call, Delivery(open=True, out=request.out), produced, found.dump, how)
    head.child, head.path = produced.child, produced.path
    if found.entry is None:
        head.detail = "It wrote a whole program into a file in memory, which is the dump."
    else:
        head.detail = f"The unpacked program starts here. Its dump names {found.imports} imports."
    return story


def _sites(call: Call, request: Emulate, setup: Setup) -> Story:
    setup.start = find_function(call, request.target).addr
    return _told(call, request, call.run(CallSitesTask(call.folder, setup), setup.seconds + _GRACE))


def _managed_sites(call: Call, request: Emulate) -> Story:
    if request.set or request.hook or request.stdin:
        raise BinloupeError(
            Code.BAD_ARGUMENT, "For a .NET method, the mode sites takes only first and comment."
        )
    first = find_function(call, request.first).addr if request.first else None
    setup = Setup(
        start=find_function(call, request.target).addr,
        first=first,
        seconds=request.time_limit,
        dump=dumps.wanted(call, request.dump),
    )
    return _told(call, request, call.run(ManagedSitesTask(call.folder, setup), setup.seconds + _GRACE))


def _told(call: Call, request: Emulate, found: Sites) -> Story:
    story = Story.of_sites(call, found)
    dumps.hand_over(call, story.head, found.memories, request.dump, request.out)
    if request.comment:
        story.head.commented = _comment(call, found.results, story.head.warnings)
    return story


def _comment(call: Call, results: list[SiteResult], warnings: list[str]) -> int:
    """One batch, so that one undo takes it back. A comment that is already there stays."""
    texts: dict[int, list[str]] = {}
    for result in results:
        if not result.problem:
            text = f"= {result.result or 0:#x}" if result.text is None else quoted(result.text)
            texts.setdefault(result.site, []).append(text)
    edits = []
    for site, found in texts.items():
        old, text = call.program.annotations.get("comment", site), shorten(", ".join(found), 1000)
        if text not in (old or ""):
            edits.append(Edit(action="comment", target=hex(site), value=f"{old}\n{text}" if old else text))
    if not edits:
        return 0
    unpaged = Call(call.request, call.workspace, call.control)
    unpaged.binary = call.binary
    outcomes = annotate(unpaged, Annotate(edits=tuple(edits)))
    warnings += outcomes.warnings
    return outcomes.applied


OPERATION = Operation(emulate, "emulate", ("target", "args"), read_only=False, repeatable=False)
