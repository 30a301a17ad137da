"""Functions that compilers call for their own purposes, under rules other than the calling convention."""

import re
from typing import Literal, NamedTuple

Kind = Literal["nothing", "probe", "allocate", "return", "jump", "push", "pop", "thread"]
"""Changes no register; touches the pages of a new frame; also makes that frame; returns; jumps to a register;
puts the stack guard in 16 bytes of its own on the stack; checks it and takes those off; gives the address of
a thread's variable, and changes no other register."""

_NAMED: dict[Kind, re.Pattern[str]] = {
    "nothing": re.compile(r"__fentry__|_?_?mcount|@?__security_check_cookie(?:@4)?|_?_RTC_CheckEsp|__chkesp"),
    "probe": re.compile(r"_+(?:chkstk_ms|chkstk_darwin|rust_probestack|probestack|zig_probe_stack)"),
    "allocate": re.compile(r"_*(?:chkstk|alloca|alloca_probe(?:_8|_16)?)"),
    "thread": re.compile(r"_+tlv_bootstrap"),
    "return": re.compile(r"__x86_return_thunk"),
    "jump": re.compile(r"__(?:x86_indirect_thunk|llvm_retpoline|x86_retpoline)_(\w+)"),
}
_CODE = re.compile(
    rb"""\x3b\x0d.... \xf2?\x75[\x01\x02] [\xf2\xf3]?\xc3 \xf2?\xe9       # __security_check_cookie, 32 and 64 bits
    | \x48\x3b\x0d.... \xf2?\x75. \x48\xc1\xc1\x10
    | \xf2?\x75\x01\xc3\x55\x8b\xec\x83\xec                            # _RTC_CheckEsp
    """,
    re.VERBOSE | re.DOTALL,
)
_COOKIES: dict[Kind, re.Pattern[bytes]] = {
    "push": re.compile(rb"\xff\x43\x00\xd1.{8}\xf1\x63\x31\xcb\xf1\x07\x00\xf9", re.DOTALL),
    "pop": re.compile(rb".{4}\xf0\x07\x40\xf9.{4}\xf0\x63\x30\xcb\x1f\x02\x11\xeb", re.DOTALL),
}
"""`__security_push_cookie` and `__security_pop_cookie`."""
_ALIGNED_PROBE = re.compile(rb"\x51\x8d\x4c\x24\x08\x2b\xc8\x83\xe1[\x07\x0f]")
GUARDS = frozenset({"__stack_chk_guard", "__security_cookie", "__guard_local"})


class SwitchHelper(NamedTuple):
    """It returns to `factor` times an entry past the start of the table. The index is in r0."""

    name: str
    size: int
    signed: bool
    factor: int

    def table_after(self, call_end: int) -> int:
        return call_end + -call_end % self.size


_SWITCHES = {
    bytes.fromhex(code): SwitchHelper(f"__gnu_thumb1_case_{name}", size, signed, factor)
    for code, name, size, signed, factor in (
        ("02b4 7146 4908 4900 095c 4900 8e44 02bc 7047", "uqi", 1, False, 2),
        ("02b4 7146 4908 4900 0956 4900 8e44 02bc 7047", "sqi", 1, True, 2),
        ("03b4 7146 4908 4000 4900 095a 4900 8e44 03bc 7047", "uhi", 2, False, 2),
        ("03b4 7146 4908 4000 4900 095e 4900 8e44 03bc 7047", "shi", 2, True, 2),
        ("03b4 7146 0231 8908 8000 8900 0858 4018 8646 03bc f746", "si", 4, True, 1),
    )
}


def switch_helper(code: bytes) -> SwitchHelper | None:
    """From a function's first bytes."""
    return next((helper for start, helper in _SWITCHES.items() if code.startswith(start)), None)


def named_helper(name: str) -> tuple[Kind, str] | None:
    """With the register, for one that jumps."""
    for kind, pattern in _NAMED.items():
        if found := pattern.fullmatch(name):
            return kind, found[1] if found.groups() else ""
    return None


def moves_cookie(code: bytes) -> Kind | None:
    return next((kind for kind, pattern in _COOKIES.items() if pattern.match(code)), None)


def allocates(code: bytes) -> bool:
    """Whether a function's first bytes are those of `__alloca_probe_16`, which goes on into the probe."""
    return bool(_ALIGNED_PROBE.match(code))


def checks_only(code: bytes) -> bool:
    """Whether a function's first bytes are those of a check that returns with every register as it was."""
    return bool(_CODE.match(code))
