"""Models of the Windows calls that runtimes, decoders and unpacking stubs make. Speakeasy has the rest."""

import base64
import binascii
import subprocess
from functools import partial

from binloupe.emulation.memory import EXECUTE, MOST_MEMORY, PAGE, READ, WRITE
from binloupe.emulation.models import runtime, stdio, strings
from binloupe.emulation.models.modules import module
from binloupe.emulation.models.process import MODELS, Model, Process, constant, model

STANDARD_INPUT = 0x100
"""The handles of output and errors follow it."""
_RIGHTS = {1: READ, 2: READ, 0x10: READ | EXECUTE, 0x20: READ | EXECUTE, 4: READ | WRITE, 8: READ | WRITE}
_FILE_TIME = (runtime.NOW + 11_644_473_600) * 10_000_000
_UTF8, _WESTERN = 65001, 1252
_NOT_FOUND, _TOO_SMALL = 2, 122
_PIPE = 3
_NO_MEMORY = 0xC0000017


def _wide(p: Process, text: int) -> str:
    return strings.decode_wide(p, p.memory.text(text, 2))


def _fail(p: Process, error: int) -> int:
    p.variables["last error"] = error
    return 0


model("SetLastError", stdcall=True)(_fail)
model("GetLastError", stdcall=True)(lambda p: p.variables.get("last error", 0))
model("EncodePointer DecodePointer GlobalLock", stdcall=True)(lambda p, pointer: pointer)
model("HeapSize", stdcall=True)(lambda p, _heap, _flags, block: p.sizes.get(block, 0))
model("TerminateProcess", stdcall=True)(lambda p, _process, status: runtime.exit_process(p, status))
model("GetStdHandle", stdcall=True)(lambda p, which: STANDARD_INPUT + (-10 - p.cpu.signed(which, 4)) % 3)
model("GetStartupInfoA GetStartupInfoW", stdcall=True)(lambda p, info: p.put(info, 0, 32 + 9 * p.cpu.word))
model("GetSystemTimeAsFileTime", stdcall=True)(lambda p, place: p.put(place, _FILE_TIME, 8))
model("GetEnvironmentStrings GetEnvironmentStringsW", stdcall=True)(runtime.environment)

# Memory and modules


@model("VirtualAlloc", stdcall=True)
def virtual_alloc(p: Process, addr: int, size: int, _kind: int, protection: int) -> int:
    if size > MOST_MEMORY or not (addr := addr or p.pages(size)):
        return 0
    p.memory.map(addr, size, _RIGHTS.get(protection & 0xFF, READ | WRITE | EXECUTE))
    p.sizes.setdefault(addr, size)
    return addr


@model("VirtualProtect", stdcall=True)
def virtual_protect(p: Process, addr: int, size: int, protection: int, old: int) -> int:
    if not p.memory.rights(addr):
        return 0
    p.put(old, _protection(p, addr))
    p.memory.map(addr, size, _RIGHTS.get(protection & 0xFF, READ | WRITE | EXECUTE))
    return 1


def _protection(p: Process, addr: int) -> int:
    rights = p.memory.rights(addr)
    return (4 if rights & WRITE else 2) << 4 * bool(rights & EXECUTE)


@model("VirtualQuery", stdcall=True)
def virtual_query(p: Process, addr: int, info: int, size: int) -> int:
    word, segment = p.cpu.word, p.machine.program.memory.segment_at(addr)
    start, length = (segment.start, segment.size) if segment else (addr & -PAGE, PAGE)
    for position, value in enumerate((start, start, 0, length)):
        p.put(info + position * word, value, word)
    p.put(info + 4 * word, 0x1000 | _protection(p, addr) << 32, 8)
    return size


@model("LoadLibraryW GetModuleHandleW", stdcall=True)
def load_library(p: Process, name: int) -> int:
    return module(p, _wide(p, name)) if name else p.machine.program.header.base


model("LoadLibraryExA", stdcall=True)(lambda p, name, _file, _flags: runtime.load_library(p, name))
model("LoadLibraryExW", stdcall=True)(lambda p, name, _file, _flags: load_library(p, name))


def _counted(p: Process, text: int, width: int) -> str:
    """Of an `ANSI_STRING` or a `UNICODE_STRING`."""
    data = p.memory.read(p.memory.integer(text + p.cpu.word, p.cpu.word), p.memory.integer(text, 2))
    return data.decode("utf-16-le" if width == 2 else "cp1252", "replace")


@model("LdrLoadDll", stdcall=True)
def load_natively(p: Process, _path: int, _flags: int, name: int, handle: int) -> int:
    p.put(handle, module(p, _counted(p, name, 2)), p.cpu.word)
    return 0


