"""Linux's system calls, for static programs and for raw code."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from binloupe.emulation.memory import PAGE
from binloupe.emulation.models import runtime, stdio
from binloupe.emulation.models.process import MODELS, Model, Process, model
from binloupe.library.type_library import type_library

# Each call's number on x86-64, x86, ARM and ARM64.
_NUMBERS = """
    name x86-64 x86 arm arm64
    read 0 3 3 63  write 1 4 4 64  open 2 5 5 -  close 3 6 6 57  fstat 5 197 197 80  poll 7 168 168 73
    lseek 8 140 140 62  mmap 9 - - 222  mmap2 - 192 192 -  mprotect 10 125 125 226  munmap 11 91 91 215
    brk 12 45 45 214  rt_sigaction 13 174 174 134  rt_sigprocmask 14 175 175 135  ioctl 16 54 54 29
    readv 19 145 145 65  writev 20 146 146 66  access 21 33 33 48  msync 26 144 144 227
    madvise 28 219 220 233  dup2 33 63 63 24  nanosleep 35 162 162 101  getpid 39 20 20 172
    socket 41 359 281 198  connect 42 362 283 203  accept 43 - 285 202  bind 49 361 282 200
    listen 50 363 284 201  clone 56 120 120 220  fork 57 2 2 -  execve 59 11 11 221  exit 60 1 1 93
    kill 62 37 37 129  uname 63 122 122 160  fcntl 72 221 221 25  ftruncate 77 93 93 46  unlink 87 10 10 -
    readlink 89 85 85 -  ptrace 101 26 26 117  getuid 102 199 199 174  getgid 104 200 200 176
    geteuid 107 201 201 175  getegid 108 202 202 177  sigaltstack 131 186 186 132  arch_prctl 158 384 - -
    gettid 186 224 224 178  time 201 13 - -  futex 202 240 240 98  set_thread_area - 243 - -
    set_tid_address 218 258 256 96  clock_gettime 228 265 263 113  exit_group 231 252 248 94
    openat 257 295 322 56  fstatat 262 300 327 79  readlinkat 267 305 332 78  getrlimit 97 191 191 163
    set_robust_list 273 311 338 99  prlimit 302 340 369 261  getrandom 318 355 384 278
    memfd_create 319 356 385 279  execveat 322 358 387 281  statx 332 383 397 291  rseq 334 386 398 293
    clock_gettime64 - 403 403 -  cacheflush - - 983042 -  set_tls - - 983045 -
