"""What well-known functions do with their arguments. Arguments are counted from 0."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from binloupe.library.format_strings import Conversion, conversions

RESULT, HIDDEN, EACH = -1, -2, -1
_REST = 99
UNBOUNDED, LENGTH, FORMAT, COMMAND = "unbounded copy", "length of a copy", "format string", "command"
ALLOCATION, FILE_PATH, LIBRARY_PATH, SQL = "size of an allocation", "file path", "library path", "SQL"
Gives = Literal["", "text", "value", "parsed", "measure"]


class Known(NamedTuple):
    writes: frozenset[int] = frozenset()
    """The arguments through which it writes."""
    passes: frozenset[int] = frozenset()
    """The arguments whose contents reach what it writes or returns."""
    inputs: frozenset[int] = frozenset()
    """Where it puts data from outside the program."""
    risks: frozenset[int] = frozenset()
    risk: str = ""
    aliases: bool = False
    """Its result points into its first argument."""
    gives: Gives = ""
    """Its result: new memory with the `text`, a `value` made from its argument's, a `parsed` number, or a `measure`."""
    length: tuple[int, ...] = ()
    """The arguments whose product is the most that it writes, or the size that it allocates."""
    unit: int = 1
    copies: bool = False
    """It keeps each byte at its offset."""
    through: tuple[int, ...] = ()
    """It writes where a chain of pointers ends: for each, its index in words, or `EACH`."""
    keeps: int | None = None
    """The argument that points to where it keeps its place in a text, or `HIDDEN`."""
    form: int | None = None
    """Its format."""
    scans: bool = False
    listed: bool = False
    """What follows the format is a `va_list`."""
    starts: tuple[int, int] | None = None
    """A function that it calls, and that function's one argument."""

    @property
    def is_risky(self) -> bool:
        return bool(self.risks) or (self.scans and not self.length)

    @property
    def allocates(self) -> bool:
        return self.risk == ALLOCATION

    def converted(self, form: str) -> Iterator[tuple[int, Conversion]]:
        """The argument that each conversion of a format prints or fills."""
        position = self.form or 0
        for conversion in () if self.listed else conversions(form):
            if kinds := conversion.argument_types(scanning=self.scans):
                position += len(kinds)
                yield position, conversion

    def risks_with(self, form: str) -> dict[int, str]:
        """Of each argument, at a call with this format."""
        risks = dict.fromkeys(self.risks, self.risk)
        if self.form is not None and self.writes and not self.length and not self.through:
            for position, conversion in self.converted(form):
                if conversion.is_text and (self.scans or conversion.precision is None):
                    risks[position] = UNBOUNDED
        return risks


def _set(*numbers: int) -> frozenset[int]:
    """`_REST` stands for all that follow the number before it."""
    return frozenset([*numbers[:-1], *range(numbers[-2], 32)] if _REST in numbers else numbers)


def _input(place: int, *length: int, through: tuple[int, ...] = ()) -> Known:
    return Known(_set(place) - {RESULT}, inputs=_set(place), through=through, length=length)._replace(
        risks=_set(*length), risk=LENGTH if length else ""
    )


def _copy(source: int, *length: int, unit: int = 1) -> Known:
    risks, risk = (length, LENGTH) if length else ((source,), UNBOUNDED)
    return Known(_set(0), _set(source), risks=_set(*risks), risk=risk, aliases=True, length=length, unit=unit)


def _safe(known: Known) -> Known:
    return known._replace(risks=_set(), risk="")


def _print(form: int, *length: int, listed: bool = False, through: tuple[int, ...] = ()) -> Known:
    return Known(
        _set(0), _set(form, _REST), risks=_set(form), risk=FORMAT, form=form, length=length, listed=listed,
        through=through,
    )  # fmt: skip


def _scan(form: int, *, is_input: bool = True) -> Known:
    filled = _set(form + 1, _REST)
    return Known(
        filled, _set() if is_input else _set(0), filled if is_input else _set(), form=form, scans=True
    )


def _allocate(*length: int, risky: tuple[int, ...] | None = None) -> Known:
    return Known(risks=_set(*(length if risky is None else risky)), risk=ALLOCATION, length=length)


def _reads(gives: Gives, *sources: int) -> Known:
    return Known(passes=_set(*sources or (0,)), gives=gives)


def _risk(risk: str, *arguments: int) -> Known:
    return Known(risks=_set(*arguments), risk=risk)


