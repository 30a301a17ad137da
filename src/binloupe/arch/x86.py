"""x86 and x86-64."""

import struct

from msgspec.structs import replace

from binloupe.arch.facts import (
    INVALID,
    STUB_SIZE,
    CodeView,
    DataModel,
    Emulation,
    Encodings,
    Engines,
    Files,
    Relocations,
    runs,
)
from binloupe.arch.record import Convention, Processor, VaList, numbered
from binloupe.model.image import Arch

_CDECL = Convention(
    name="cdecl", word=4, integers=(), results=("eax", "edx"), float_results=("st0",), first_stack=4,
    preserved=("ebx", "ebp", "esi", "edi"), private=("eax", "edx", "ecx"),
)  # fmt: skip
_WINDOWS_CDECL = replace(_CDECL, largest_result=8, private=("ecx", "edx", "eax", *numbered("xmm", 0, 6)))
_STDCALL = replace(_WINDOWS_CDECL, name="stdcall", callee_pops=True, attribute="stdcall")

_SYSTEM_V = Convention(
    name="System V AMD64", word=8, integers=("rdi", "rsi", "rdx", "rcx", "r8", "r9"), floats=numbered("xmm", 0, 8),
    results=("rax", "rdx"), float_results=("xmm0", "xmm1"), preserved=("rbx", "rbp", *numbered("r", 12, 16)),
    first_stack=8, records="classified", largest_result=16, float_count="rax",
    va_list=VaList(24, 8, 16, 16, 0, 4, counts_up=True),
)  # fmt: skip
_MICROSOFT = Convention(
    name="Microsoft x64", word=8, integers=("rcx", "rdx", "r8", "r9"), floats=numbered("xmm", 0, 4),
    results=("rax",), float_results=("xmm0",), first_stack=40, positional=True, variadic="integers",
    preserved=("rbx", "rbp", "rsi", "rdi", *numbered("r", 12, 16), *numbered("xmm", 6, 16)), records="small",
    largest_result=8, attribute="ms_abi",
)  # fmt: skip
_GO_INTEGERS = ("rax", "rbx", "rcx", "rdi", "rsi", *numbered("r", 8, 12))
_GO = Convention(
    name="Go", word=8, integers=_GO_INTEGERS, floats=numbered("xmm", 0, 15), results=_GO_INTEGERS,
    float_results=numbered("xmm", 0, 4), preserved=("rbp",), first_stack=8, private=("rdx",), records="words",
    largest_result=72, threads={"r14": "goroutine"}, zeros=("xmm15",), has_tuples=True,
)  # fmt: skip

_NARROW = ("eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi")
_WIDE, _HIGH = tuple(f"r{name[1:]}" for name in _NARROW), numbered("r", 8, 16)
_CODEVIEW = runs({
    1: _WIDE[:4], 9: _WIDE, 17: _WIDE, 154: numbered("xmm", 0, 8), 252: numbered("xmm", 8, 16),
    324: ("rsi", "rdi", "rbp", "rsp", "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp"), 336: _HIGH * 4,
})  # fmt: skip
_BRANCH_PREFIXES = b"\x2e\x3e\x66\xf2"


def _condition_bit(word: int, size: int, _mode: bool) -> int | None:
    code = word.to_bytes(size, "little")
    opcode = code.lstrip(_BRANCH_PREFIXES)
    prefixes = len(code) - len(opcode)
    if len(opcode) > 1 and opcode[0] >> 4 == 7:
        return 8 * prefixes
    return 8 * prefixes + 8 if len(opcode) > 2 and opcode[0] == 0x0F and opcode[1] >> 4 == 8 else None


def _jump_through(operand: int) -> bytes:
    return (b"\xff\x25" + struct.pack("<I", operand % (1 << 32))).ljust(STUB_SIZE, b"\xcc")


def _low_parts(prefix: str) -> dict[str, tuple[str, int]]:
    stems = ("ax", "cx", "dx", "bx", "bp", "si", "di")
    parts = {stem: (prefix + stem, 2) for stem in stems} | {
        f"{stem[0]}l": (prefix + stem, 1) for stem in stems[:4]
    }
    if prefix == "e":
        return parts | {"st0": ("st0", 10)}
    parts |= {f"e{stem}": (f"r{stem}", 4) for stem in stems} | {
        f"{stem}l": (f"r{stem}", 1) for stem in stems[4:]
    }
    endings = {"d": 4, "w": 2, "b": 1}
    return parts | {
        name + end: (name, size) for name in numbered("r", 8, 16) for end, size in endings.items()
    }


