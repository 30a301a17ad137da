"""Shuts a worker in, on Linux: Landlock for files, and seccomp for the sockets and programs that Landlock misses."""

import ctypes
import errno
import os
import platform
import stat
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from binloupe.model.errors import BinloupeError, Code

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES, _GET_SECCOMP, _SET_SECCOMP = 38, 21, 22
_WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1 << 1, 1 << 2, 1 << 3, 1 << 14
_REMOVE, _MAKE_FOLDER, _MAKE_FILE = 3 << 4, 1 << 7, 1 << 8
_READ = _READ_FILE | _READ_FOLDER
_WRITE = _READ | _WRITE_FILE | _TRUNCATE | _REMOVE | _MAKE_FOLDER | _MAKE_FILE
_FILE_RIGHTS_BY_VERSION = (0, 13, 14, 15, 15, 16)
_WITH_TRUNCATE, _WITH_TCP, _WITH_SCOPES = 3, 4, 6
_SYSTEM = (
    "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store", "/etc/ld.so.cache", "/dev/urandom",
    "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu",
)  # fmt: skip
_CALLS = {
    # The audit number of the processor; then socket, execve, execveat, io_uring_setup, keyctl, and the chmods.
    "x86_64": (0xC000003E, (41, 59, 322, 425, 250, 90, 91, 268, 452)),
    "aarch64": (0xC00000B7, (198, 221, 281, 425, 219, 52, 53, 452)),
}


def _system_call(number: int, *arguments: int | bytes | None) -> int:
    call = ctypes.CDLL(None, use_errno=True).syscall
    call.restype = ctypes.c_long
    result: int = call(*(ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments)))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _control(option: int, *arguments: object) -> bool:
    padded = [ctypes.c_ulong(a) if isinstance(a, int) else a for a in (*arguments, 0, 0, 0, 0)[:4]]
    return bool(ctypes.CDLL(None).prctl(option, *padded) >= 0)


def landlock_version() -> int:
    try:
        return _system_call(_CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def _has_seccomp() -> bool:
    is_known = sys.platform == "linux" and platform.machine() in _CALLS and sys.maxsize > 1 << 32
    return is_known and _control(_GET_SECCOMP)


def protections() -> dict[str, bool]:
    """What this system can hold a worker to."""
    version, filters = landlock_version(), _has_seccomp()
    return {
        "reads and writes only its own files": version >= _WITH_TRUNCATE,
        "opens no network connection": filters,
        "starts no program": filters or version > 0,
        "has limits on memory and CPU": sys.platform == "linux",
    }


def require_all() -> None:
    if missing := [name for name, active in protections().items() if not active]:
        message = f"A sandbox is required, and this system cannot ensure that a worker {', '.join(missing)}."
        raise BinloupeError(
            Code.UNSUPPORTED, message, "That takes Linux 6.2 or later, with Landlock enabled."
        )


def confine(readable: Iterable[bytes], writable: Iterable[bytes]) -> None:
    """As far as this system can. It is for good, and a second call can only narrow it."""
    if sys.platform != "linux":
        return
    _control(_NO_NEW_PRIVILEGES, 1)
    if version := landlock_version():
        libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        own = (*sys.path, f"{sys.base_prefix}/lib", str(Path(__file__).parents[1]), *libraries, *_SYSTEM)
        rules = [(path, _READ) for path in (*(os.fsencode(path) for path in own if path), *readable)]
        _restrict_files(version, [*rules, *((path, _WRITE) for path in (*writable, os.fsencode(os.devnull)))])
    if _has_seccomp():
        refuse_calls(_CALLS[platform.machine()][1], errno.EACCES)


def _restrict_files(version: int, rules: list[tuple[bytes, int]]) -> None:
    handled = (1 << _FILE_RIGHTS_BY_VERSION[min(version, len(_FILE_RIGHTS_BY_VERSION) - 1)]) - 1
    # With no rule for them, TCP and signals to other processes are refused outright.
    wanted = struct.pack("3Q", handled, 3 * (version >= _WITH_TCP), 3 * (version >= _WITH_SCOPES))
    ruleset = _system_call(_CREATE_RULESET, wanted, len(wanted), 0)
    for path, rights in rules:
        # What is not there cannot be granted, and its reader reports that better.
        with suppress(OSError):
            place = os.open(path, os.O_PATH)
            if not stat.S_ISDIR(os.fstat(place).st_mode):
                rights &= _READ_FILE | _WRITE_FILE | _TRUNCATE
            _system_call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights & handled, place), 0)
            os.close(place)
    _system_call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def refuse_calls(numbers: Iterable[int], error: int) -> None:
    """Calls in another processor's convention, such as x86's or x32's, are refused too."""
    load, if_equal, if_above, finish = 0x20, 0x15, 0x25, 0x06
    refuse, allow = (finish, 0, 0, 0x0005_0000 | error), (finish, 0, 0, 0x7FFF_0000)
    program = [(load, 0, 0, 4), (if_equal, 1, 0, _CALLS[platform.machine()][0]), refuse]
    program += [(load, 0, 0, 0), (if_above, 0, 1, 0x3FFF_FFFF), refuse]
    program += [step for number in numbers for step in ((if_equal, 0, 1, number), refuse)] + [allow]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    _control(_NO_NEW_PRIVILEGES, 1)
    if not _control(_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code))):
        raise OSError("seccomp refused the filter")
