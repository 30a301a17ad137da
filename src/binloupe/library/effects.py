"""What well-known functions do with their arguments. Arguments are counted from 0."""

import re
from typing import NamedTuple

from binloupe.library.format_strings import conversions

RESULT = -1
_REST = 99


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
    form: int | None = None
    """Its format, if a `%s` in that copies with no bound."""

    @property
    def is_risky(self) -> bool:
        return bool(self.risks) or self.form is not None

    def risks_with(self, form: str) -> dict[int, str]:
        """Of each argument, at a call with this format."""
        risks = dict.fromkeys(self.risks, self.risk)
        if self.form is not None:
            position, scanning = self.form, bool(self.inputs)
            for conversion in conversions(form):
                position += len(conversion.argument_types(scanning=scanning))
                if conversion.is_unbounded(scanning=scanning):
                    risks[position] = _UNBOUNDED
        return risks


def _set(*numbers: int) -> frozenset[int]:
    """`_REST` stands for all that follow the number before it."""
    return frozenset([*numbers[:-1], *range(numbers[-2], 32)] if _REST in numbers else numbers)


def _input(*places: int, aliases: bool = False) -> Known:
    return Known(_set(*places) - {RESULT}, inputs=_set(*places), aliases=aliases)


def _copy(*sources: int, risks: tuple[int, ...] = (), risk: str = "") -> Known:
    return Known(_set(0), _set(*sources), risks=_set(*risks), risk=risk, aliases=True)


def _format(form: int) -> Known:
    return Known(_set(0), _set(form, _REST), risks=_set(form), risk=_FORMAT)


def _risk(risk: str, *arguments: int) -> Known:
    return Known(risks=_set(*arguments), risk=risk)


_UNBOUNDED, _LENGTH, _FORMAT = "unbounded copy", "length of a copy", "format string"
_GROUPS = {
    "read pread pread64 recv recvfrom recvmsg readlink SSL_read ReadFile InternetReadFile WinHttpReadData "
    "ReadConsole WSARecv GetWindowText": _input(1),
    "fread fread_unlocked getline getdelim": _input(0),
    "fgets fgets_unlocked fgetws gets_s": _input(0, RESULT, aliases=True),
    "gets": _input(0, RESULT, aliases=True)._replace(risks=_set(0), risk=_UNBOUNDED),
    "getenv secure_getenv wgetenv getchar getc fgetc getc_unlocked readline GetCommandLine GetClipboardData "
    "getpass": _input(RESULT),
    "scanf": _input(1, _REST)._replace(form=0),
    "fscanf": _input(2, _REST)._replace(form=1),
    "scanf_s wscanf": _input(1, _REST),
    "fscanf_s": _input(2, _REST),
    "GetEnvironmentVariable": _input(1),
    "GetDlgItemText": _input(2),
    "RegQueryValueEx": _input(4),
    "strcpy stpcpy strcat wcscpy wcscat lstrcpy lstrcat": _copy(1, risks=(1,), risk=_UNBOUNDED),
    "memcpy memmove mempcpy strncpy stpncpy strncat wcsncpy wcsncat wmemcpy lstrcpyn": _copy(
        1, risks=(2,), risk=_LENGTH
    ),
    "strlcpy strlcat memset": _copy(1),
    "strcpy_s strcat_s wcscpy_s wcscat_s strncpy_s wcsncpy_s memcpy_s": _copy(2),
    "sprintf wsprintf": _format(1)._replace(form=1),
    "sprintf_chk": _format(3)._replace(form=3),
    "vsprintf asprintf vasprintf": _format(1),
    "snprintf vsnprintf swprintf snwprintf sprintf_s asprintf_chk vasprintf_chk": _format(2),
    "vsprintf_chk snwprintf_s snprintf_s": _format(3),
    "snprintf_chk vsnprintf_chk": _format(4),
    "realpath": Known(_set(1), _set(0)),
    "sscanf": Known(_set(2, _REST), _set(0)),
    "MultiByteToWideChar WideCharToMultiByte": Known(_set(4), _set(2)),
    "strchr strrchr strstr strpbrk strtok strtok_r memchr memrchr wcschr wcsrchr wcsstr basename dirname": Known(
        passes=_set(0), aliases=True
    ),
    "strdup strndup wcsdup strlen strnlen wcslen lstrlen atoi atol atoll strtol strtoul strtoll strtoull strtod "
    "atof strsep strcspn strspn toupper tolower ntohl ntohs htonl htons realloc CommandLineToArgv": Known(
        passes=_set(0)
    ),
    "strcmp strncmp strcasecmp strncasecmp memcmp wcscmp lstrcmp": Known(passes=_set(0, 1)),
    "puts fputs fwrite write send free perror fclose close": Known(),
    "system wsystem popen wpopen WinExec": _risk("command", 0),
    "execl execlp execle": _risk("command", 0, _REST),
    "execv execvp execve execvpe CreateProcess": _risk("command", 0, 1),
    "posix_spawn posix_spawnp": _risk("command", 1, 4),
    "ShellExecute": _risk("command", 2, 3),
    "dlopen LoadLibrary LoadLibraryEx": _risk("library path", 0),
    "printf vprintf wprintf": _risk(_FORMAT, 0),
    "fprintf vfprintf dprintf fwprintf syslog vsyslog printf_chk vprintf_chk": _risk(_FORMAT, 1),
    "fprintf_chk vfprintf_chk dprintf_chk syslog_chk vsyslog_chk": _risk(_FORMAT, 2),
    "sqlite3_exec mysql_query PQexec": _risk("SQL", 1),
}
_KNOWN = {name: known for names, known in _GROUPS.items() for name in names.split()}
_DECORATION = re.compile(r"^_*(?:isoc\d\d_)?|@.*$")


def known(name: str) -> Known | None:
    plain = _DECORATION.sub("", name)
    spellings = (plain, plain.removesuffix("_chk"), plain[:-1] if plain.endswith(("A", "W")) else "")
    return next((_KNOWN[spelling] for spelling in spellings if spelling in _KNOWN), None)
