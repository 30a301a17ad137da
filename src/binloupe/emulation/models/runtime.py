"""Models of a C program's start, its end and its surroundings. Nothing in them changes from run to run."""

from collections.abc import Callable
from contextlib import suppress
from functools import cmp_to_key
from typing import NoReturn

from binloupe.emulation.memory import MOST_MEMORY, PAGE, READ, Fault
from binloupe.emulation.models import stdio
from binloupe.emulation.models.modules import module
from binloupe.emulation.models.process import Process, Stopped, constant, model
from binloupe.emulation.models.strings import memset, rune_classes

NOW = 1_700_000_000
PROCESS_ID = 4242
_OUT_OF_MEMORY = 12
_FIXED = 0x10
_STREAMS = {"stdin": 0, "stdout": 1, "stderr": 2, "__stdinp": 0, "__stdoutp": 1, "__stderrp": 2}


def _rune_table(p: Process) -> int:
    return p.store(bytes(60) + b"".join(rune_classes(n).to_bytes(4, "little") for n in range(256)))


def homes_of(p: Process, name: str, size: int = 0) -> list[int]:
    """Where an imported variable is. An ELF program may hold it itself, and then has no slot for it."""
    program, homes = p.machine.program, []
    for entry in (entry for entry in program.imports if name in (entry.name, entry.raw)):
        if entry.addr is None:
            homes += [found.addr for found in program.named(name) if found.kind == "data"]
        elif size:
            homes.append(p.variable(name, lambda: p.allocate(size)))
            p.memory.write_integer(entry.addr, homes[-1], p.cpu.word, force=True)
        else:
            homes.append(p.machine.stub(entry.library, entry.name, entry.raw))
    return homes


def provide_variables(p: Process) -> None:
    tables: dict[str, Callable[[Process], int]] = {"_iob": stdio.streams, "_DefaultRuneLocale": _rune_table}
    for entry in p.machine.program.imports:
        name, word = entry.name, p.cpu.word
        with suppress(Fault):
            if name in tables and entry.addr is not None:
                p.memory.write_integer(entry.addr, tables[name](p), word, force=True)
            elif (value := _variable(p, name)) is not None:
                for home in homes_of(p, name):
                    p.memory.write_integer(home, value, 4 if name == "optind" else word, force=True)


def _variable(p: Process, name: str) -> int | None:
    if name in _STREAMS:
        return stdio.stream(p, _STREAMS[name])
    if name in ("environ", "__environ", "_environ"):
        return environment(p)
    if name in ("_acmdln", "program_invocation_name", "program_invocation_short_name", "__progname"):
        return argv_text(p)
    return 1 if name in ("optind", "__mb_cur_max") else None


def argv_text(p: Process) -> int:
    return p.variable("name", lambda: p.store(p.argv[0]))


def environment(p: Process) -> int:
    return p.variable("environment", lambda: p.array([]))


def main_arguments(p: Process, *, wide: bool = False) -> list[int]:
    words = [word.decode(errors="replace").encode("utf-16-le") if wide else word for word in p.argv]
    return [len(words), p.variable(f"argv {wide}", lambda: p.array([*map(p.store, words)])), environment(p)]


def initialise(p: Process) -> None:
    for entry in p.machine.program.summary.entry_points:
        if entry.kind == "init":
            p.invoke(entry.addr | entry.thumb, main_arguments(p))


@model("__libc_start_main")
def start_main(p: Process, main: int) -> None:
    tracing = p.cpu.processor.tracing
    if tracing and tracing.main_table and main <= len(p.argv):
        # PowerPC's glibc takes the count of arguments first, and a table that has `main`.
        main = p.memory.integer(p.cpu[tracing.main_table] + p.cpu.word, p.cpu.word)
    initialise(p)
    exit_program(p, p.invoke(main, main_arguments(p)))


@model("atexit _crt_atexit")
def at_exit(p: Process, function: int) -> int:
    return at_exit_with(p, function, 0)


@model("__cxa_atexit")
def at_exit_with(p: Process, function: int, argument: int) -> int:
    p.farewells.append((function, argument))
    return 0


@model("exit")
def exit_program(p: Process, status: int) -> NoReturn:
    """The status is settled, so a handler that cannot be run is no reason to report anything else."""
    while p.farewells:
        function, argument = p.farewells.pop()
        try:
            p.invoke(function, [argument])
        except Stopped as stop:
            if stop.reason not in ("unmodelled", "fault"):
                raise
    exit_process(p, status)


@model("_exit _Exit quick_exit")
@model("ExitProcess ExitThread", stdcall=True)
def exit_process(p: Process, status: int) -> NoReturn:
    raise Stopped("exited", status=p.cpu.signed(status, 4))


@model("abort __stack_chk_fail __assert_fail __assert_rtn _assert __chk_fail _amsg_exit")
def abort(p: Process) -> None:
    raise Stopped("exited", "The program aborted.")


@model("__getmainargs")
def get_main_arguments(p: Process, argc: int, argv: int, envp: int, *, wide: bool = False) -> int:
    for place, value, size in zip((argc, argv, envp), main_arguments(p, wide=wide), (4, 0, 0), strict=True):
        p.put(place, value, size or p.cpu.word)
    return 0


