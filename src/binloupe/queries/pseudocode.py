"""The decompiler's text with the user's names and comments put in, which needs no new decompilation."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import structs

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.pseudocode import Line, Pseudocode, Span, Variable
from binloupe.model.resolved import Resolved
from binloupe.model.text import one_line, shorten
from binloupe.queries.listing import with_enum_operands
from binloupe.queries.reader import Reader
from binloupe.queries.resolved import Pointers
from binloupe.queries.targets import fail
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.program import StoredFunction
from binloupe.types.c_types import TypeHints
from binloupe.workspace.decompiling import decompile_ahead, pseudocode


def pseudocode_of(
    reader: Reader,
    function: StoredFunction,
    *,
    limit: float = 0,
    wait: float | None = None,
    hints: TypeHints | None = None,
    standalone: bool = False,
) -> Pseudocode:
    """`limit` bounds the work. After `wait`, `TimeoutError` is raised and the work goes on."""
    program = reader.program
    pointers = reader.names.pointers.used_by(function.addr)
    hints = _completed(program, function, program.hints(function.addr) if hints is None else hints, pointers)
    decompiled = partial(
        pseudocode,
        reader.workspace.entries,
        reader.binary,
        program,
        function.addr,
        control=reader.control,
        limit=limit,
        wait=wait,
        standalone=standalone,
    )
    try:
        found = decompiled(hints)
        if left := _unplaced(program, found):
            found = decompiled(structs.replace(hints, kept=left))
    except BinloupeError as error:
        if error.code == Code.CANCELLED:
            raise
        message = f"Cannot decompile {reader.names.of_function(function)}. {error.message}"
        hint = f"{error.hint} To read it as assembly, disassemble {function.addr:#x}.".strip()
        raise fail(reader, error.code, message, hint) from None
    shown = found if standalone else _with_pointers(reader.names.pointers, pointers, found)
    shown = with_annotations(program, shown, standalone=standalone)
    shown = structs.replace(
        shown, warnings=[*_difference(shown), *found.warnings, *_kept_aside(program, found)]
    )
    reader.gaps.note(reader.names.of_function(function), shown.warnings)
    return shown


def pseudocode_of_each(
    reader: Reader, functions: list[StoredFunction], *, limit: float = 0, code_page: str = ""
) -> list[Pseudocode | BinloupeError]:
    """For one batch of a `Sweep`."""
    program, used_by = reader.program, reader.names.pointers.used_by
    given = {f.addr: structs.replace(program.hints(f.addr), code_page=code_page) for f in functions}
    wanted = {f.addr: _completed(program, f, given[f.addr], used_by(f.addr)) for f in functions}
    errors = decompile_ahead(reader.workspace.entries, reader.binary, program, wanted, reader.control, limit)

    def outcome(function: StoredFunction) -> Pseudocode | BinloupeError:
        try:
            return errors.get(function.addr) or pseudocode_of(
                reader, function, limit=limit, hints=given[function.addr]
            )
        except BinloupeError as error:
            if error.code == Code.CANCELLED:
                raise
            return error

    return list(map(outcome, functions))


def _completed(
    program: AnnotatedProgram, function: StoredFunction, hints: TypeHints, pointers: list[Resolved]
) -> TypeHints:
    hints = with_enum_operands(program, function.addr, hints)
    return structs.replace(hints, apis={each.addr: each.api for each in pointers})


def _with_pointers(pointers: Pointers, used: list[Resolved], pseudocode: Pseudocode) -> Pseudocode:
    """Each gets its API's name, and a line after the code that says how that is known."""
    shown = (
        {span.ref for line in pseudocode.lines for span in line.spans if span.kind == "global"}
        if used
        else ()
    )
    if not (used := [each for each in used if each.addr in shown]):
        return pseudocode
    names: dict[int | str, str | None] = {each.addr: pointers.name_of(each.addr) for each in used}
    lines = [_respelled(line, lambda span, word: names.get(span.ref) or word) for line in pseudocode.lines]
    lines += [Line(f"// {each.api} is the pointer at {each.addr:#x}, {each.evidence}") for each in used]
    return structs.replace(pseudocode, lines=lines)


def _difference(pseudocode: Pseudocode) -> Iterator[str]:
    if pseudocode.check and pseudocode.check.line is not None:
        own = [
            (number, line)
            for number, line in enumerate(pseudocode.lines, 1)
            if not line.text.lstrip().startswith("//")
        ]
        number, line = own[pseudocode.check.line]
        place = f" ({line.addrs[0]:#x})" if line.addrs else ""
        yield f"The pseudocode does not do what the instructions do. They first differ at its line {number}{place}."


