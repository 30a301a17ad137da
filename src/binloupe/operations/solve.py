"""Finding the input that takes a program somewhere."""

import re
import string
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from binloupe.model import extras
from binloupe.model.emulation import Goal, Setup, Solution, Spot, Value
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.notation import text_or_bytes
from binloupe.model.text import quoted, shorten
from binloupe.operations.emulate import setups
from binloupe.operations.emulate.setups import Hooks, Words
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import BinaryRequest, Result, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import View, facts
from binloupe.queries.listing import instructions_in
from binloupe.queries.targets import fail
from binloupe.workers.tasks.solve import SolveTask

_LONGEST = 1024
_GRACE = 15
_SHOWN_OUTPUT = 1500
_CHARSETS = {
    "printable": bytes(range(0x20, 0x7F)),
    "alnum": (string.ascii_letters + string.digits).encode(),
    "digits": string.digits.encode(),
    "hex": string.hexdigits.encode(),
    "any": bytes(range(256)),
}


class Solve(BinaryRequest, kw_only=True, frozen=True):
    find_output: Annotated[str, about("Text to be printed")] = ""
    find: Annotated[Words, about("Addresses or calls to reach")] = ()
    find_result: Annotated[str, about("Number to be returned")] = ""
    avoid: Words = ()
    target: Annotated[str, about("Function to start in; by default the whole program")] = ""
    args: Annotated[Words, about("As for emulate, or argv; ? or str:? if unknown")] = ()
    input: Literal["auto", "stdin", "argv"] = "auto"
    stdin: Annotated[str, about("Known input that comes first")] = ""
    length: Annotated[str, about("Of each unknown line or text: N or MIN-MAX")] = "1-64"
    charset: Annotated[str, about("printable, alnum, digits, hex, any, or like [a-z_]")] = "printable"
    set: Annotated[Words, about("ADDRESS=VALUE")] = ()
    hook: Hooks = ()
    time_limit: Annotated[float, Meta(gt=0, le=86_400)] = 120


class Solved(Result, kw_only=True):
    outcome: Literal["found", "no_path", "budget", "inconclusive"]
    detail: str
    stdin: str | UnsetType = UNSET
    """Each input is written as `emulate` takes it, which for bytes that are not text is `hex:`."""
    argv: list[str] | UnsetType = UNSET
    args: list[str] | UnsetType = UNSET
    output: str | UnsetType = UNSET
    paths: int

    def present(self) -> list[View]:
        texts = {name: getattr(self, name) for name in ("stdin", "argv", "args", "output")}
        shown = {
            name: " ".join(map(quoted, [text] if isinstance(text, str) else text))
            for name, text in texts.items()
            if text is not UNSET
        }
        return [facts([("outcome", self.outcome), *shown.items(), ("paths", self.paths)]), self.detail]


def solve(call: Call, request: Solve) -> Solved:
    """Find input by symbolic execution. Looks for stdin, argv or function arguments that print a text, reach an
    address or return a number. An answer is replayed in the emulator first. outcome: found, no_path, budget (out of
    time) or inconclusive (some paths could not be followed)."""
    extras.require("emulate", "z3")
    if not (request.find_output or request.find or request.find_result):
        raise BinloupeError(Code.BAD_ARGUMENT, "Say what to find.", "Give find_output, find or find_result.")
    goal = Goal(
        find=[_spot(call, word) for word in request.find],
        output=text_or_bytes(request.find_output),
        result=_result(call, request.find_result),
        avoid=[_spot(call, word) for word in request.avoid],
        channel=request.input,
        lengths=_lengths(request.length),
        letters=_letters(request.charset),
    )
    task = SolveTask(call.folder, _setup(call, request), goal)
    try:
        found = call.run(task, request.time_limit + _GRACE)
    except BinloupeError as error:
        if error.code not in (Code.TIMEOUT, Code.OUT_OF_MEMORY):
            raise
        found = Solution(outcome="budget", doubts=[str(error)] * (error.code == Code.OUT_OF_MEMORY))
    return _solved(request, found)


def _setup(call: Call, request: Solve) -> Setup:
    start = setups.code_at(call, request.target) if request.target else None
    if start is None or call.names.at(start) == "main":
        if call.program.header.details.get("runtime") == ".NET":
            raise fail(call, Code.UNSUPPORTED, "It is a .NET assembly, and only native code is followed.")
        start = None
        arguments = [
            Value("unknown text")
            if word in ("?", "str:?")
            else Value("buffer", data=text_or_bytes(word) + b"\0")
            for word in request.args
        ]
    else:
        if request.input == "argv":
            raise BinloupeError(Code.BAD_ARGUMENT, "A function has no argv.", "Mark its arguments with ?.")
        arguments = [setups.value_of(call, word, unknowns=True) for word in request.args]
        if {"float", "unknown number"} <= {value.kind for value in arguments}:
            raise BinloupeError(
                Code.UNSUPPORTED, "Unknown numbers cannot be mixed with floating-point arguments."
            )
    registers, memory = setups.assignments(call, request.set)
    if registers:
        raise BinloupeError(Code.BAD_ARGUMENT, "solve sets memory, not registers.", "Give arguments instead.")
    return Setup(
        start=start,
        arguments=arguments,
        stdin=text_or_bytes(request.stdin),
        memory=memory,
        hooks=setups.hooks_of(call, request.hook),
        models=setups.models_of(call, request.hook),
        seconds=request.time_limit,
    )