@model("__wgetmainargs")
def get_wide_arguments(p: Process, argc: int, argv: int, envp: int) -> int:
    return get_main_arguments(p, argc, argv, envp, wide=True)


def _pointer_to(name: str, value: Callable[[Process], int]) -> None:
    model(name)(lambda p: p.variable(name, lambda: p.array([value(p)])))


_pointer_to("__p___argc", lambda p: len(p.argv))
_pointer_to("__p___argv", lambda p: main_arguments(p)[1])
_pointer_to("__p___wargv", lambda p: main_arguments(p, wide=True)[1])
_pointer_to("__p__acmdln", argv_text)
_pointer_to("__p__environ __p__wenviron __p___initenv", environment)
_pointer_to("__p__fmode __p__commode", lambda p: 0)
model("_get_initial_narrow_environment _get_initial_wide_environment")(environment)


@model("_initterm _initterm_e")
def run_initialisers(p: Process, first: int, end: int) -> int:
    for place in range(first, end, p.cpu.word):
        if function := p.memory.integer(place, p.cpu.word):
            p.invoke(function, [])
    return 0


@model("__errno_location _errno __error")
def errno(p: Process) -> int:
    return p.errno


@model("getenv secure_getenv")
def getenv(p: Process, name: int) -> int:
    p.miss("environment variable", name)
    return 0


def _kept_by_setjmp(p: Process) -> list[str]:
    return [name for name in p.cpu.general if name != p.cpu.result]


@model("setjmp _setjmp sigsetjmp __sigsetjmp _setjmp3")
def setjmp(p: Process, buffer: int) -> int:
    """The buffer's layout is each library's own, so the registers are kept beside it."""
    p.jumps[buffer] = p.cpu.return_address, [p.cpu.raw(name) for name in _kept_by_setjmp(p)]
    return 0


@model("longjmp _longjmp siglongjmp __longjmp_chk")
def longjmp(p: Process, buffer: int, value: int) -> int:
    if buffer not in p.jumps:
        raise Stopped("unmodelled", "longjmp was given a buffer that setjmp was not seen to fill.")
    back, values = p.jumps[buffer]
    for name, kept in zip(_kept_by_setjmp(p), values, strict=True):
        p.cpu[name] = kept
    if not p.cpu.processor.link:
        p.put(p.cpu.sp, back, p.cpu.word)
    return p.cpu.signed(value, 4) or 1


@model("setlocale")
def setlocale(p: Process, _category: int, _name: int) -> int:
    return p.variable("locale", lambda: p.store(b"C"))


@model("localeconv")
def localeconv(p: Process) -> int:
    return p.variable("numbers", lambda: p.array([p.store(b"."), *[p.store(b"")] * 15]))


@model("gettext")
def gettext(p: Process, text: int) -> int:
    return text


@model("dcgettext dgettext")
def dcgettext(p: Process, _domain: int, text: int) -> int:
    return text


@model("time _time64 _time32")
def time(p: Process, place: int) -> int:
    p.put(place, NOW, p.cpu.word)
    return NOW


@model("clock_gettime")
def clock_gettime(p: Process, _clock: int, place: int) -> int:
    p.put(place, NOW, 2 * p.cpu.word)
    return 0


@model("srand srandom")
def srand(p: Process, seed: int) -> None:
    """Each system's own generator, since programs derive keys from a fixed seed."""
    seed %= 1 << 32
    if p.windows or p.cpu.os == "macos":
        p.variables["random"] = seed
        return
    words = [p.cpu.signed(seed, 4) or 1]
    while len(words) < 31:
        words.append(16807 * words[-1] % 0x7FFFFFFF)
    words = [word % (1 << 32) for word in words + words[:3]]
    p.variables["random"] = sum(word << 32 * n for n, word in enumerate(words[3:]))
    for _ in range(310):
        rand(p)


@model("rand random")
def rand(p: Process) -> int:
    if "random" not in p.variables:
        srand(p, 1)
    state = p.variables["random"]
    if p.windows:
        p.variables["random"] = state = (state * 214013 + 2531011) % (1 << 32)
        return state >> 16 & 0x7FFF
    if p.cpu.os == "macos":
        p.variables["random"] = state = 16807 * (state or 123459876) % 0x7FFFFFFF
        return state
    # glibc adds the words from 31 and from 3 steps ago.
    word = (state + (state >> 32 * 28)) % (1 << 32)
    p.variables["random"] = state >> 32 | word << 32 * 30
    return word >> 1


@model("abs")
def absolute(p: Process, number: int) -> int:
    return abs(p.cpu.signed(number, 4))


@model("qsort")
def qsort(p: Process, start: int, count: int, size: int, compare: int) -> None:
    data = p.memory.read(start, count * size)

    def order(first: int, second: int) -> int:
        return p.cpu.signed(p.invoke(compare, [start + first, start + second]), 4)

    offsets = sorted(range(0, len(data), size or 1), key=cmp_to_key(order))
    p.memory.write(start, b"".join(data[offset : offset + size] for offset in offsets))


