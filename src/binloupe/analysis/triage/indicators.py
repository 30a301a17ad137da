"""Hosts, addresses, paths, keys and mutexes among a program's strings.

Most dotted words in a program are file names, versions and identifiers, so each kind has to earn its place.
"""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, get_args

from binloupe.analysis.transforms.encoded import base64_texts
from binloupe.analysis.triage.findings import Indicator, IndicatorSource
from binloupe.library import runtimes
from binloupe.model.annotations import DISMISSED
from binloupe.model.emulation import HiddenString
from binloupe.model.index import RefKind, String
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.program import Program
from binloupe.store.runtime_code import is_go_program, runtime_functions

KINDS = ("url", "domain", "ip", "email", "mutex", "registry", "path", "sha256")
_LONGEST_VALUE = 2000
_TEXT = re.compile(rb"[ -~]{5,}|(?:[ -~]\0){5,}")
_LONGEST_TEXT = 20_000
_URL = re.compile(
    r"(?:https?|ftps?|wss?|stratum\+tcp)://(?:[\w.%:-]{1,80}@)?(\[[0-9a-f:]+\]|[a-z0-9.-]+)(?:[:/?][!#-&*-;=?-Z_a-z~]*)?",
    re.I,
)
_HOST = r"(?:[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?\.){1,6}[a-z]{2,24}"
_DOMAIN = re.compile(rf"(?<![^\s\"'=,;|(<@]){_HOST}(?=(?::\d{{2,5}})?(?:[\s\"',;|)>/]|$))")
_EMAIL = re.compile(rf"(?<![\w.+%-])[\w.+-]{{1,64}}@({_HOST})(?![\w.])")
_IPV4 = re.compile(r"(?<![\w.-])((?:[1-9]\d{0,2})(?:\.(?:0|[1-9]\d{0,2})){3})(:\d{2,5})?(?![\w-]|\.\w)")
_IPV6 = re.compile(r"(?<![\w:])[23][0-9a-f]{3}:[0-9a-f:]{3,35}(?![\w:])", re.I)
_VERSION_WORDS = re.compile(r"(?i)version|\bver\b|release|section|rfc|oid|§")
_REGISTRY = re.compile(
    r"\b(?:HKEY_[A-Z_]+|HKLM|HKCU|SOFTWARE|SYSTEM\\CurrentControlSet)(?:\\[\w .{}%-]+)+", re.I
)
_WINDOWS_PATH = re.compile(r"(?:\b[A-Za-z]:|%[A-Za-z_]{3,20}%|\\\\[.?])(?:\\[\w .$%~(){}-]{2,})+")
_UNIX_PATH = re.compile(
    r"(?<![\w./}%)-])(?:~|\$HOME|/(?:etc|tmp|var|proc|dev|home|root|bin|sbin|Library|Users|private|Applications))(?:/[\w.%@+-]+)+"
)
_BUILD_PATH = re.compile(
    r"\.(?:c|cc|cpp|cxx|h|hpp|inl|rs|go|cs|asm|s|pdb|o|obj)$|[/\\](?:\.cargo|\.rustup|src)[/\\]", re.I
)
_NAMED_OBJECT = re.compile(r"(?:Global|Local)\\[^\\]{3,}")
# A bare name counts only under these. Most other suffixes are also words or endings of file names.
_TELLING_SUFFIXES = "com net org gov edu biz xyz onion ru su cn uk de fr nl br jp kr ir ua tk ga cf gq pw eu"
_RESOLVERS = ("1.1.1.1", "1.0.0.1", "8.8.8.8", "8.8.4.4", "9.9.9.9")
_LOOK_BACK = 64


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False, only_icann=True)


def _is_domain(host: str) -> bool:
    return bool(_suffixes().privatesuffix(host))