_SEARCH = _reads("measure")._replace(aliases=True)
_LINE = _input(0, 1)._replace(aliases=True)
_GROUPS = {
    # Sources
    "read pread pread64 recv recvfrom readlink SSL_read BIO_read gzread gnutls_record_recv mbedtls_ssl_read "
    "wolfSSL_read ReadFile InternetReadFile WinHttpReadData ReadConsole GetWindowText": _input(1, 2),
    "fread fread_unlocked": _input(0, 1, 2),
    "fread_chk fread_unlocked_chk": _input(0, 2, 3),
    "getline getdelim": _input(0, through=(0,)),
    "readv preadv": _input(1, through=(EACH,)),
    "WSARecv WSARecvFrom": _input(1, through=(EACH,)),
    "recvmsg": _input(1, through=(2, EACH)),
    "fgets fgets_unlocked gets_s": _LINE,
    "fgets_chk fgets_unlocked_chk": _input(0, 2)._replace(aliases=True),
    "fgetws": _LINE._replace(unit=2),
    "gzgets BIO_gets": _input(1, 2),
    "gets": _input(0)._replace(aliases=True, risks=_set(0), risk=UNBOUNDED),
    "getenv secure_getenv wgetenv getchar getc fgetc getc_unlocked fgetc_unlocked uflow IO_getc gzgetc readline "
    "GetCommandLine GetClipboardData getpass memdup_user memdup_user_nul vmemdup_user strndup_user": _input(
        RESULT
    ),
    # The settings and the form fields of routers' web servers.
    "nvram_get nvram_safe_get nvram_bufget nvram_default_get nvram_get_int acosNvramConfig_get websGetVar "
    "websGetVarN get_cgi cgiGetVal cgiGetValue httpGetEnv web_get getVar req_get_cstream_var": _input(RESULT),
    "acosNvramConfig_read cgiFormString cgiFormStringNoNewlines": _safe(_input(1, 2)),
    "apmib_get GetValue": _input(1),
    "copy_from_user arch_copy_from_user arm_copy_from_user raw_copy_from_user strncpy_from_user": _input(
        0, 2
    ),
    "WdfRequestRetrieveInputBuffer": _input(2, through=(0,)),
    "scanf": _scan(0),
    "fscanf": _scan(1),
    "scanf_s wscanf": _input(1)._replace(writes=_set(1, _REST), inputs=_set(1, _REST)),
    "fscanf_s": _input(2)._replace(writes=_set(2, _REST), inputs=_set(2, _REST)),
    "GetEnvironmentVariable": _safe(_input(1, 2)),
    "GetDlgItemText": _safe(_input(2, 3)),
    "RegQueryValueEx": _input(4),
    # Copies
    "strcpy stpcpy lstrcpy strcat lstrcat": _copy(1),
    "wcscpy wcscat": _copy(1, unit=2),
    "memcpy memmove mempcpy RtlCopyMemory RtlMoveMemory": _copy(1, 2)._replace(copies=True),
    "bcopy": _copy(0, 2)._replace(writes=_set(1), aliases=False, copies=True),
    "strncpy stpncpy strncat lstrcpyn": _copy(1, 2),
    "wcsncpy wcsncat wmemcpy": _copy(1, 2, unit=2),
    "memset": _copy(1, 2)._replace(passes=_set()),
    "strlcpy strlcat strscpy": _copy(1, 2)._replace(aliases=False),
    "strcpy_s strcat_s wcscpy_s wcscat_s strncpy_s wcsncpy_s memcpy_s": _safe(_copy(2))._replace(
        aliases=False
    ),
    "sprintf wsprintf": _print(1),
    "sprintf_chk": _print(3),
    "vsprintf": _print(1, listed=True),
    "vsprintf_chk": _print(3, listed=True),
    "asprintf": _print(1, through=(0,)),
    "asprintf_chk": _print(2, through=(0,)),
    "vasprintf": _print(1, listed=True, through=(0,)),
    "vasprintf_chk": _print(2, listed=True, through=(0,)),
    "snprintf sprintf_s scnprintf swprintf snwprintf": _print(2, 1),
    "vsnprintf": _print(2, 1, listed=True),
    "snwprintf_s snprintf_s": _print(3, 1),
    "snprintf_chk": _print(4, 1),
    "vsnprintf_chk": _print(4, 1, listed=True),
    "sscanf": _scan(1, is_input=False),
    "realpath": Known(_set(1), _set(0), gives="text"),
    "MultiByteToWideChar WideCharToMultiByte": Known(_set(4), _set(2)),
    # What is made of a text
    "strchr strrchr strchrnul strstr strcasestr strpbrk memchr memrchr rawmemchr memmem index rindex wcschr wcsrchr "
    "wcsstr basename xpg_basename dirname": _SEARCH,
    "strtok wcstok": _SEARCH._replace(keeps=HIDDEN),
    "strtok_r strtok_s": _SEARCH._replace(keeps=2),
    "strsep": Known(keeps=0),
    "strdup strndup wcsdup kstrdup kmemdup g_strdup": _reads("text"),
    "CommandLineToArgv": _reads("text")._replace(through=(EACH,)),
    "strlen strnlen wcslen lstrlen strcspn strspn": _reads("measure"),
    "atoi atol atoll atof wtoi": _reads("parsed"),
    "strtol strtoul strtoll strtoull strtoimax strtoumax strtod simple_strtoul": _reads("parsed")._replace(
        keeps=1
    ),
    "toupper tolower towupper towlower ntohl ntohs htonl htons abs labs": _reads("value"),
    "pthread_create": Known(starts=(2, 3)),
    "CreateThread beginthreadex": Known(starts=(2, 3)),
    "strcmp strncmp strcasecmp strncasecmp strcoll memcmp bcmp wcscmp lstrcmp lstrcmpi stricmp fnmatch puts fputs "
    "fputs_unlocked fputc putc putchar fwrite fwrite_unlocked write writev pwrite send sendto sendmsg SSL_write "
    "WriteFile free kfree perror strerror fclose fflush close CloseHandle exit abort errno_location ctype_b_loc "
    "ctype_tolower_loc ctype_toupper_loc gettext dcgettext dgettext time getpid qsort setsockopt connect bind "
    "assert_fail stat lstat fstat stat64 lstat64 fstat64 xstat lxstat fxstat access copy_to_user printk": Known(),
    # Sinks
    "malloc kmalloc kzalloc vmalloc kvmalloc Znwm Znam Znwj Znaj": _allocate(0),
    "calloc": _allocate(0, 1, risky=()),
    "realloc krealloc": _allocate(1)._replace(aliases=True),
    "reallocarray": _allocate(1, 2, risky=())._replace(aliases=True),
    "LocalAlloc GlobalAlloc VirtualAlloc ExAllocatePool ExAllocatePoolWithTag ExAllocatePool2": _allocate(1),
    "HeapAlloc": _allocate(2),
    "system wsystem popen wpopen WinExec doSystem doSystemCmd twsystem CsteSystem": _risk(COMMAND, 0),
    "execl execlp execle": _risk(COMMAND, 0, _REST),
    "execv execvp CreateProcess": _risk(COMMAND, 0, 1),
    "execve execvpe": _risk(COMMAND, 0, 1, 2),
    "posix_spawn posix_spawnp": _risk(COMMAND, 1, 4),
    "ShellExecute": _risk(COMMAND, 2, 3),
    "dlopen LoadLibrary LoadLibraryEx": _risk(LIBRARY_PATH, 0),
    "open open64 open_2 open64_2 creat fopen fopen64 freopen wfopen opendir unlink remove mkdir rmdir chmod chown "
    "truncate filp_open CreateFile DeleteFile": _risk(FILE_PATH, 0),
    "openat openat64 unlinkat mkdirat": _risk(FILE_PATH, 1),
    "rename link symlink CopyFile MoveFile MoveFileEx": _risk(FILE_PATH, 0, 1),
    "printf vprintf wprintf": _risk(FORMAT, 0),
    "fprintf vfprintf dprintf fwprintf syslog vsyslog printf_chk vprintf_chk": _risk(FORMAT, 1),
    "fprintf_chk vfprintf_chk dprintf_chk syslog_chk vsyslog_chk": _risk(FORMAT, 2),
    "sqlite3_exec mysql_query PQexec": _risk(SQL, 1),
}
_KNOWN = {name: known for names, known in _GROUPS.items() for name in names.split()}
_DECORATION = re.compile(r"^_*(?:isoc\d\d_)?|@.*$")


def plain_name(name: str) -> str:
    """As the table spells it, if it is there."""
    plain = _DECORATION.sub("", name)
    spellings = (plain, plain.removesuffix("_chk"), plain[:-1] if plain.endswith(("A", "W")) else "")
    return next((spelling for spelling in spellings if spelling in _KNOWN), plain)


def known(name: str) -> Known | None:
    return _KNOWN.get(plain_name(name))
