"""The instructions of real code, one of each form."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from binloupe.arch import PROCESSORS
from binloupe.formats.load import load
from binloupe.index.disassembler import decode
from binloupe.index.indexer import build_index
from binloupe.model.image import Arch, LoadOptions
from binloupe.store.program import Program
from binloupe.store.writer import write_entry

_NUMBER = re.compile(r"(?<![.\w])-?(0x)?[0-9a-f]*\d[0-9a-f]*|(?<=\b[rxwbhsdqv])\d+|(?<=mm)\d+")
_X86_REGISTER = re.compile(r"\b([re])([a-d]x|[sd]i|bp)\b")
_OPERAND = re.compile(r"\b(?:[xyz]?mm|[rxwbhsdqv])(\d+)")


class Sample(NamedTuple):
    """An instruction, or a Thumb `it` block."""

    arch: Arch
    code: bytes
    text: str

    @property
    def mnemonic(self):
        return self.text.split("; ")[-1].removeprefix("lock ").split()[0]

    @property
    def form(self):
        """Whatever its numbers and registers. Only a result that is also an operand makes another form."""
        registers = _OPERAND.findall(self.text)
        shared = tuple(each == registers[0] for each in registers[1:4] if ";" not in self.text)
        return self.arch, _X86_REGISTER.sub(r"\1", _NUMBER.sub("", self.text)), shared


def samples_of(program):
    for function in program.functions():
        arch = program.header.arch
        arch = (Arch.THUMB if function.thumb else Arch.ARM) if PROCESSORS[arch].mode_bit else arch
        for block in program.blocks(function.addr):
            listed = list(decode(program.memory, arch, block.start, block.end, thumb=function.thumb))
            while listed:
                count = len(listed[0].mnemonic) if re.fullmatch("it[te]*", listed[0].mnemonic) else 1
                group, listed = listed[:count], listed[count:]
                code = bytes(program.memory.read(group[0].addr, sum(one.size for one in group)))
                yield Sample(arch, code, "; ".join(f"{one.mnemonic} {one.operands}" for one in group))


def samples_in(path):
    data = Path(path).read_bytes()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        image = load(data, LoadOptions())
        write_entry(Path(folder), data, image, build_index(image))
        yield from samples_of(Program(Path(folder)))


def forms_in(path):
    return list({sample.form: sample for sample in samples_in(path)}.values())