X86 = Processor(
    name=Arch.X86,
    spellings=dict.fromkeys(("i386", "i686", "x86-32", "x32"), Arch.X86),
    family="x86",
    word=4,
    language="x86:LE:32:default",
    semantics="x86",
    general=_NARROW,
    vectors=numbered("xmm", 0, 8),
    vector_size=64,
    low_parts=_low_parts("e"),
    whole=(*numbered("st", 0, 8), *numbered("k", 0, 8), *numbered("c", 0, 4), "fpustatusword"),
    flags=("cf", "pf", "af", "zf", "sf", "of"),
    flag_bits={"cf": 0, "pf": 2, "af": 4, "zf": 6, "sf": 7, "df": 10, "of": 11},
    division_traps=True,
    aliases={"fs_base": "fs_offset"},
    resting={
        "df": 0, "fpucontrolword": 0x37F, "fputagword": 0xFFFF, "mxcsr": 0x1F80, "if": 1,
        **dict.fromkeys(("tf", "nt", "ac", "id", "vip", "vif", "iopl", "rf", "vm"), 0),
    },
    threads={"fs_offset": "fs", "gs_offset": "gs"},
    teb="fs_offset",
    thread_register="fs_base",
    stack_guards=(("fs_offset", 0x28), ("gs_offset", 0x14), ("gs_offset", 0x28)),
    scratch=("eip", "rip", "xmmtmp", "zmmresult", "zmmmask", "bcst", "fpuinstr", "fpulast", "fpudata", "fpupointer"),
    stack_pointer="esp",
    probe_size="eax",
    conventions={
        "": _CDECL,
        "windows": _WINDOWS_CDECL,
        "stdcall": _STDCALL,
        "fastcall": replace(_STDCALL, name="fastcall", integers=("ecx", "edx"), attribute="fastcall"),
        "thiscall": replace(_STDCALL, name="thiscall", integers=("ecx",), attribute="thiscall"),
    },
    system_calls={"": ("eax", "ebx", "ecx", "edx", "esi", "edi", "ebp"), "windows": ("eax", "edx")},
    encodings=Encodings(alignments=(1,), no_ops=(b"\x90",), condition_bit=_condition_bit, has_whole_addresses=True),
    files=Files(
        elf=3, relocations=Relocations((8,), (42,), (6, 7), (1,), 5),
        dwarf=runs({0: _NARROW, 21: numbered("xmm", 0, 8)}),
        codeview=CodeView(runs({1: _NARROW[:4], 9: _NARROW, 17: _NARROW, 154: numbered("xmm", 0, 8)}), "ebp", "ebx"),
        pe=(0x14C,), pe_decorates=True, pe_lists_handlers=True, macho=7,
        macho_relocations="pointer pair other other other pointer", stub=lambda slot, _: _jump_through(slot),
        stub_pointer=2,
    ),
    data_model=DataModel(
        long_double={"": 12, "windows": 8}, widest_vector={"": 64, "macos": 16}, wide_alignment={"": 4, "windows": 0},
        padding_aligns={"": False, "windows": True},
    ),
    engines=Engines(
        keystone=("X86", "32"), unicorn=("X86", "32"), lief="X86", capa="i386", speakeasy="x86", has_flirt=True
    ),
    emulation=Emulation(
        registers=("eax", "ebx", "ecx", "edx", "esi", "edi", "ebp", "esp"), counter="eip", frame_pointers=("ebp",),
        float_prefix="xmm", start_values={"fpcw": 0x37F, "fptag": 0xFFFF, "mxcsr": 0x1F80}, locals_lie_below=True,
        system_interrupt=0x80, traps={0: "Division by zero", 3: "A breakpoint", 6: INVALID, 13: "A protection fault"},
    ),
)  # fmt: skip

X86_64 = replace(
    X86,
    name=Arch.X86_64,
    spellings=dict.fromkeys(("x64", "amd64"), Arch.X86_64),
    word=8,
    language="x86:LE:64:default",
    general=(*_WIDE, *_HIGH),
    vectors=numbered("xmm", 0, 32),
    low_parts=_low_parts("r"),
    clears_high_half=True,
    teb="gs_offset",
    stack_pointer="rsp",
    probe_size="rax",
    conventions={"": _SYSTEM_V, "windows": _MICROSOFT, "go": _GO},
    system_calls={"": ("rax", "rdi", "rsi", "rdx", "r10", "r8", "r9"), "windows": ("rax", "r10", "rdx", "r8", "r9")},
    encodings=replace(X86.encodings, has_relative_operands=True),
    files=Files(
        elf=62, relocations=Relocations((8,), (37,), (6, 7), (1,), 5), codeview=CodeView(_CODEVIEW, "rbp", "r13"),
        dwarf=runs({0: ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *_HIGH), 17: numbered("xmm", 0, 16)}),
        pe=(0x8664,), pe_unwinding="ranges", macho=0x1000007, macho_variants={8: "x86-64h"},
        macho_relocations="pointer distance call slot slot subtractor distance distance distance slot",
        stub=lambda slot, stub: _jump_through(slot - stub - 6),
    ),
    data_model=replace(X86.data_model, long_double={"": 16, "windows": 8}, wide_alignment={"": 0}),
    engines=Engines(
        keystone=("X86", "64"), unicorn=("X86", "64"), lief="X86_64", capa="amd64", speakeasy="amd64", has_flirt=True
    ),
    emulation=replace(
        X86.emulation,
        registers=("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", *numbered("r", 8, 16)),
        spellings={
            **{name: f"r{name[1:]}" for name in X86.general}, **{f"{name}d": name for name in numbered("r", 8, 16)},
        },
        counter="rip", frame_pointers=("rbp",), thread_registers=("fs_base", "gs_base"), system_interrupt=None,
        stat_mode=24, finds_peb=rb"(?s)\x65[\x48-\x4d](?:\xa1|\x8b[\x40-\x7f]|\x8b.\x25)[\x30\x60]",
    ),
)  # fmt: skip