def _unplaced(program: AnnotatedProgram, pseudocode: Pseudocode) -> list[str]:
    names, kinds = (program.annotations.at(kind, pseudocode.addr) for kind in ("local_name", "local_type"))
    placed = {stored_key(program, pseudocode.addr, variable) for variable in pseudocode.variables}
    return sorted((names.keys() | kinds.keys()) - placed)


def _kept_aside(program: AnnotatedProgram, pseudocode: Pseudocode) -> Iterator[str]:
    names = program.annotations.at("local_name", pseudocode.addr)
    if left := _unplaced(program, pseudocode):
        listed = ", ".join(f"key:{key}" + (f" ({names[key]})" if key in names else "") for key in left)
        yield f"What was given to these fits no variable, and is kept: {shorten(listed, 160)}."


def stored_key(program: AnnotatedProgram, function: int, variable: Variable) -> str:
    """The key under which the user's name and type for a variable are kept."""
    names, kinds = (program.annotations.at(kind, function) for kind in ("local_name", "local_type"))
    return next(
        (key for key in (variable.key, *variable.aliases) if key in names or key in kinds), variable.key
    )


def with_annotations(
    program: AnnotatedProgram, pseudocode: Pseudocode, *, standalone: bool = False
) -> Pseudocode:
    if not program.annotations.revision and not program.annotations.has("local_name"):
        return pseudocode
    locals_ = _variable_names(program, pseudocode)
    lines = [_renamed(program, line, locals_, standalone) for line in pseudocode.lines]
    pairs = zip(pseudocode.lines, lines, strict=True)
    return structs.replace(
        pseudocode,
        prototype=next(
            (new.text for old, new in pairs if old.text == pseudocode.prototype), pseudocode.prototype
        ),
        lines=list(_commented(program, pseudocode.addr, lines)),
        variables=[
            variable
            if locals_[variable.key] == variable.name
            else structs.replace(variable, name=locals_[variable.key], plain_name="")
            for variable in pseudocode.variables
        ],
    )


def _variable_names(program: AnnotatedProgram, pseudocode: Pseudocode) -> dict[str, str]:
    """A name that the decompiler chose gives way if the user has given it to another variable."""
    stored = program.annotations.at("local_name", pseudocode.addr)
    keys = {variable.key: stored_key(program, pseudocode.addr, variable) for variable in pseudocode.variables}
    given = {own: stored[key] for own, key in keys.items() if key in stored}
    names: dict[str, str] = {}
    taken: set[str] = set()
    for variable in sorted(pseudocode.variables, key=lambda variable: variable.key not in given):
        name = given.get(variable.key, variable.name)
        while name in taken:
            name += "_"
        taken.add(name)
        names[variable.key] = name
    return names


def _renamed(program: AnnotatedProgram, line: Line, locals_: dict[str, str], standalone: bool) -> Line:
    def spell(span: Span, word: str) -> str:
        if isinstance(span.ref, str):
            return locals_.get(span.ref, word)
        if not (given := program.given_name(span.ref)):
            return word
        if span.kind == "string":
            # A string says more than its name, so it gets both.
            return f"{word} /* {given} */"
        return re.sub(r"\W", "_", given) if standalone else given

    return _respelled(line, spell)


def _respelled(line: Line, spell: Callable[[Span, str], str]) -> Line:
    text, spans, done = "", [], 0
    for span in sorted(line.spans, key=lambda span: span.start):
        word = spell(span, line.text[span.start : span.end])
        text += line.text[done : span.start]
        spans.append(Span(len(text), len(text) + len(word), span.kind, span.ref))
        text, done = text + word, span.end
    return Line(text + line.text[done:], line.addrs, spans)


def _commented(program: AnnotatedProgram, function: int, lines: list[Line]) -> Iterator[Line]:
    """A comment goes to the line that holds its instruction or, if that was optimised away, to the next."""
    line_of: dict[int, int] = {}
    for number, line in reversed(list(enumerate(lines))):
        line_of |= dict.fromkeys(line.addrs, number)
    line_of |= {line.addrs[0]: number for number, line in reversed(list(enumerate(lines))) if line.addrs}
    known = sorted(line_of)
    above: list[str] = []
    beside: dict[int, list[str]] = {}
    for addr, text in program.comments_in(function):
        if addr == function or not known:
            above += text.split("\n")
        else:
            nearest = known[min(bisect_right(known, addr - 1), len(known) - 1)]
            beside.setdefault(line_of[nearest], []).extend(text.split("\n"))
    yield from (Line(f"// {one_line(text)}".rstrip()) for text in above)
    for number, line in enumerate(lines):
        remarks = [f"// {one_line(text)}".rstrip() for text in beside.get(number, [])]
        if len(remarks) == 1:
            yield Line(f"{line.text}  {remarks[0]}", line.addrs, line.spans)
        else:
            indent = line.text[: len(line.text) - len(line.text.lstrip())]
            yield from (Line(indent + remark) for remark in remarks)
            yield line
