"""Writes a YARA rule from a function's code and from strings."""

import re
from collections.abc import Sequence
from itertools import groupby

from binloupe.model.errors import Code
from binloupe.model.index import MANAGED, String
from binloupe.model.text import quoted, shorten
from binloupe.queries.byte_signatures import Pattern, pattern_of_range
from binloupe.queries.reader import Reader
from binloupe.queries.targets import fail, find_address, find_function

_FEWEST_FIXED, _LONGEST_CODE, _LONGEST_TEXT = 16, 512, 256
_SHORTEST_TEXT = 4
_IN_A_LINE = 24
_TOKEN_OPERAND = 4


def write_rule(reader: Reader, function: str, strings: Sequence[str]) -> str:
    """Nothing from the file is written unescaped, and the rule's name has only word characters."""
    sha256, lines, name = reader.binary.source.sha256, [], "strings"
    if function:
        name, pattern = _code(reader, function)
        digits = ["??" if byte is None else f"{byte:02X}" for byte in pattern]
        rows = (" ".join(digits[at : at + _IN_A_LINE]) for at in range(0, len(digits), _IN_A_LINE))
        lines += ["$code = {", *(f"    {row}" for row in rows), "}"]
    texts = dict.fromkeys(_text(reader, wanted) for wanted in strings)
    lines += [f"$text{number} = {text}" for number, text in enumerate(texts, 1)]
    body = "".join(f"        {line}\n" for line in lines)
    return (
        f"rule sample_{sha256[:8]}_{re.sub(r'[^A-Za-z0-9]+', '_', name)[:60]}\n{{\n"
        f'    meta:\n        sha256 = "{sha256}"\n'
        f"    strings:\n{body}    condition:\n        all of them\n}}\n"
    )


def _code(reader: Reader, target: str) -> tuple[str, Pattern]:
    """The function's longest unbroken run of blocks."""
    program, function = reader.program, find_function(reader, target)
    runs: list[list[int]] = []
    for block in program.blocks(function.addr):
        # Alignment between blocks is part of the run.
        if runs and 0 <= block.start - runs[-1][1] < 16:
            runs[-1][1] = block.end
        else:
            runs.append([block.start, block.end])
    start, end = max(runs, key=lambda run: run[1] - run[0], default=(function.addr, function.addr + 1))
    end = min(end, start + _LONGEST_CODE)
    if function.source == MANAGED:
        pattern = _without_tokens(reader, function.addr, start, end)
    else:
        pattern = pattern_of_range(program, start, end, wildcards=True)
    pieces = [list(piece) for _, piece in groupby(pattern, lambda byte: byte is None)]
    # YARA wants a pattern to start and end with something to look for.
    pattern = [
        byte
        for n, piece in enumerate(pieces)
        for byte in piece
        if byte is not None or 0 < n < len(pieces) - 1
    ]
    if (fixed := sum(byte is not None for byte in pattern)) < _FEWEST_FIXED:
        message = (
            f"The function has only {fixed} bytes that are not addresses, and a rule needs {_FEWEST_FIXED}."
        )
        raise fail(reader, Code.BAD_ARGUMENT, message, "Choose a larger one, or strings.")
    return reader.names.of_function(function), pattern


def _without_tokens(reader: Reader, method: int, start: int, end: int) -> Pattern:
    """In IL, what changes from build to build is the row of a token. Its last byte names the table."""
    pattern: Pattern = list(reader.program.memory.read(start, end - start))
    for instruction in reader.program.listing(method):
        last = instruction.addr + instruction.size - start
        is_plain = instruction.mnemonic.startswith(
            ("ldc.", "switch", "leave", "br", "beq", "bg", "bl", "bne")
        )
        if instruction.size > _TOKEN_OPERAND and not is_plain and _TOKEN_OPERAND <= last <= len(pattern):
            pattern[last - _TOKEN_OPERAND : last - 1] = [None] * (_TOKEN_OPERAND - 1)
    return pattern


def _text(reader: Reader, wanted: str) -> str:
    """`wanted` is a string's address, or text that a string holds."""
    program = reader.program
    found: String | None
    if re.fullmatch(r"(?:file:)?0x[0-9a-fA-F]+", wanted):
        found = program.string_at(find_address(reader, wanted))
        text = found.text if found else ""
    else:
        found, text = next((string for string in program.strings() if wanted in string.text), None), wanted
    if found is None:
        hint = "A rule cannot see a hidden string: give the function that decodes it."
        raise fail(
            reader, Code.UNKNOWN_TARGET, f"The file has no string {quoted(shorten(wanted, 80))}.", hint
        )
    if len(text := text[:_LONGEST_TEXT]) < _SHORTEST_TEXT:
        raise fail(reader, Code.BAD_ARGUMENT, f"A string in a rule needs {_SHORTEST_TEXT} characters.")
    is_wide = found.kind == "utf-16"
    data = text.encode("utf-16-le" if is_wide and not text.isascii() else "utf-8", "replace")
    escaped = (chr(b) if 0x20 <= b < 0x7F else f"\\x{b:02x}" for b in re.sub(rb'["\\]', rb"\\\g<0>", data))
    return f'"{"".join(escaped)}"' + " wide" * (is_wide and text.isascii())