def _is_bare_domain(host: str, text: str, end: int) -> bool:
    labels = host.split(".")
    if not _is_domain(host) or labels[0] in ("com", "org", "net", "java", "javax", "runtime"):
        return False
    has_port = re.match(r":(?:80|443|8080|8443|4444|53)\b", text[end:]) and len(labels[-1]) > 2
    if labels[0] == "www" or has_port:
        return True
    registered = _suffixes().privatesuffix(host).partition(".")[0]
    # Three labels and a hyphen or a digit are past what a file name or a setting looks like.
    elaborate = (
        len(labels) > 2 and not registered.isalpha() and labels[-1] in ("io", "info", "top", "me", "co", "cc")
    )
    return (labels[-1] in _TELLING_SUFFIXES.split() and len(registered) > 3) or elaborate


def _is_address(match: re.Match[str]) -> bool:
    numbers = [int(part) for part in match[1].split(".")]
    if max(numbers) > 255 or numbers[0] >= 224:
        return False
    if match[2] or match[1] in _RESOLVERS:
        return True
    # A version or an object identifier starts low, and a version often has zeros.
    looks_like_version = (
        numbers[0] < 10
        or numbers[3] == 0
        or (numbers[0] not in (10, 127) and max(numbers[:2]) < 30 and 0 in numbers)
    )
    return not looks_like_version and not _VERSION_WORDS.search(
        match.string, max(match.start() - 24, 0), match.start()
    )


def _is_ipv6(text: str) -> bool:
    try:
        return ipaddress.ip_address(text).version == 6
    except ValueError:
        return False


def in_text(text: str) -> Iterator[tuple[str, str]]:
    """The kind and value of each indicator in one string."""
    text = text[:_LONGEST_TEXT]
    if "\\" in text:
        yield from (("registry", match[0].rstrip()) for match in _REGISTRY.finditer(text))
        yield from (
            ("path", m[0].rstrip()) for m in _WINDOWS_PATH.finditer(text) if not _BUILD_PATH.search(m[0])
        )
        yield from [("mutex", text)] * bool(_NAMED_OBJECT.fullmatch(text))
    if "/" in text:
        for url in _URL.finditer(text) if "://" in text else ():
            host = url[1].lower().strip("[].")
            yield from [("url", url[0].rstrip(".,;:"))] * ("." in host or ":" in host)
            if _is_domain(host) or _IPV4.fullmatch(host) or ":" in host:
                yield "domain" if _is_domain(host) else "ip", host
        yield from (
            ("path", m[0].rstrip(".")) for m in _UNIX_PATH.finditer(text) if not _BUILD_PATH.search(m[0])
        )
    if "." in text:
        yield from (
            ("email", m[0])
            for m in (_EMAIL.finditer(text) if "@" in text else ())
            if _is_bare_domain(m[1], "", 0)
        )
        yield from (("domain", m[0]) for m in _DOMAIN.finditer(text) if _is_bare_domain(m[0], text, m.end()))
        yield from (("ip", match[1]) for match in _IPV4.finditer(text) if _is_address(match))
    if text.count(":") > 1:
        yield from (("ip", match[0]) for match in _IPV6.finditer(text) if _is_ipv6(match[0]))


def names_a_host(text: str) -> bool:
    return any(
        kind in ("url", "domain", "ip") and not runtimes.HOMES.search(value) for kind, value in in_text(text)
    )


def _mutex_names(program: Program) -> Iterator[String]:
    """The last string whose address is taken before a call that opens a mutex."""
    slots = [
        slot
        for slot, entry in program.import_slots.items()
        if entry.name.startswith(("CreateMutex", "OpenMutex"))
    ]
    for place in (place for slot in slots for place in program.import_places[slot]):
        for call, _, kind, owner in program.references_to(place):
            earlier = [ref for ref in program.references_from(call - _LOOK_BACK, call) if ref[3] == owner]
            last = earlier[-1] if earlier and kind <= RefKind.JUMP else None
            if last and last[2] == RefKind.ADDRESS and (string := program.string_at(last[1])):
                yield string


