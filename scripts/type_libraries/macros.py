"""Which macros each system header defines, and which headers it includes, from the preprocessor's own output."""

import re
import subprocess
from pathlib import Path

from binloupe.library.system_headers import SystemHeader
from binloupe.types.includes import MULTIARCH
from binloupe.types.scope import PREDEFINED
from scripts.type_libraries.compiling import flags_of
from scripts.type_libraries.targets import HEADERS, ZIG, Target, Unit

_LINE = re.compile(
    r'^# \d+ "(.*)"|^#(define|undef) (\w+)(.*)|^#include(?:_next)? [<"](.*?)[>"]', re.MULTILINE
)
_FALLBACK = re.compile(
    r"^\s*#\s*(?:ifndef|if\s*!\s*defined)[\s(]*(\w+)\b.*\n\s*#\s*define\s+\1\b", re.MULTILINE
)
_OF_THIS_SCRIPT = re.compile(r"__(?:X86INTRIN|IMMINTRIN|INTRIN)_H_?|_Noreturn|IS_DRIVER|_MSC_\w+|[a-z]\w*")
"""With the lower-case ones, such as `unix`, which only gcc's dialect has and programs use as names."""
_NOT_FOR_TYPES = re.compile(r'\s*(?:L?"|_HRESULT_TYPEDEF_|\(\(NTSTATUS\)|__MINGW_NAME_AW\([A-Z][a-z])')
"""Strings, error codes and the names of functions are half of Windows' macros, and no declaration needs them."""
_CHANGED_MEANING = "__USE_TIME_BITS64"
"""New releases of glibc define it on 64-bit processors. To an older release's header it asks for other types."""
_ALWAYS_ON_WINDOWS = ["sdkddkver.h", "winapifamily.h"]
_MORE = (
    "stdalign.h",
    "stdnoreturn.h",
    "iso646.h",
    "memory.h",
    "tchar.h",
    "sys/cdefs.h",
    "sys/errno.h",
    "sys/signal.h",
)


def system_headers(target: Target) -> dict[str, SystemHeader]:
    headers: dict[str, SystemHeader] = {}
    for unit in target.units if target.header.os == "windows" else target.units[:1]:
        if "MSVCRT" not in unit.flags:
            # A program's own header is compiled without these unless it says so.
            plain = unit._replace(flags=re.sub(r"-D_(?:GNU|LARGEFILE64)_SOURCE", "", unit.flags))
            headers = _of_unit(target, plain) | headers
    if target.header.os == "windows":
        headers[PREDEFINED].includes += _ALWAYS_ON_WINDOWS
    elif target.header.os == "linux":
        headers[PREDEFINED].macros[MULTIARCH] = " " + re.sub(
            r"^x86-", "i386-", target.triple.partition(".")[0]
        )
    return headers


def _of_unit(target: Target, unit: Unit) -> dict[str, SystemHeader]:
    flags = flags_of(target, unit)
    roots = sorted(
        (flags[n + 1] + "/" for n, flag in enumerate(flags) if flag == "-isystem"), key=len, reverse=True
    )
    source = f'#include "{HEADERS / unit.file}"\n'
    source += "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in _MORE)
    command = [ZIG / "zig", "clang", *flags, "-E", "-dD", "-dI", "-"]
    printed = subprocess.run(command, input=source, capture_output=True, encoding="latin-1").stdout
    headers = {PREDEFINED: SystemHeader([], {})}
    owners: dict[str, list[SystemHeader]] = {}
    files: dict[str, SystemHeader] = {}
    current: SystemHeader | None = None
    spelled = str.lower if target.header.os == "windows" else str
    for path, action, macro, rest, included in _LINE.findall(printed):
        if path:
            name = next((spelled(path.removeprefix(root)) for root in roots if path.startswith(root)), "")
            name = PREDEFINED if path in ("<built-in>", "<command line>") else name
            current = headers.setdefault(name, SystemHeader([], {})) if name else None
            if current and name != PREDEFINED:
                files[path] = current
        elif current and included and spelled(included) not in current.includes:
            current.includes.append(spelled(included))
        elif current and action == "undef":
            for owner in owners.pop(macro, []):
                owner.macros.pop(macro, None)
        elif current and action == "define" and macro != _CHANGED_MEANING and not _NOT_FOR_TYPES.match(rest):
            if current is headers[PREDEFINED] and _OF_THIS_SCRIPT.fullmatch(macro):
                continue
            current.macros[macro] = rest.rstrip()
            owners.setdefault(macro, []).append(current)
    # A header that defines a macro unless another has done so also defines it when it is included alone.
    for path, header in files.items():
        for macro in _FALLBACK.findall(Path(path).read_text(encoding="latin-1")):
            if macro in owners:
                header.macros.setdefault(macro, owners[macro][-1].macros[macro])
    return headers
