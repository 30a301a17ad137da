"""The type libraries, against the compiler and against the import libraries of MinGW-w64."""

import random
import re
import subprocess
import sys

import msgspec
import pytest

from binloupe.arch import PROCESSORS
from binloupe.library.constants import Constants
from binloupe.library.type_library import target_name, type_library
from binloupe.model.image import Arch, Header
from binloupe.types.c_types import Named, Pointer, Record
from binloupe.types.layout import Types, mentions
from binloupe.types.printing import declaration
from scripts.type_libraries.targets import HEADERS, TARGETS, ZIG

EVERY_TARGET = [target for targets in TARGETS.values() for target in targets]


def name_of(target):
    return f"{target.header.os} {target_name(target.header)}"


def header_of(name):
    return next(target.header for target in EVERY_TARGET if name_of(target) == name)


def library_of(name):
    return type_library(header_of(name))


def compiled(target, unit, text):
    """zig's clang is four releases newer than the one that the libraries were read with."""
    flags = ["-target", target.triple, "-idirafter", str(HEADERS), "-w", "-fms-extensions"]
    flags += [f"-Xclang={flag.replace('-target', '-triple')}" for flag in unit.flags.split()]
    flags += ["-mlong-double-64"] * bool(re.match("x86.*windows", target.triple))
    source = f'#include "{HEADERS / unit.file}"\n{text}'
    command = [ZIG / "zig", "cc", *flags, "-ferror-limit=0", "-S", "-o", "-", "-x", "c", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


ONE_OF_EACH_MODEL = ("linux mips", "linux mips64el", "linux riscv32", "linux ppc musl", "linux ppc64le")
# zig builds neither for 32-bit macOS nor with the DDK on ARM64, and one target tells for the other of macOS.
COMPILED = [
    target
    for target in EVERY_TARGET
    if name_of(target) not in ("macos x86", "macos arm", "macos arm64", "windows arm64 driver")
    if not PROCESSORS[target.header.arch].tracing or name_of(target) in ONE_OF_EACH_MODEL
]


@pytest.mark.parametrize("target", COMPILED, ids=name_of)
def test_structs_are_laid_out_as_the_compiler_does(target):
    library = type_library(target.header)
    types, claims = Types(target.header, library.definitions), []
    names = random.Random(1).sample(sorted(library.definitions), 480)
    for name in [*names, "stat", "CONTEXT", "PEB", "ucontext_t", "epoll_event", "IMAGE_NT_HEADERS"]:
        if isinstance(record := types.resolve(Named(name)), Record):
            laid = types.layout(Named(name))
            facts = [f"sizeof(T) == {laid.size}", f"_Alignof(T) == {laid.alignment}"]
            facts += [f"offsetof(T, {m.name}) == {m.offset}" for m in laid.members if m.name and not m.bits]
            # The library does not say whether a name is a tag or a typedef.
            is_symbol = library.prototype(name) or library.variable(name)
            for spelling in (f"{'union' if record.union else 'struct'} {name}", *[name] * (not is_symbol)):
                claims.append(
                    f'_Static_assert({" && ".join(facts)}, "{name}");'.replace("(T", f"({spelling}")
                )
    complaints = compiled(target, target.units[0], "\n".join(['#line 1 "claims"', *claims, "#error end"]))
    assert re.findall(r"static assertion failed.*", complaints) == []
    # Those that another unit declares are unknown to this one.
    unknown = set(re.findall(r"^claims:(\d+):\d+: error", complaints, re.MULTILINE))
    assert len(claims) + 1 in map(int, unknown) and len(claims) - len(unknown) > 20


# For these, the headers and win32metadata agree with each other against the import library.
DISPUTED = {
    "RegisterConsoleVDM", "PropVariantChangeType", "RtlRaiseException", "KeAcquireSpinLockForDpc",
    "ExAcquireRundownProtectionEx", "ExAcquireRundownProtectionCacheAwareEx",
}  # fmt: skip


def exports(file):
    text = (ZIG / "lib/libc/mingw/lib32" / file).read_text(encoding="latin-1")
    return re.findall(r"^(@?)(\w+)@(\d+)\s*(?:;.*)?$", text, re.MULTILINE)


@pytest.mark.parametrize(
    "module",
    [
        "kernel32",
        "ntdll",
        "user32",
        "advapi32",
        "shell32",
        "shlwapi",
        "ole32",
        "wininet",
        "dnsapi",
        "ntoskrnl",
    ],
)
def test_functions_pop_what_their_exports_say(module):
    header = header_of("windows x86 driver" if module == "ntoskrnl" else "windows x86")
    library = type_library(header)
    types, right, wrong = Types(header, library.definitions), 0, []
    for at, name, popped in exports(f"{module}.def"):
        signature = library.prototype(name)
        if signature and not signature.variadic and name not in DISPUTED:
            size = sum(-(-types.size(parameter.type) // 4) * 4 for parameter in signature.parameters)
            agrees = signature.convention == ("fastcall" if at else "stdcall") or not size
            if size == int(popped) and agrees:
                right += 1
            else:
                wrong.append(f"{name}@{popped}: {declaration(signature)}")
    assert wrong == []
    assert right > 30


@pytest.mark.parametrize("target", EVERY_TARGET, ids=name_of)
def test_every_type_that_a_prototype_mentions_is_known(target):
    library = type_library(target.header)
    types = Types(target.header, library.definitions)
    for name in random.Random(2).sample(sorted(library.functions), 400):
        signature = library.functions[name]
        assert all(types.size(parameter.type) for parameter in signature.parameters), name
        names = [parameter.name for parameter in signature.parameters if parameter.name]
        assert len(set(names)) == len(names) and not any(each.startswith("_") for each in names), name
        for named in mentions(signature):
            end = types.resolve(named)
            assert not isinstance(end, Named) or end.keyword or types.scalar_size(end.name) is not None, name


@pytest.mark.parametrize(
    ("target", "symbol", "prototype"),
    [
        ("windows x86", "_Sleep@4", "void __stdcall f(DWORD dwMilliseconds)"),
        ("windows x86", "ExitProcess", "void __noreturn __stdcall f(UINT uExitCode)"),
        ("windows x86", "printf", "int __cdecl f(const char *Format, ...)"),
        ("windows x86", "time", "time_t __cdecl f(time_t *Time)"),
        ("windows x86", "InterlockedIncrement", "LONG __stdcall f(LONG *Addend)"),
        ("windows x86 driver", "InterlockedIncrement", "LONG __fastcall f(LONG *Addend)"),
        ("windows x86-64", "PtInRect", "BOOL f(const RECT *lprc, POINT pt)"),
        ("windows x86-64", "??2@YAPEAX_K@Z", "void *f(size_t size)"),
        ("windows arm64", "ZwDelayExecution", "NTSTATUS f(BOOLEAN Alertable, PLARGE_INTEGER DelayInterval)"),
        ("linux x86-64", "fopen64@GLIBC_2.2.5", "FILE *f(const char *filename, const char *modes)"),
        ("linux x86-64", "__isoc23_sscanf", "int f(const char *s, const char *format, ...)"),
        ("linux x86-64", "accept", "int f(int fd, struct sockaddr *addr, socklen_t *addr_len)"),
        ("linux x86-64", "_Znwm", "void *f(size_t size)"),
        ("linux arm64", "__vprintf_chk", "int f(int flag, const char *format, va_list ap)"),
        ("linux x86", "div", "div_t f(int numer, int denom)"),
        ("linux x86", "__udivdi3", "uint64_t f(uint64_t a, uint64_t b)"),
        ("linux arm", "__aeabi_dadd", "double __aapcs f(double a, double b)"),
        ("linux arm", "__stat64_time64", "int f(const char *file, struct stat_time64 *buf)"),
        ("macos x86-64", "stat$INODE64", "int f(const char *file, struct stat *buf)"),
        ("macos x86-64", "stat", "int f(const char *file, struct stat_inode32 *buf)"),
        ("macos arm64", "objc_msgSend", "id f(id self, SEL selector, ...)"),
    ],
)
def test_prototypes(target, symbol, prototype):
    assert declaration(library_of(target).prototype(symbol), "f") == prototype


def test_musl_has_wide_offsets_on_a_narrow_processor():
    for target, size in (("linux x86", 4), ("linux x86 musl", 8)):
        library = library_of(target)
        assert Types(header_of(target), library.definitions).size(library.prototype("lseek").returns) == size


def test_variables_and_a_raw_file():
    raw = type_library(Header(format="raw", arch=Arch.THUMB, os="unknown", type="raw", base=0))
    assert raw.variable("stdout") == Pointer(Named("FILE"))
    assert declaration(raw.variable("environ")) == "char **"
    assert library_of("macos arm64").variable("__stderrp") == Pointer(Named("FILE"))
    assert raw.prototype("memcpy") and raw.prototype("no_such_function") is None is raw.variable("memcpy")


@pytest.mark.parametrize(
    ("path", "narrow", "wide"),
    [
        ("TEB.ProcessEnvironmentBlock", 0x30, 0x60),
        ("TEB.LastErrorValue", 0x34, 0x68),
        ("TEB.WOW32Reserved", 0xC0, 0x100),
        ("TEB.ActivationContextStackPointer", 0x1A8, 0x2C8),
        ("TEB.LastStatusValue", 0xBF4, 0x1250),
        ("TEB.TlsSlots", 0xE10, 0x1480),
        ("TEB.TlsExpansionSlots", 0xF94, 0x1780),
        ("TEB.SameTebFlags", 0xFCA, 0x17EE),
        ("TEB.EffectiveContainerId", 0xFF0, 0x1828),
        ("PEB.Ldr", 0xC, 0x18),
        ("PEB.ApiSetMap", 0x38, 0x68),
        ("PEB.NtGlobalFlag", 0x68, 0xBC),
        ("PEB.OSBuildNumber", 0xAC, 0x120),
        ("PEB.SessionId", 0x1D4, 0x2C0),
        ("PEB.NtGlobalFlag2", 0x478, 0x7C4),
        ("PEB_LDR_DATA.InMemoryOrderModuleList", 0x14, 0x20),
        ("LDR_DATA_TABLE_ENTRY.BaseDllName", 0x2C, 0x58),
        ("LDR_DATA_TABLE_ENTRY.BaseNameHashValue", 0x90, 0x108),
        ("RTL_USER_PROCESS_PARAMETERS.CommandLine", 0x40, 0x70),
        ("RTL_USER_PROCESS_PARAMETERS.EnvironmentSize", 0x290, 0x3F0),
    ],
)
def test_the_environment_blocks_have_their_published_offsets(path, narrow, wide):
    name, member = path.split(".")
    for target, offset in (("windows x86", narrow), ("windows x86-64", wide), ("windows arm64", wide)):
        members = Types(header_of(target), library_of(target).definitions).layout(Named(name)).members
        assert next(each.offset for each in members if each.name == member) == offset


@pytest.mark.parametrize(
    ("target", "place", "value", "spelled"),
    [
        ("windows x86", "VirtualAlloc.flAllocationType", 0x3000, "MEM_COMMIT | MEM_RESERVE"),
        ("windows x86", "ZwProtectVirtualMemory.NewProtect", 0x140, "PAGE_EXECUTE_READWRITE | PAGE_GUARD"),
        ("windows x86", "CreateFileW.dwDesiredAccess", -0x40000000, "GENERIC_READ | GENERIC_WRITE"),
        ("windows x86", "CreateFileW.dwShareMode", 3, "FILE_SHARE_READ | FILE_SHARE_WRITE"),
        ("windows x86", "CreateFileW.dwShareMode", 0, None),
        ("windows x86", "CreateFileW.dwShareMode", 0x101, None),
        ("windows x86", "CreateFileW.dwCreationDisposition", 3, "OPEN_EXISTING"),
        ("windows x86", "CreateFileW.dwCreationDisposition", 7, None),
        ("windows x86", "CreateFileW.dwFlagsAndAttributes", 0x80, "FILE_ATTRIBUTE_NORMAL"),
        ("windows x86", "CreateFileW.", 0xFFFFFFFF, "INVALID_HANDLE_VALUE"),
        ("windows x86-64", "CreateFileW.", 0xFFFFFFFF, None),
        ("windows x86-64", "RegOpenKeyExW.hKey", 0xFFFFFFFF80000002, "HKEY_LOCAL_MACHINE"),
        ("windows x86-64", "RegOpenKeyExW.samDesired", 0x20119, "KEY_READ | KEY_WOW64_64KEY"),
        ("windows x86-64", "RegOpenKeyExW.", 0, "ERROR_SUCCESS"),
        ("windows x86-64", "CoCreateInstance.", 0, "S_OK"),
        ("windows x86-64", "GetLastError.", 183, "ERROR_ALREADY_EXISTS"),
        ("windows x86-64", "NtQueryInformationProcess.ProcessInformationClass", 7, "ProcessDebugPort"),
        ("windows arm64", "STARTUPINFOA.dwFlags", 0x101, "STARTF_USESHOWWINDOW | STARTF_USESTDHANDLES"),
        ("windows arm64", "_STARTUPINFOA.wShowWindow", 0, "SW_HIDE"),
        ("linux x86-64", "signal.sig", 13, "SIGPIPE"),
        ("linux x86-64", "signal.handler", 1, "SIG_IGN"),
        ("linux x86-64", "sigaction.sig", 10, "SIGUSR1"),
        ("macos arm64", "sigaction.sig", 10, "SIGBUS"),
        ("linux x86-64", "sigaction.sa_flags", 4, "SA_SIGINFO"),
        ("linux x86-64", "open64.oflag", 0x241, "O_WRONLY | O_CREAT | O_TRUNC"),
        ("macos x86-64", "open.oflag", 0x601, "O_WRONLY | O_CREAT | O_TRUNC"),
        ("linux x86-64", "open.oflag", 0x10000, "O_RDONLY | O_DIRECTORY"),
        ("linux arm64", "open.oflag", 0x4000, "O_RDONLY | O_DIRECTORY"),
        ("linux x86 musl", "openat.fd", 0xFFFFFF9C, "AT_FDCWD"),
        ("linux arm", "mmap.flags", 0x22, "MAP_PRIVATE | MAP_ANONYMOUS"),
        ("linux x86", "socket.type", 0x80003, "SOCK_RAW | SOCK_CLOEXEC"),
        ("linux x86", "socket.type", 7, None),
        ("macos arm64", "socket.domain", 30, "AF_INET6"),
        ("macos arm64", "ptrace.request", 31, "PT_DENY_ATTACH"),
        ("linux x86", "ptrace.request", 0, "PTRACE_TRACEME"),
        ("linux arm64", "syscall.sysno", 279, "SYS_memfd_create"),
    ],
)
def test_constants(target, place, value, spelled):
    assert library_of(target).constants(*place.split(".")).spell(value) == spelled


def test_what_is_spelled_has_exactly_the_value():
    chance, spelled = random.Random(3), 0
    for _ in range(2000):
        values = {f"N{n}": chance.getrandbits(5) & chance.getrandbits(5) for n in range(6)}
        constants = Constants(values, chance.random() < 0.8, chance.choice([0, 0, 3]))
        if text := constants.spell(value := chance.getrandbits(5)):
            total = 0
            for name in text.split(" | "):
                total |= values[name]
            assert total == value
            spelled += 1
    assert spelled > 400
    assert library_of("linux x86").constants("open", "file") is None


def test_guids():
    library = library_of("windows x86")
    shell_link, interface = (
        bytes.fromhex(f"{first}00000000c000000000000046") for first in ("01140200", "f9140200")
    )
    assert (library.guid(shell_link), library.interface(shell_link)) == ("CLSID_ShellLink", None)
    assert (library.guid(interface), library.interface(interface)) == ("IID_IShellLinkW", "IShellLinkW")
    types = Types(header_of("windows x86"), library.definitions)
    assert types.path(Named("IShellLinkWVtbl"), 0x50) == ".SetPath"
    assert library.guid(b"0123456789abcdef") is None is library_of("linux x86").guid(shell_link)


def test_one_prototype_reads_a_small_part_of_the_file():
    code = """if True:
        import sys, msgspec
        from binloupe.types.layout import Types
        from binloupe.library.type_library import type_library
        from binloupe.model.image import Header
        opened = []
        sys.addaudithook(lambda event, details: opened.append(1) if event == "open" else None)
        header = msgspec.json.decode(sys.argv[1], type=Header)
        library = type_library(header)
        before = len(opened)
        Types(header, library.definitions).needed_by([library.prototype("CreateProcessW")])
        print(before, len(opened))
    """
    header = msgspec.json.encode(header_of("windows x86-64")).decode()
    before, after = map(int, subprocess.check_output([sys.executable, "-c", code, header]).split())
    assert before == 0 and 0 < after < 30