@model("LdrGetProcedureAddress", stdcall=True)
def find_natively(p: Process, handle: int, name: int, ordinal: int, found: int) -> int:
    text = _counted(p, name, 1) if name else f"#{ordinal % 0x10000}"
    p.put(found, p.machine.stub(p.modules.get(handle, ""), text), p.cpu.word)
    return 0


@model("NtAllocateVirtualMemory", stdcall=True)
def allocate_natively(
    p: Process, _process: int, place: int, _bits: int, size: int, kind: int, protection: int
) -> int:
    addr, wanted = (p.memory.integer(each, p.cpu.word) for each in (place, size))
    p.put(place, found := virtual_alloc(p, addr, wanted, kind, protection), p.cpu.word)
    return 0 if found else _NO_MEMORY


@model("NtProtectVirtualMemory", stdcall=True)
def protect_natively(p: Process, _process: int, place: int, size: int, protection: int, old: int) -> int:
    addr, wanted = (p.memory.integer(each, p.cpu.word) for each in (place, size))
    return 0 if virtual_protect(p, addr, wanted, protection, old) else _NO_MEMORY


def _give(p: Process, text: str, encoding: str, buffer: int, room: int) -> int:
    p.memory.write(buffer, (text[: max(room % (1 << 32) - 1, 0)] + "\0").encode(encoding))
    return len(text)


def _command_line(p: Process, encoding: str) -> int:
    line = subprocess.list2cmdline([word.decode(errors="replace") for word in p.argv])
    return p.variable(f"command line {encoding}", lambda: p.store(line.encode(encoding)))


for _suffix, _encoding in (("A", "utf-8"), ("W", "utf-16-le")):
    model(f"GetCommandLine{_suffix}", stdcall=True)(lambda p, *, how=_encoding: _command_line(p, how))
    model(f"GetModuleFileName{_suffix}", stdcall=True)(
        lambda p, _module, buffer, room, *, how=_encoding: _give(p, "C:\\program.exe", how, buffer, room)
    )

# Threads


@model("TlsAlloc", stdcall=True)
def tls_alloc(p: Process) -> int:
    p.variables["slots"] = p.variables.get("slots", 0) + 1
    return p.variables["slots"]


@model("TlsSetValue FlsSetValue", stdcall=True)
def tls_set(p: Process, slot: int, value: int) -> int:
    p.variables[f"slot {slot % (1 << 32)}"] = value
    return 1


model("FlsAlloc", stdcall=True)(lambda p, _callback: tls_alloc(p))
model("TlsGetValue FlsGetValue FlsGetValue2", stdcall=True)(
    lambda p, slot: p.variables.get(f"slot {slot % (1 << 32)}", 0)
)


def _add(p: Process, place: int, step: int) -> int:
    p.put(place, value := p.memory.integer(place, 4) + step)
    return value


model("InterlockedIncrement", stdcall=True)(lambda p, place: _add(p, place, 1))
model("InterlockedDecrement", stdcall=True)(lambda p, place: _add(p, place, -1))


@model("QueryPerformanceCounter QueryPerformanceFrequency", stdcall=True)
def counter(p: Process, place: int) -> int:
    p.put(place, 10_000_000, 8)
    return 1


# Text


@model("GetCPInfo", stdcall=True)
def code_page(p: Process, _page: int, info: int) -> int:
    p.put(info, 1 | ord("?") << 32, 20)
    return 1


def _units(p: Process, source: int, count: int, width: int) -> bytes:
    count = p.cpu.signed(count, 4)
    return p.memory.text(source, width) + bytes(width) if count < 0 else p.memory.read(source, count * width)


def _deliver(p: Process, data: bytes, width: int, target: int, room: int) -> int:
    if room := room % (1 << 32):
        if room * width < len(data):
            return _fail(p, _TOO_SMALL)
        p.memory.write(target, data)
    return len(data) // width


def _codec(page: int) -> str:
    return "utf-8" if page % (1 << 32) == _UTF8 else "cp1252"


@model("MultiByteToWideChar", stdcall=True)
def widen(p: Process, page: int, _flags: int, source: int, count: int, target: int, room: int) -> int:
    text = _units(p, source, count, 1).decode(_codec(page), "replace")
    return _deliver(p, text.encode("utf-16-le"), 2, target, room)


@model("WideCharToMultiByte", stdcall=True)
def narrow(
    p: Process, page: int, _flags: int, source: int, count: int, target: int, room: int, _mark: int, used: int
) -> int:
    p.put(used, 0)
    text = strings.decode_wide(p, _units(p, source, count, 2))
    return _deliver(p, text.encode(_codec(page), "replace"), 1, target, room)


