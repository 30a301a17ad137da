"""Runs one AVX or BMI instruction on this machine's processor, since Unicorn has them wrong or not at all."""

import ctypes
import mmap
import platform
import tempfile
from functools import cache
from pathlib import Path

from iced_x86 import CpuidFeature, Decoder, Encoder, EncodingKind, FlowControl, OpKind, Register, RegisterExt

from binloupe.arch import PROCESSORS
from binloupe.model.image import Arch
from tests.fixtures.builder import build_for_host
from tests.ir.states import CODE, PAGE

_PROCESSOR = PROCESSORS[Arch.X86_64]
_KNOWN = {getattr(CpuidFeature, name) for name in ("AVX", "AVX2", "FMA", "BMI1", "BMI2", "F16C")}
_GENERAL = [(name, 8 * n) for n, name in enumerate(_PROCESSOR.general) if name != "rsp"]
_SAVED = ("rbx", "rbp", "r12", "r13", "r14", "r15", "rdi", "rsi")
_FLAGS, _VECTORS = 32, 128
_RUNNER = [
    ".intel_syntax noprefix", ".globl run", "run:",
    *(f"push {name}" for name in _SAVED),
    *(f"vmovdqu ymm{n}, [rdi + {_VECTORS + 32 * n}]" for n in range(16)),
    f"push qword ptr [rdi + {_FLAGS}]", "popfq",
    *(f"mov {name}, [rdi + {at}]" for name, at in sorted(_GENERAL, key=lambda pair: pair[0] == "rdi")),
    "call [rsp]",
    "xchg rdi, [rsp + 8]",
    *(f"mov [rdi + {at}], {name}" for name, at in _GENERAL if name != "rdi"),
    "pushfq", f"pop qword ptr [rdi + {_FLAGS}]", "pop rax", "pop qword ptr [rdi + 56]",
    *(f"vmovdqu [rdi + {_VECTORS + 32 * n}], ymm{n}" for n in range(16)),
    *(f"pop {name}" for name in _SAVED[-3::-1]),
    "vzeroupper", "ret", ".att_syntax",
]  # fmt: skip


@cache
def can_run():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return False
    return {"avx2", "fma", "bmi1", "bmi2", "f16c"} <= set(Path("/proc/cpuinfo").read_text().split())


@cache
def _machinery():
    with tempfile.TemporaryDirectory() as folder:
        source = '__asm__(".text\\n" ' + " ".join(f'"{line}\\n"' for line in _RUNNER) + ");"
        library = ctypes.CDLL(str(build_for_host(source, Path(folder))))
    return library.run, mmap.mmap(-1, 2 * PAGE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)


def is_newer_than_unicorn(sample):
    is_x86 = sample.arch in (Arch.X86, Arch.X86_64)
    return (
        is_x86 and Decoder(8 * sample.arch.pointer_size, sample.code).decode().encoding != EncodingKind.LEGACY
    )


def made_safe(sample):
    """The same with `[rsi]` for its memory, or None if it cannot be run here."""
    found = Decoder(64, sample.code).decode()
    operands = [RegisterExt.full_register(found.op_register(n)) for n in range(found.op_count)]
    is_plain = found.flow_control == FlowControl.NEXT and not found.is_vsib and Register.RSP not in operands
    if sample.arch is not Arch.X86_64 or not is_plain or not _KNOWN.issuperset(found.cpuid_features()):
        return None
    if not can_run() or "mxcsr" in sample.text:
        return None
    if OpKind.MEMORY in map(found.op_kind, range(found.op_count)):
        found.memory_base, found.memory_index, found.segment_prefix = (
            Register.RSI,
            Register.NONE,
            Register.NONE,
        )
        found.memory_displacement, found.memory_displ_size, found.memory_index_scale = 0, 0, 1
    (encoder := Encoder(64)).encode(found, 0)
    return sample._replace(code=encoder.take_buffer())


def executed(sample, state):
    """As `emulated`. It points the state's `rsi` at real memory."""
    run, pages = _machinery()
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    pages[: len(sample.code) + 1], pages[PAGE:] = sample.code + b"\xc3", state.page(start + PAGE)
    if "[" in sample.text:
        state.registers["rsi"] = start + PAGE
    flags = sum(value << _PROCESSOR.flag_bits[name] for name, value in state.flags.items())
    words = [flags if name == "rsp" else value for name, value in state.registers.items()]
    block = b"".join(word.to_bytes(8, "little") for word in words)
    block += b"".join(value.to_bytes(32, "little") for value in state.vectors.values())
    run(buffer := ctypes.create_string_buffer(block), ctypes.c_void_p(start))

    def get(at, size):
        return int.from_bytes(buffer.raw[at : at + size], "little")

    found = {name: get(at, 8) for name, at in _GENERAL} | {"pc": CODE + len(sample.code)}
    found |= {name: get(_VECTORS + 32 * n, 32) for n, name in enumerate(state.vectors)}
    found |= {name: get(_FLAGS, 8) >> _PROCESSOR.flag_bits[name] & 1 for name in state.flags}
    return found, state.changes(dict(enumerate(pages[PAGE : PAGE + 64], start + PAGE)))
