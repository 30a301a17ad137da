"""Assembly that lets compiled C stand in for a function whose callers count on more than the convention.

A compiler that sees a callee's code keeps values in the registers which that spares. C cannot promise to spare them.
"""

from collections.abc import Iterator

_COPIED = 16
"""Words of arguments on the stack."""


def wrapper(processor: str, name: str, inner: str, kept: list[str], pops: int) -> str:
    write = {"x86-64": _x86, "x86": _x86, "arm64": _arm64, "thumb": _thumb}[processor]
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
