"""The features of instructions on a processor that is traced through P-code. Each encoding is looked at once."""

import re
from collections import defaultdict
from collections.abc import Iterator

from binloupe.analysis.capabilities.features import Extracted
from binloupe.analysis.capabilities.rules import Key
from binloupe.arch import PROCESSORS
from binloupe.index.disassembler import engine_for
from binloupe.index.processors import pcode_forms as forms
from binloupe.model.index import Block
from binloupe.store.program import Program

_NUMBER = re.compile(r"-?(?:0x[0-9a-f]+|\d+)")
_ACCESS = re.compile(r"(-?\w*)\(\$?(\w+)\)")


class Pcode:
    def __init__(self, program: Program, out: Extracted) -> None:
        self._program, self._out = program, out
        self._processor = PROCESSORS[program.header.arch]
        self._roles = forms.roles_of(program.header.arch)
        self._places: defaultdict[int, list[int]] = defaultdict(list)
        frames = self._processor.emulation.frame_pointers
        self._own = {self._processor.stack_pointer, self._processor.global_pointer, "fp", *frames}

    def read(self, blocks: list[Block], _thumb: bool) -> None:
        addrs, built = self._out.addrs, dict[int, int]()
        for block in blocks:
            self._out.blocks.append(len(addrs))
            code = bytes(self._program.memory.view(block.start, block.end - block.start))
            for at, word, _, constant in self._roles.walk(code, built):
                self._places[word].append(len(addrs))
                for key in () if constant is None else _numbers(1, constant):
                    self._out.code.add(key, len(addrs))
                addrs.append(block.start + at)

    def finish(self, imports_read: dict[int, set[str]]) -> None:
        """The index has already followed imports through registers."""
        wanted, engine = self._out.code.places, engine_for(self._processor)
        indirect = ("characteristic", "indirect call")
        known = {ref[0] for ref in self._program.references_from(0, 1 << 64)} if indirect in wanted else set()
        for word, places in self._places.items():
            kind = self._roles[word][0]
            if kind == forms.CALL_THROUGH:
                self._out.code.add(indirect, *(at for at in places if self._out.addrs[at] not in known))
            for _, _, mnemonic, text in engine.disasm_lite(self._roles.code(word), 0, 1):
                for key in self._features(mnemonic.removeprefix("c."), text.split(", "), kind):
                    if key in wanted:
                        wanted[key] += places

    def _features(self, name: str, operands: list[str], kind: int) -> Iterator[Key]:
        yield "mnemonic", name
        if name.startswith("xor") and operands[-1] != operands[-2]:
            yield "characteristic", "nzxor"
        if kind >= forms.BRANCH or not self._own.isdisjoint(text.lstrip("$") for text in operands[:2]):
            return
        if name == "move" and operands[1] == "$zero":
            yield from _numbers(1, 0)
        for index, operand in enumerate(operands):
            if (access := _ACCESS.fullmatch(operand)) and access[2] not in self._own:
                offset = int(access[1] or "0", 0)
                yield from (("offset", offset), (f"operand[{index}].offset", offset))
            elif _NUMBER.fullmatch(operand) and kind not in (forms.SET, forms.SET_RELATIVE, forms.ADD_HIGH):
                yield from _numbers(index, int(operand, 0) % (1 << 8 * self._processor.word))


def _numbers(index: int, value: int) -> Iterator[Key]:
    # A negative number also counts in 32 bits, which is how rules give it.
    for number in (value, value & 0xFFFF_FFFF)[: 1 + (value >> 31 == 0x1_FFFF_FFFF)]:
        yield from (("number", number), (f"operand[{index}].number", number))
