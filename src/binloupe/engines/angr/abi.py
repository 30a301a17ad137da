"""Each platform's calling convention: where arguments and results travel, and what a call destroys."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import archinfo

from binloupe.model.image import Arch, Header

Place = str | int
"""A register, or an offset from the stack pointer at the callee's entry."""


@dataclass(frozen=True)
class Abi:
    processor: type[archinfo.Arch]
    word: int
    integers: tuple[str, ...]
    floats: tuple[str, ...]
    result: str
    float_result: str | None
    scratch: tuple[str, ...]
    """What a call destroys besides the registers above."""
    system_call: tuple[str, ...]
    """The number, then the arguments."""
    return_address: int = 0
    """The bytes that a call pushes."""
    first_stack: int = 0
    positional: bool = False
    """The nth argument takes the nth register of its class, and leaves the other class's unused."""
    variadic_on_stack: bool = False
    variadic_floats_as_integers: bool = False
    stack_first: bool = False
    """Arguments go on the stack, and in `integers` only if the callee shows that they do."""

    @property
    def volatile(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.integers, *self.floats, self.result, *self.scratch)))

    def places(self, arguments: Iterable[tuple[int, bool]], fixed: int) -> list[Place]:
        """Lay out arguments, each a size and whether it is a float. Those past `fixed` are variadic."""
        integers = [] if self.stack_first else list(self.integers)
        floats = list(self.floats)
        stack = self.first_stack
        places: list[Place] = []
        for position, (size, is_float) in enumerate(arguments):
            variadic = position >= fixed
            in_floats = is_float and not (variadic and self.variadic_floats_as_integers)
            own, other = (floats, integers) if in_floats else (integers, floats)
            if own and not (variadic and self.variadic_on_stack):
                places.append(own.pop(0))
                del other[: self.positional]
            else:
                places.append(stack)
                stack += max(size, self.word)
        return places


def _numbered(prefix: str, start: int, stop: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(start, stop))


_X86 = Abi(
    archinfo.ArchX86, 4, ("ecx", "edx"), (), "eax", None, (), ("eax", "ebx", "ecx", "edx", "esi", "edi"),
    return_address=4, first_stack=4, stack_first=True,
)  # fmt: skip
_SYSTEM_V = Abi(
    archinfo.ArchAMD64, 8, ("rdi", "rsi", "rdx", "rcx", "r8", "r9"), _numbered("xmm", 0, 8), "rax", "xmm0",
    ("r10", "r11"), ("rax", "rdi", "rsi", "rdx", "r10", "r8", "r9"), return_address=8, first_stack=8,
)  # fmt: skip
_ARM = Abi(
    archinfo.ArchARMHF, 4, _numbered("r", 0, 4), _numbered("d", 0, 8), "r0", "d0", ("r12",),
    ("r7", *_numbered("r", 0, 6)), variadic_floats_as_integers=True,
)  # fmt: skip
_ARM64 = Abi(
    archinfo.ArchAArch64, 8, _numbered("x", 0, 8), _numbered("q", 0, 8), "x0", "q0", _numbered("x", 8, 18),
    ("x8", *_numbered("x", 0, 6)),
)  # fmt: skip

_USUAL = {Arch.X86: _X86, Arch.X86_64: _SYSTEM_V, Arch.ARM: _ARM, Arch.THUMB: _ARM, Arch.ARM64: _ARM64}
_SPECIAL = {
    # GCC passes the arguments of a file's own functions in these.
    (Arch.X86, "linux"): replace(_X86, integers=("eax", "edx", "ecx")),
    (Arch.X86_64, "windows"): replace(
        _SYSTEM_V,
        integers=("rcx", "rdx", "r8", "r9"),
        floats=_numbered("xmm", 0, 4),
        system_call=("rax", "r10", "rdx", "r8", "r9"),
        first_stack=40,
        positional=True,
        variadic_floats_as_integers=True,
    ),
    (Arch.ARM64, "windows"): replace(_ARM64, variadic_floats_as_integers=True),
    (Arch.ARM64, "macos"): replace(
        _ARM64, system_call=("x16", *_numbered("x", 0, 6)), variadic_on_stack=True
    ),
}


def abi_of(header: Header) -> Abi:
    return _SPECIAL.get((header.arch, header.os), _USUAL[header.arch])