def without_port(text: str) -> tuple[str, str]:
    """An IP address, and its port if it has one."""
    found = re.fullmatch(r"(?:([\d.]+)|\[(.+)\]):([0-9]{1,5})", text)
    return (found[1] or found[2], found[3]) if found else (text, "")


def in_data(data: bytes) -> list[Indicator]:
    """Of a file that is not a program."""
    found: dict[tuple[str, str], int] = {}
    for run in _TEXT.finditer(data):
        for pair in in_text(run[0].replace(b"\0", b"").decode()):
            found.setdefault(pair, run.start())
    rows = (Indicator(kind=k, addr=f"file:{at:#x}", value=v[:_LONGEST_VALUE]) for (k, v), at in found.items())
    return sorted(rows, key=lambda row: KINDS.index(row.kind))


def _users(program: Program, string: String) -> set[int]:
    """The functions that refer to a string, or to a pointer to it."""
    direct = program.references_to(string.addr, string.addr + string.size)
    indirect = (
        ref for pointer, _, _, holder in direct if holder is None for ref in program.references_to(pointer)
    )
    return {function for _, _, _, function in (*direct, *indirect) if function is not None}


def _plain(program: Program) -> Iterator[tuple[str, str, int, IndicatorSource]]:
    """Less those that only the runtime uses, or that only describe the build."""
    yield from (("mutex", string.text, string.addr, "code") for string in _mutex_names(program))
    # Version numbers and schema names fill a PE's resources.
    resources = next((range(s.start, s.end) for s in program.summary.sections if s.name == ".rsrc"), range(0))
    runtime, is_go = cache(lambda: runtime_functions(program)), is_go_program(program)
    for string in program.strings():
        if not (pairs := list(in_text(string.text))):
            continue
        users = _users(program, string)
        is_own = bool(users) and not users <= runtime()
        if not is_own and (users or any(runtimes.HOMES.search(value) for _, value in pairs)):
            continue
        for kind, value in pairs:
            is_import_path = is_go and not is_own and "://" not in string.text and f"{value}/" in string.text
            is_schema = string.addr in resources and (kind == "ip" or "schemas.microsoft.com" in value)
            if not is_import_path and not is_schema:
                yield kind, value, string.addr, "code" if is_own else "data"


def find(program: AnnotatedProgram, hidden: Iterable[HiddenString] = ()) -> list[Indicator]:
    """One that is in the analyst's annotations is listed as theirs, or not at all."""
    texts: list[tuple[int, str, IndicatorSource]] = [
        (string.addr, string.text, "code" if string.is_spelled else "hidden") for string in hidden
    ]
    texts += [(s.addr, text, "hidden") for s in program.strings() for _, _, text, _ in base64_texts(s.text)]
    sightings = [
        (kind, value, addr, source)
        for addr, text, source in texts
        for kind, value in in_text(text)
        if source == "hidden" or not runtimes.HOMES.search(value)
    ]
    order = get_args(IndicatorSource)
    found: dict[tuple[str, str], Indicator] = {}
    for kind, value, addr, source in sorted(
        [*sightings, *_plain(program)], key=lambda row: order.index(row[3])
    ):
        value = value[:_LONGEST_VALUE]
        found.setdefault((kind, value), Indicator(kind=kind, addr=hex(addr), value=value, source=source))
    edits = program.annotations.at("indicator")
    places = {row.value: row.addr for row in found.values()}
    rows = [
        Indicator(kind=kind, addr=places.get(text), value=text, source="analyst")
        for text, kind in edits.items()
        if kind in KINDS
    ]
    dismissed = {text.lower() for text, kind in edits.items() if kind == DISMISSED}
    rows += [row for row in found.values() if row.value not in edits and not _is_under(row, dismissed)]
    return sorted(rows, key=lambda row: (order.index(row.source), KINDS.index(row.kind)))


def _is_under(row: Indicator, dismissed: set[str]) -> bool:
    """A dismissed host takes its URLs with it."""
    url = _URL.match(row.value) if row.kind == "url" else None
    return bool(url and url[1].lower() in dismissed)