"""
_CELLS = _NUMBERS.split()
_NAMES = {_CELLS[column]: dict(zip(_CELLS[column::5], _CELLS[::5], strict=True)) for column in range(1, 5)}
_NOT_A_TERMINAL, _NOT_IMPLEMENTED = 25, 38
_MOST_ERRORS = 4096
_VARIANT = re.compile(r"^(?:new|u(?=getrlimit)|_l(?=lseek))|(?:32|64)$")
"""What sets the name of a call apart from that of the one which it has replaced."""
_BREAK_ROOM = 64 << 20
_SET_FS = 0x1002

_AS_IN_THE_LIBRARY = """read write close mmap mprotect munmap nanosleep getpid execve ptrace getuid getgid
    geteuid getegid time clock_gettime getrandom memfd_create open access unlink"""
SYSTEM_CALLS = {name: MODELS[name] for name in _AS_IN_THE_LIBRARY.split()}
SYSTEM_CALLS |= {"exit": MODELS["_exit"], "exit_group": MODELS["_exit"], "execveat": MODELS["execve"]}


def name_of(p: Process) -> str:
    number = p.cpu[p.cpu.processor.system_call("linux")[0]]
    if p.cpu.os not in ("linux", "unknown"):
        return f"syscall_{number}"
    if p.cpu.arch in _NAMES:
        return _NAMES[p.cpu.arch].get(str(number), f"syscall_{number}")
    name = (
        type_library(replace(p.machine.program.header, os="linux")).system_call(number) or f"syscall_{number}"
    )
    return name if name in SYSTEM_CALLS else _VARIANT.sub("", name)


def give(p: Process, result: int) -> None:
    flag = p.cpu.emulation.system_error
    if flag:
        p.cpu[flag] = has_failed = -_MOST_ERRORS < p.cpu.signed(result) < 0
        result = -result if has_failed else result
    p.cpu[p.cpu.result] = result


def arguments(p: Process, count: int) -> list[int]:
    registers = p.cpu.processor.system_call("linux")[1 : count + 1]
    return [*map(p.cpu.__getitem__, registers), *map(p.cpu.argument, range(len(registers), count))]


def call(p: Process, found: Model) -> int:
    result = found.run(p, *arguments(p, found.parameters)) or 0
    return -p.memory.integer(p.errno, 4) if result == -1 else result


def _answer(names: str, parameters: int, run: Callable[..., int]) -> None:
    SYSTEM_CALLS.update(dict.fromkeys(names.split(), Model(run, parameters, False, False)))


_answer("rt_sigaction rt_sigprocmask sigaltstack set_robust_list futex madvise poll fcntl", 1, lambda *_: 0)
_answer("cacheflush msync ftruncate", 2, lambda *_: 0)
_answer("gettid set_tid_address", 0, lambda _: runtime.PROCESS_ID)
_answer("rseq statx getrlimit prlimit fstat fstatat lseek clock_gettime64", 1, lambda *_: -_NOT_IMPLEMENTED)
_answer("openat", 2, lambda p, _folder, path: stdio.open_file(p, path))
_answer("readlink readlinkat", 2, lambda *_: -stdio.NO_SUCH_FILE)
_answer("ioctl", 2, lambda *_: -_NOT_A_TERMINAL)


@model("mmap2", table=SYSTEM_CALLS)
def mmap2(p: Process, addr: int, size: int, rights: int, flags: int, descriptor: int, pages: int) -> int:
    return runtime.mmap(p, addr, size, rights, flags, descriptor, pages * PAGE)


@model("brk", table=SYSTEM_CALLS)
def brk(p: Process, wanted: int) -> int:
    start = p.variable("lowest break", lambda: p.pages(_BREAK_ROOM))
    if start <= wanted <= start + _BREAK_ROOM:
        p.variables["break"] = wanted
    return p.variables.get("break", start)


def vectors(p: Process, table: int, count: int) -> list[tuple[int, int]]:
    word = p.cpu.word
    places = range(table, table + 2 * word * min(count, 1024), 2 * word)
    return [(p.memory.integer(place, word), p.memory.integer(place + word, word)) for place in places]


@model("writev", table=SYSTEM_CALLS)
def writev(p: Process, descriptor: int, table: int, count: int) -> int:
    return max(sum(stdio.write(p, descriptor, *vector) for vector in vectors(p, table, count)), -1)


@model("readv", table=SYSTEM_CALLS)
def readv(p: Process, descriptor: int, table: int, count: int) -> int:
    return max(sum(stdio.read(p, descriptor, *vector) for vector in vectors(p, table, count)), -1)


@model("uname", table=SYSTEM_CALLS)
def uname(p: Process, place: int) -> int:
    p.memory.write(place, b"".join(word.ljust(65, b"\0") for word in (b"Linux", b"host", b"6.1.0", b"", b"")))
    return 0


@model("arch_prctl", table=SYSTEM_CALLS)
def arch_prctl(p: Process, request: int, addr: int) -> int:
    if request != _SET_FS:
        return -_NOT_IMPLEMENTED
    p.cpu["fs_base"] = addr
    return 0


@model("set_tls", table=SYSTEM_CALLS)
def set_tls(p: Process, block: int) -> int:
    p.cpu.start_thread(block, p.machine.tables)
    p.variables["thread"] = block
    return 0


@model("set_thread_area", table=SYSTEM_CALLS)
def set_thread_area(p: Process, descriptor: int) -> int:
    if p.cpu.emulation.thread_registers:
        return set_tls(p, descriptor)
    p.put(descriptor, 2)
    return set_tls(p, p.memory.integer(descriptor + 4, 4))