def _spot(call: Call, word: str) -> Spot:
    """No path leads to data or into an instruction, but that is not what was meant."""
    program, spot = call.program, setups.spot_of(call, word)
    if isinstance(spot, str):
        return spot
    function, region = program.function_at(spot), program.section_at(spot)
    if not function and region and not region.executable:
        hint = "For a text that is printed, give find_output."
        raise fail(call, Code.BAD_ARGUMENT, f"{spot:#x} is data, not code.", hint)
    blocks = program.blocks(function.addr) if function else []
    for block in blocks if all(block.start != spot for block in blocks) else ():
        if block.start < spot < block.end:
            *_, last = instructions_in(program, block.start, spot, function)
            if last.addr + last.size != spot:
                raise fail(call, Code.BAD_ARGUMENT, f"{spot:#x} is inside the instruction at {last.addr:#x}.")
    return spot


def _result(call: Call, text: str) -> int | None:
    value = setups.value_of(call, text) if text else None
    if value and value.kind != "number":
        raise BinloupeError(Code.BAD_ARGUMENT, "find_result must be a number.")
    return value.number if value else None


def _lengths(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})(?:\s*-\s*(\d{1,9}))?\s*", text)
    if not found or not int(found[1]) <= int(found[2] or found[1]) <= _LONGEST:
        raise BinloupeError(Code.BAD_ARGUMENT, f"The length must be N or MIN-MAX, up to {_LONGEST}.")
    return int(found[1]), int(found[2] or found[1])


def _letters(text: str) -> bytes:
    if text in _CHARSETS:
        return _CHARSETS[text]
    spans = re.findall(r"(.)(?:-(.))?", text[1:-1], re.DOTALL) if text[:1] + text[-1:] == "[]" else []
    if text.startswith("[^") and len(text) > 3:
        return bytes(sorted(set(_CHARSETS["printable"]) - set(_letters(f"[{text[2:]}")))) or _letters("")
    if not spans or not text.isascii() or any(last and last < first for first, last in spans):
        hint = (
            f"Give one of {', '.join(_CHARSETS)}, or ASCII letters and ranges in brackets, such as [a-z0-9_]."
        )
        raise BinloupeError(Code.BAD_ARGUMENT, f"{quoted(shorten(text, 100))} is not a character set.", hint)
    return bytes(sorted({n for first, last in spans for n in range(ord(first), ord(last or first) + 1)}))


def _is_text(data: bytes) -> bool:
    return (
        data.isascii()
        and data.decode().replace("\n", "").isprintable()
        and not data.startswith((b"hex:", b"str:"))
    )


def _spelt(data: bytes) -> str:
    return data.decode() if _is_text(data) else f"hex:{data.hex()}"


def _argument(value: Value, given: str) -> str:
    if given == "?":
        return str(value.number) if value.number < 10**6 else hex(value.number)
    if given != "str:?":
        return shorten(given, 200)
    return f"str:{value.data[:-1].decode()}" if _is_text(value.data[:-1]) else f"hex:{value.data.hex()}"


def _solved(request: Solve, found: Solution) -> Solved:
    bounds = f"lines and texts of {request.length} characters from the set {request.charset}"
    if not (request.target or request.args) and request.input != "stdin":
        bounds += ", and at most three arguments, or one if it reads standard input"
    details = {
        "found": "The emulator met the goal with this input.",
        "no_path": f"Every path was followed, and none meets the goal with {bounds}.",
        "budget": "The budget was used up with paths still open, so an answer may yet exist. "
        "Give length, charset, avoid or hook, start in the function that checks, or raise time_limit.",
        "inconclusive": "No path that could be followed meets the goal, but some could not be followed.",
    }
    result = Solved(outcome=found.outcome, detail=details[found.outcome], paths=found.paths)
    result.warnings = ["The search did not finish."] * (found.outcome == "budget")
    result.warnings += [shorten(doubt, 300) for doubt in found.doubts]
    if found.stdin is not None:
        result.stdin = _spelt(found.stdin)
    if found.argv:
        result.argv = list(map(_spelt, found.argv))
    if found.arguments:
        result.args = list(map(_argument, found.arguments, request.args))
    if found.output:
        result.output = shorten(found.output.decode(errors="backslashreplace"), _SHOWN_OUTPUT)
    return result


OPERATION = Operation(solve, "solve", ("target", "args"), repeatable=False)