@model("CryptStringToBinaryA", stdcall=True)
def from_base64(
    p: Process, text: int, count: int, _form: int, target: int, size: int, _skipped: int, _used: int
) -> int:
    try:
        data = base64.b64decode(_units(p, text, count % (1 << 32) or -1, 1))
    except binascii.Error:
        return 0
    done = _deliver(p, data, 1, target, p.memory.integer(size, 4) if target else 0)
    p.put(size, len(data))
    return int(done == len(data))


# The console


@model("WriteFile WriteConsoleA", stdcall=True)
def write_file(p: Process, handle: int, data: int, size: int, done: int, _overlapped: int) -> int:
    written = stdio.write(p, handle - STANDARD_INPUT, data, size)
    p.put(done, max(written, 0))
    return int(written >= 0)


@model("WriteConsoleW", stdcall=True)
def write_console(p: Process, _handle: int, text: int, count: int, done: int, _reserved: int) -> int:
    p.print(strings.decode_wide(p, _units(p, text, count, 2)).encode())
    p.put(done, count)
    return 1


@model("ReadFile ReadConsoleA", stdcall=True)
def read_file(p: Process, handle: int, buffer: int, size: int, done: int, _overlapped: int) -> int:
    taken = stdio.read(p, handle - STANDARD_INPUT, buffer, size)
    p.put(done, max(taken, 0))
    return int(taken >= 0)


@model("MessageBoxA", stdcall=True)
def message_box(p: Process, _window: int, text: int, _title: int, _kind: int) -> int:
    stdio.puts(p, text)
    return 1


@model("MessageBoxW", stdcall=True)
def wide_message_box(p: Process, _window: int, text: int, _title: int, _kind: int) -> int:
    p.print(_wide(p, text).encode() + b"\n")
    return 1


def _missing(name: str, parameters: int, kind: str, result: int) -> None:
    def run(p: Process, text: int, *_: int, width: int) -> int:
        p.miss(kind, text, width)
        return _fail(p, _NOT_FOUND) + result

    for letter, width in (("A", 1), ("W", 2)):
        MODELS[name + letter] = Model(partial(run, width=width), parameters, True, False)


_missing("CreateFile", 7, "file", -1)
_missing("GetEnvironmentVariable", 3, "environment variable", 0)


_SUCCEED = """HeapFree:3 HeapSetInformation:4 VirtualFree:3 FreeLibrary:1 CloseHandle:1 FlushInstructionCache:3
    InitializeCriticalSection:1 InitializeCriticalSectionAndSpinCount:2 InitializeCriticalSectionEx:3
    EnterCriticalSection:1 LeaveCriticalSection:1 DeleteCriticalSection:1 InitializeSListHead:1 TlsFree:1
    FlsFree:1 AcquireSRWLockExclusive:1 ReleaseSRWLockExclusive:1 FreeEnvironmentStringsA:1 IsValidCodePage:1
    FreeEnvironmentStringsW:1 FlushFileBuffers:1 SetConsoleCtrlHandler:2 SetConsoleMode:2 SetConsoleTitleA:1
    DisableThreadLibraryCalls:1 AreFileApisANSI:0 GlobalUnlock:1 SetHandleCount:1"""
_GIVE_ZERO = """LocalFree:1 GlobalFree:1 IsDebuggerPresent:0 IsProcessorFeaturePresent:1 Sleep:1 GetConsoleMode:2
    SetUnhandledExceptionFilter:1 OutputDebugStringA:1 OutputDebugStringW:1 SetErrorMode:1 IsDBCSLeadByteEx:2
    GetStringTypeW:4 LCMapStringW:6 LCMapStringEx:9
    RtlCaptureContext:1 RtlLookupFunctionEntry:3 UnhandledExceptionFilter:1 GetModuleHandleExW:3
    CorExitProcess:1 AppPolicyGetProcessTerminationMethod:2"""
constant(1, _SUCCEED, stdcall=True)
constant(0, _GIVE_ZERO, stdcall=True)
constant(-1, "GetCurrentProcess:0", stdcall=True)
constant(-2, "GetCurrentThread:0", stdcall=True)
constant(0x10000, "GetProcessHeap:0 HeapCreate:3 GetTickCount:0", stdcall=True)
constant(runtime.PROCESS_ID, "GetCurrentProcessId:0 GetCurrentThreadId:0", stdcall=True)
constant(_WESTERN, "GetACP:0 GetOEMCP:0 GetConsoleCP:0 GetConsoleOutputCP:0", stdcall=True)
constant(_PIPE, "GetFileType:1", stdcall=True)
constant(0x4A65000A, "GetVersion:0", stdcall=True)