@model("__cxa_guard_acquire")
def guard_acquire(p: Process, guard: int) -> int:
    return int(not p.memory.integer(guard, 1))


@model("__cxa_guard_release")
def guard_release(p: Process, guard: int) -> None:
    p.put(guard, 1, 1)


@model("pthread_once")
def once(p: Process, guard: int, function: int) -> int:
    if not p.variables.get(key := f"once {guard}"):
        p.variables[key] = 1
        p.invoke(function, [])
    return 0


@model("mmap mmap64")
def mmap(p: Process, addr: int, size: int, rights: int, flags: int, descriptor: int, offset: int) -> int:
    if size > MOST_MEMORY or not (addr := addr if flags & _FIXED else p.pages(size)):
        return p.fail(_OUT_OF_MEMORY)
    p.memory.map(addr, size, rights & 7 | READ)
    p.memory.clear(addr, size)
    if content := p.files.get(p.cpu.signed(descriptor, 4)):
        p.memory.write(addr, content[offset : offset + size], force=True)
    return addr


@model("mprotect")
def mprotect(p: Process, addr: int, size: int, rights: int) -> int:
    if addr % PAGE or not p.memory.rights(addr):
        return p.fail(_OUT_OF_MEMORY)
    p.memory.map(addr, size, rights & 7 | READ)
    return 0


@model("memfd_create")
def memfd_create(p: Process, _name: int) -> int:
    p.files[descriptor := max(p.files, default=2) + 1] = b""
    return descriptor


@model("execve execv execvp execl execlp fexecve")
def execute(p: Process, _program: int) -> None:
    raise Stopped("exited", "The program would start another in its place.")


@model("getrandom")
def getrandom(p: Process, buffer: int, size: int) -> int:
    memset(p, buffer, 0x5A, size)
    return size


@model("dlopen")
@model("LoadLibraryA GetModuleHandleA", stdcall=True)
def load_library(p: Process, name: int) -> int:
    return module(p, p.memory.text(name).decode(errors="replace")) if name else p.machine.program.header.base


@model("dlsym")
@model("GetProcAddress", stdcall=True)
def find_function(p: Process, handle: int, name: int) -> int:
    """Whatever is asked for is there."""
    text = (
        f"#{name}" if name < 0x10000 and p.windows else p.memory.text(name, 1, 500).decode(errors="replace")
    )
    return p.machine.stub(p.modules.get(handle, ""), text)


@model("pthread_attr_getstack")
def stack_extent(p: Process, _attributes: int, start: int, size: int) -> int:
    p.put(start, p.machine.stack.start, p.cpu.word)
    p.put(size, len(p.machine.stack), p.cpu.word)
    return 0


@model("pthread_attr_getguardsize")
def guard_size(p: Process, _attributes: int, size: int) -> int:
    p.put(size, PAGE, p.cpu.word)
    return 0


@model("sysconf")
def sysconf(p: Process, name: int) -> int:
    return PAGE if name % (1 << 32) == (29 if p.cpu.os == "macos" else 30) else -1


constant(0, "poll:3 sigaltstack:2 sigaddset:2 sigfillset:1 sigismember:2 sigprocmask:3 pthread_sigmask:3")
constant(0, "pthread_getattr_np:2 pthread_attr_init:1 pthread_attr_destroy:1 __cxa_thread_atexit_impl:3")
constant(0, "__cxa_finalize:1 __gmon_start__:0 signal:2 sigaction:3 sigemptyset:1")
constant(0, "sleep:1 usleep:1 nanosleep:2 alarm:1 ptrace:1 munmap:2 dlclose:1 clock:0")
constant(0, "pthread_mutex_init:2 pthread_mutex_lock:1 pthread_mutex_unlock:1 pthread_mutex_destroy:1")
constant(0, "bindtextdomain:2 textdomain:1 getauxval:1 __clear_cache:2 __register_frame_info:2")
constant(0, "_ITM_registerTMCloneTable:2 _ITM_deregisterTMCloneTable:1 _Jv_RegisterClasses:1")
constant(
    0, "__set_app_type:1 _set_app_type:1 __setusermatherr:1 _cexit:0 _controlfp:2 _controlfp_s:3 _fpreset:0"
)
constant(0, "_configure_narrow_argv:1 _configure_wide_argv:1 _initialize_narrow_environment:0 _set_fmode:1")
constant(0, "_initialize_wide_environment:0 _set_new_mode:1 _configthreadlocale:1 __lconv_init:0")
constant(0, "_initialize_onexit_table:1 _register_onexit_function:2 _set_invalid_parameter_handler:1")
constant(0, "___lc_codepage_func:0")
constant(1, "_onexit:1 __dllonexit:3 ___mb_cur_max_func:0 __ctype_get_mb_cur_max:0")
constant(PROCESS_ID, "getpid:0 _getpid:0 gettid:0 pthread_self:0")
constant(1000, "getuid:0 geteuid:0 getgid:0 getegid:0")
constant(PAGE, "getpagesize:0")
