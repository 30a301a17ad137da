"""x86 and x86-64."""

from msgspec.structs import replace

from binloupe.arch.record import Convention, Processor, VaList, numbered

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

X86 = Processor(
    word=4,
    language="x86:LE:32:default",
    semantics="x86",
    general=("eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"),
    vectors=numbered("xmm", 0, 8),
    vector_size=64,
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
)  # fmt: skip

X86_64 = replace(
    X86,
    word=8,
    language="x86:LE:64:default",
    general=("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *numbered("r", 8, 16)),
    vectors=numbered("xmm", 0, 32),
    clears_high_half=True,
    stack_pointer="rsp",
    probe_size="rax",
    conventions={"": _SYSTEM_V, "windows": _MICROSOFT},
    system_calls={"": ("rax", "rdi", "rsi", "rdx", "r10", "r8", "r9"), "windows": ("rax", "r10", "rdx", "r8", "r9")},
)  # fmt: skip
