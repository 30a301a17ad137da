"""Assembly that lets compiled C stand in for a function whose callers count on more than the convention.

A compiler that sees a callee's code keeps values in the registers which that spares. C cannot promise to spare them.
"""

from collections.abc import Iterator

from binloupe.arch.mips import GENERAL

_COPIED = 16
"""Words of arguments on the stack."""


def wrapper(processor: str, name: str, inner: str, kept: list[str], pops: int) -> str:
    write = {"x86-64": _x86, "x86": _x86, "arm64": _arm64, "thumb": _thumb, "mips": _mips}[processor]
    head = [".text", f".globl {name}", f".type {name}, %function", f".hidden {inner}"]
    head += [".syntax unified", ".thumb", ".thumb_func", ".fpu vfpv3"] * (processor == "thumb")
    return "\n".join([*head, ".p2align 2", f"{name}:", *write(processor, inner, sorted(kept), pops), ""])


def _x86(processor: str, inner: str, kept: list[str], pops: int) -> Iterator[str]:
    word, sp, bp = (8, "%rsp", "%rbp") if processor == "x86-64" else (4, "%esp", "%ebp")
    vectors = {f"xmm{n}" for n in range(2 * word)}
    moves = [
        ("movups" if name in vectors else "mov", name) for name in kept if name in vectors or name[0] in "re"
    ]
    yield from (f"push {bp}", f"mov {sp}, {bp}", f"sub ${16 * len(moves)}, {sp}", f"and $-16, {sp}")
    yield from (f"{move} %{name}, {-16 * n}({bp})" for n, (move, name) in enumerate(moves, 1))
    yield from (f"push {word * (n + 2)}({bp})" for n in reversed(range(_COPIED)))
    yield f"call {inner}"
    yield from (f"{move} {-16 * n}({bp}), %{name}" for n, (move, name) in enumerate(moves, 1))
    yield from ("leave", f"ret ${pops}")


def _arm64(_: str, inner: str, kept: list[str], pops: int) -> Iterator[str]:
    names = [name for name in kept if name[0] in "xq" and name[1:].isdigit() and name not in ("x29", "x30")]
    yield from ("stp x29, x30, [sp, #-16]!", "mov x29, sp", f"sub sp, sp, #{16 * len(names) + 8 * _COPIED}")
    yield from (f"str {name}, [sp, #{8 * _COPIED + 16 * n}]" for n, name in enumerate(names))
    yield from (f"ldr x16, [x29, #{16 + 8 * n}]; str x16, [sp, #{8 * n}]" for n in range(_COPIED))
    yield f"bl {inner}"
    yield from (f"ldr {name}, [sp, #{8 * _COPIED + 16 * n}]" for n, name in enumerate(names))
    yield from ("mov sp, x29", "ldp x29, x30, [sp], #16", "ret")


def _mips(_: str, inner: str, kept: list[str], pops: int) -> Iterator[str]:
    numbers = {name: f"${number}" for number, name in enumerate(GENERAL, 1)} | {"t9": "$1"}
    moves = [
        ("sw", "lw", numbers[name], "$25" if name == "t9" else numbers[name])
        for name in [*kept, "ra"]
        if name in numbers
    ]
    moves += [
        ("sdc1", "ldc1", *[f"${name.partition('_')[0]}"] * 2)
        for name in kept
        if "_" in name and name[0] == "f"
    ]
    size = 4 * _COPIED + 8 * len(moves) + 8
    yield from (".set noreorder", ".set noat", f"addiu $sp, -{size}", f"sw $gp, {size - 4}($sp)")
    yield from (f"{store} {name}, {4 * _COPIED + 8 * n}($sp)" for n, (store, _, name, _) in enumerate(moves))
    yield from (
        f"addiu $25, {4 * (len(moves) + 3)}",
        "lui $gp, %hi(_gp_disp)",
        "addiu $gp, %lo(_gp_disp)",
        "addu $gp, $25",
    )
    yield from (f"lw $1, {size + 4 * n}($sp); sw $1, {4 * n}($sp)" for n in range(4, _COPIED))
    yield from (f"lw $25, %got({inner})($gp)", "jalr $25", "nop", f"lw $gp, {size - 4}($sp)")
    yield from (f"{load} {name}, {4 * _COPIED + 8 * n}($sp)" for n, (_, load, _, name) in enumerate(moves))
    yield from ("jr $ra", f"addiu $sp, {size}")


def _thumb(_: str, inner: str, kept: list[str], pops: int) -> Iterator[str]:
    moves = [
        ("v" * (name[0] == "d"), name)
        for name in kept
        if name in (*(f"d{n}" for n in range(8)), "r0", "r1", "r2", "r3", "r12")
    ]
    yield from (
        "push {r7, lr}",
        "mov r7, sp",
        f"sub sp, #{8 * len(moves) + 4 * _COPIED}",
        "mov lr, sp",
        "bic lr, #7",
        "mov sp, lr",
    )
    yield from (f"{v}str {name}, [sp, #{4 * _COPIED + 8 * n}]" for n, (v, name) in enumerate(moves))
    yield from (f"ldr lr, [r7, #{8 + 4 * n}]; str lr, [sp, #{4 * n}]" for n in range(_COPIED))
    yield f"bl {inner}"
    yield from (f"{v}ldr {name}, [sp, #{4 * _COPIED + 8 * n}]" for n, (v, name) in enumerate(moves))
    yield from ("mov sp, r7", "pop {r7, pc}")
