"""Decompiles one .NET method. What has no form in C# stays as IL."""

from binloupe.decompiler.csharp.nodes import Unraisable
from binloupe.decompiler.csharp.printer import INDENT, Printer
from binloupe.model.pseudocode import Check, Line, Pseudocode
from binloupe.store.program import Program


def decompile_method(program: Program, addr: int) -> Pseudocode:
    try:
        if (method := program.method(addr)) is None:
            raise Unraisable("its metadata is damaged")
        found = Printer(method, program.memory).run()
    except Unraisable as reason:
        listed = [
            Line(f"{INDENT}// {i.addr:#x}  {i.mnemonic} {i.operands}".rstrip(), [i.addr])
            for i in program.listing(addr)
        ]
        lines = [Line(f"__il sub_{addr:x}", [addr]), Line("{"), *listed, Line("}")]
        found = Pseudocode(addr, lines[0].text, lines, [], [f"It is left as IL, since {reason}."])
    found.check = Check("untested")
    return found
