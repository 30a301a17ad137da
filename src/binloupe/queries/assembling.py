"""Assembly text as bytes for one place in a program."""

import re

from binloupe.arch import in_mode
from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch
from binloupe.queries.reader import Reader
from binloupe.queries.targets import find_address
from binloupe.store.program import Program
from binloupe.workers.tasks.assemble import AssembleTask

_SECONDS = 10
# As in other assemblers, `rip+name` is where the name is.
_WORD = re.compile(r"(?<![\w.$@])(?:(?i:rip)\s*\+\s*)?([A-Za-z_][\w.$@]*)")
_AUTOMATIC = re.compile(r"(?:sub|g|loc)_[0-9a-fA-F]+")


def arch_at(program: Program, addr: int) -> Arch:
    """ARM and Thumb functions can be in one program."""
    arch, function = program.header.arch, program.function_at(addr)
    return in_mode(arch, function.thumb) if function else arch


def assemble(reader: Reader, addr: int, text: str) -> bytes:
    """Instructions are separated by `;` or line breaks, and may use the program's names."""
    extras.require("assembler")

    def resolved(word: re.Match[str]) -> str:
        known = _AUTOMATIC.fullmatch(word[1]) or reader.program.named(word[1])
        return hex(find_address(reader, word[1])) if known else word[0]

    lines = [line.split(None, 1) for line in re.split(r"[;\n]", text) if line.strip()]
    if not lines:
        raise BinloupeError(Code.BAD_ARGUMENT, "There is no instruction to assemble.")
    task = AssembleTask(
        arch_at(reader.program, addr),
        addr,
        [" ".join(line) for line in lines],
        [" ".join([line[0], *(_WORD.sub(resolved, rest) for rest in line[1:])]) for line in lines],
    )
    return reader.run(task, _SECONDS)
