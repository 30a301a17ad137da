"""Routines that pass their arguments to one system call."""

from binloupe.emulation.libc.bench import Bench
from binloupe.emulation.memory import Fault
from binloupe.emulation.models import Stopped

# A routine, then each way that it can be made: a call, and its arguments. A digit is the routine's own argument,
# `.` anything, `z` zero, `c` AT_FDCWD, `n` AT_SYMLINK_NOFOLLOW and `r` AT_REMOVEDIR. The first that fits is taken.
_MADE = """
    open open:0. openat:c0.; openat openat:01.; stat stat:0. fstatat:c0.z statx:c0z
    lstat lstat:0. fstatat:c0.n statx:c0n; fstat fstat:0. fstatat:0..e statx:0.e; unlink unlink:0 unlinkat:c0z
    rmdir rmdir:0 unlinkat:c0r; mkdir mkdir:01 mkdirat:c01; access access:01 faccessat:c01
    rename rename:01 renameat:c0c1 renameat2:c0c1; link link:01 linkat:c0c1; symlink symlink:01 symlinkat:0c1
    readlink readlink:012 readlinkat:c012; chmod chmod:01 fchmodat:c01; chown chown:012 fchownat:c012z
    lchown lchown:012 fchownat:c012n; dup2 dup2:01 dup3:01z; pipe pipe:0 pipe2:0z; poll poll:012 ppoll:01
    wait4 wait4:0123; waitpid wait4:012z; sendto sendto:012345; send send:0123 sendto:0123zz
    recvfrom recvfrom:012345; recv recv:0123 recvfrom:0123zz; accept accept:012 accept4:012z; execve execve:012
    execv execve:01; lseek lseek:012; fcntl fcntl:01; mmap mmap:0123 mmap2:0123; pread pread:012; pwrite pwrite:012
"""
_SAME = """
    read:3 write:3 close:1 ioctl:3 readv:3 writev:3 dup:1 dup3:3 pipe2:2 chdir:1 fchdir:1 chroot:1 fchmod:2 fchown:3
    fsync:1 fdatasync:1 flock:2 kill:2 socket:3 socketpair:4 bind:3 connect:3 listen:2 accept4:4 shutdown:2
    getsockname:3 getpeername:3 setsockopt:5 getsockopt:5 sendmsg:3 recvmsg:3 mount:5 umount2:2 munmap:2 mprotect:3
    madvise:3 uname:1 sysinfo:1 setpgid:2 prctl:5 ftruncate:2 truncate:2 unlinkat:3 mkdirat:3 readlinkat:4 fchownat:5
    epoll_ctl:4 epoll_create1:1 inotify_add_watch:3 sethostname:2 setpriority:3 getrusage:2 setsid:0 sendfile:4
    memfd_create:2 unshare:1 setns:2 swapon:2 swapoff:1 shmget:3 semget:3 msgget:2 setuid:1 setgid:1 setgroups:2
"""
_ANSWERS = ("getpid", "getppid", "getuid", "geteuid", "getgid", "getegid", "umask", "alarm")
"""These cannot fail."""
_CONSTANTS = {"z": 0, "c": -100, "n": 0x100, "r": 0x200, "e": 0x1000}
_NO_AUTOMOUNT = 0x800
_WAYS: dict[str, list[tuple[str, str]]] = {}
for _name, *_ways in [
    *(entry.split() for line in _MADE.strip().splitlines() for entry in line.split(";")),
    *(
        (name, f"{name}:{'012345'[: int(count)]}")
        for name, count in (each.split(":") for each in _SAME.split())
    ),
]:
    for _way in _ways:
        _WAYS.setdefault(_way.partition(":")[0], []).append((_name, _way.partition(":")[2]))
_SMALL = (5, 2, 1, 3, 0x1000, 0x2000)
_NO_SUCH_FILE, _INTERRUPTED, _IS_A_FOLDER = 2, 4, 21


def _fits(bench: Bench, pattern: str, given: list[int], passed: list[int]) -> bool:
    def number(value: int) -> int:
        return bench.cpu.signed(value, 4)

    return all(
        number(value) == number(given[int(mark)])
        if mark.isdigit()
        else mark == "." or number(value) & ~(_NO_AUTOMOUNT * (mark != "c")) == _CONSTANTS[mark]
        for mark, value in zip(pattern, passed, strict=False)
    )


def _with_result(bench: Bench, function: int, pointers: int, result: int) -> tuple[list[int], int]:
    """From the position `pointers` on, its arguments are buffers."""
    bench.reset()
    bench.forced = result
    given = [*_SMALL[:pointers], *(bench.buffer(b"a/b") for _ in _SMALL[pointers:])]
    return given, bench.integer(function, *given)


def wrapper_name(bench: Bench, function: int) -> str | None:
    """It must hand a failure straight back. A program's own wrappers try again, or complain."""
    for pointers in (len(_SMALL), 1):
        try:
            given, result = _with_result(bench, function, pointers, -_NO_SUCH_FILE)
            if len(bench.calls) != 1:
                return None
            (call,) = bench.calls
            if call.name in _ANSWERS:
                return call.name if _with_result(bench, function, pointers, 0x1A5)[1] == 0x1A5 else None
            ways = _WAYS.get(call.name, ())
            name = next(
                (name for name, pattern in ways if _fits(bench, pattern, given, call.arguments)), None
            )
            if name is None or result != -1:
                return None
            for error in (_INTERRUPTED, _IS_A_FOLDER):
                _with_result(bench, function, pointers, -error)
                if len(bench.calls) != 1:
                    return None
            return name
        except (Stopped, Fault):
            if bench.calls:
                return None
    return None
