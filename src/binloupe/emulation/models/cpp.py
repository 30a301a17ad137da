"""Models of `std::string` and the standard streams of libstdc++, by their mangled names."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from binloupe.emulation.memory import Fault
from binloupe.emulation.models import formats, runtime, stdio, strings
from binloupe.emulation.models.formats import Arguments
from binloupe.emulation.models.process import Process, constant, model

F = TypeVar("F", bound=Callable[..., int | None])
_STRING = "St7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE"
_WORDS = {
    "{S}": f"_ZN{_STRING}",
    "{K}": f"_ZNK{_STRING}",
    "{T}": "St11char_traitsIcE",
    "{O}": "RSt13basic_ostream",
    "{I}": "RSt13basic_istream",
    "{R}": "St7__cxx1112basic_stringIS4_S5_T1_EE",
}
_SMALL = 15
"""Text of up to this length lies inside the object."""
_FAILED = 6
MOVERS: list[Callable[..., int | None]] = []
"""The models that only move text about."""
FORMATTERS: list[Callable[..., int]] = []
SCANNERS: list[Callable[..., int]] = []
"""The solver gives these its own `formatted` and `scanned`."""


def mangled(names: str) -> str:
    """`#` stands for size_t and `~` for ptrdiff_t, whose letters depend on the size of a word."""
    for short, whole in _WORDS.items():
        names = names.replace(short, whole)
    return " ".join(names.replace("#", size).replace("~", signed) for size, signed in ("ml", "ji"))


def _member(names: str) -> Callable[[F], F]:
    def register(run: F) -> F:
        MOVERS.append(run)
        return model(mangled(names))(run)

    return register


# A string is a pointer, a length, and then either its capacity or its text.


def _field(p: Process, string: int, number: int) -> int:
    return p.memory.integer(string + number * p.cpu.word, p.cpu.word)


def text_of(p: Process, string: int) -> Any:
    return p.memory.read(_field(p, string, 0), _field(p, string, 1))


def _capacity(p: Process, string: int) -> int:
    return _SMALL if _field(p, string, 0) == string + 2 * p.cpu.word else _field(p, string, 2)


def _set_length(p: Process, string: int, length: int) -> None:
    p.put(string + p.cpu.word, length, p.cpu.word)
    p.memory.write(_field(p, string, 0) + length, b"\0")


def assign(p: Process, string: int, text: Any, room: int = 0) -> int:
    if (room := max(room, len(text))) > _capacity(p, string):
        p.put(string, p.allocate(2 * room + 1), p.cpu.word)
        p.put(string + 2 * p.cpu.word, 2 * room, p.cpu.word)
    p.memory.write(_field(p, string, 0), text)
    _set_length(p, string, len(text))
    return string


def _make(p: Process, string: int, text: Any = b"") -> int:
    p.put(string, string + 2 * p.cpu.word, p.cpu.word)
    return assign(p, string, text)


def _replace(p: Process, string: int, at: int, removed: int, added: Any) -> int:
    old = text_of(p, string)
    return assign(p, string, old[:at] + added + old[at + removed :])


def _append(p: Process, string: int, added: Any) -> int:
    return assign(p, string, text_of(p, string) + added)


@_member("{S}9_M_createER##")
def _create(p: Process, _string: int, capacity: int, _old: int) -> int:
    return p.allocate(p.memory.integer(capacity, p.cpu.word) + 1)


@_member("{S}9_M_mutateE##PKc#")
def _mutate(p: Process, string: int, at: int, removed: int, added: int, size: int) -> None:
    _replace(p, string, at, removed, p.memory.read(added, size) if added else bytes(size))


@_member("{K}6substrE##")
def _substring(p: Process) -> int:
    """A result that is an object goes where the caller says."""
    apart = p.cpu.convention.result_pointer
    place = p.cpu[apart] if apart else p.cpu.argument(0)
    string, at, size = (p.cpu.argument(n + (not apart)) for n in range(3))
    return _make(p, place, text_of(p, string)[at : at + size])


_member("{S}C1Ev {S}C2Ev {S}C1ERKS3_ {S}C2ERKS3_")(lambda p, s: _make(p, s))
_member("{S}C1EPKcRKS3_ {S}C2EPKcRKS3_")(lambda p, s, text: _make(p, s, p.memory.text(text)))
_member("{S}C1ERKS4_ {S}C2ERKS4_ {S}C1EOS4_")(lambda p, s, other: _make(p, s, text_of(p, other)))
_member("{S}aSERKS4_ {S}aSEOS4_ {S}9_M_assignERKS4_")(lambda p, s, other: assign(p, s, text_of(p, other)))
_member("{S}aSEPKc {S}6assignEPKc")(lambda p, s, text: assign(p, s, p.memory.text(text)))
_member("{S}6appendEPKc {S}pLEPKc")(lambda p, s, text: _append(p, s, p.memory.text(text)))
_member("{S}6appendEPKc# {S}9_M_appendEPKc#")(lambda p, s, text, n: _append(p, s, p.memory.read(text, n)))
_member("{S}6appendERKS4_ {S}pLERKS4_")(lambda p, s, other: _append(p, s, text_of(p, other)))
_member("{S}9push_backEc {S}pLEc")(lambda p, s: _append(p, s, p.letter(1)))
_member("{S}10_M_replaceE##PKc#")(lambda p, s, at, cut, t, n: _replace(p, s, at, cut, p.memory.read(t, n)))
_member("{S}14_M_replace_auxE###c")(lambda p, s, at, cut, n: _replace(p, s, at, cut, p.letter(4) * n))
_member("{S}12_M_constructE#c {S}C1E#cRKS3_")(lambda p, s, n: _make(p, s, p.letter(2) * n))
_member("{S}8_M_eraseE## {S}5eraseE##")(lambda p, s, at, cut: _replace(p, s, at, cut, b""))
_member("{S}7reserveE#")(lambda p, s, room: assign(p, s, text_of(p, s), room))
_member("{K}4sizeEv {K}6lengthEv")(lambda p, s: _field(p, s, 1))
_member("{K}5emptyEv")(lambda p, s: int(not _field(p, s, 1)))
_member("{K}5c_strEv {K}4dataEv {S}4dataEv {K}7_M_dataEv {K}5beginEv {S}5beginEv")(
    lambda p, s: _field(p, s, 0)
)
_member("{K}3endEv {S}3endEv")(lambda p, s: _field(p, s, 0) + _field(p, s, 1))
_member("{K}ixE# {S}ixE# {K}2atE# {S}2atE#")(lambda p, s, at: _field(p, s, 0) + at)
_member("{S}13_M_local_dataEv {K}13_M_local_dataEv")(lambda p, s: s + 2 * p.cpu.word)
_member("{S}7_M_dataEPc {S}12_Alloc_hiderC1EPcRKS3_ {S}12_Alloc_hiderC1EPcOS3_")(
    lambda p, s, text: p.put(s, text, p.cpu.word)
)
_member("{S}11_M_capacityE#")(lambda p, s, room: p.put(s + 2 * p.cpu.word, room, p.cpu.word))
_member("{S}13_S_copy_charsEPcPKcS7_ {S}13_S_copy_charsEPcS5_S5_")(
    lambda p, to, first, end: strings.memcpy(p, to, first, end - first)
)
_member("{S}13_M_set_lengthE#")(_set_length)
_member("{K}8capacityEv")(_capacity)
_member("{S}5clearEv")(lambda p, s: _set_length(p, s, 0))
_member("{K}7compareEPKc")(lambda p, s, text: p.order(text_of(p, s), p.memory.text(text)))
_member("{K}7compareERKS4_")(lambda p, s, other: p.order(text_of(p, s), text_of(p, other)))
_NOTHING = """{S}D1Ev {S}D2Ev {S}10_M_disposeEv {K}13get_allocatorEv _ZNSaIcEC1Ev _ZNSaIcEC1ERKS_ _ZNSaIcED1Ev
    _ZNSaIcED2Ev _ZNSt8ios_base4InitC1Ev _ZNSt8ios_base4InitD1Ev _ZNSt8ios_base15sync_with_stdioEb
    _ZNKSt5ctypeIcE13_M_widen_initEv"""
constant(0, " ".join(f"{name}:0" for name in mangled(_NOTHING).split()))

# Streams


def provide_streams(p: Process) -> None:
    """Inlined code finds a stream's state through its table of methods, and widens letters through a facet."""
    word = p.cpu.word
    for name in ("_ZSt3cin", "_ZSt4cout", "_ZSt4cerr", "_ZSt4clog"):
        for home in runtime.homes_of(p, name, size=320):
            state = word * (1 + (name == "_ZSt3cin"))
            methods = p.variable(f"methods {state}", partial(p.array, [state, 0, 0]))
            facet = p.variable("facet", lambda: p.store(bytes(7 * word) + b"\1" + bytes(range(256))))
            with suppress(Fault):
                p.memory.write_integer(home, methods + 3 * word, word, force=True)
                p.memory.write_integer(home + state + (240 if word == 8 else 124), facet, word, force=True)


def _printed(p: Process, stream: int, text: Any) -> int:
    p.print(text)
    return stream


@_member("_ZNSolsEPFRSoS_E")
def _manipulate(p: Process, stream: int, function: int) -> int:
    return _printed(p, stream, b"\n" * ("endl" in p.machine.stubs.get(function, ("", ""))[1]))


_member("_ZStlsI{T}E{O}IcT_ES5_PKc")(lambda p, s, text: _printed(p, s, p.memory.text(text)))
_member("_ZStlsI{T}E{O}IcT_ES5_c _ZNSo3putEc")(lambda p, s: _printed(p, s, p.letter(1)))
_member("_ZStlsIc{T}SaIcEE{O}IT_T0_ES7_RKN{R}")(lambda p, s, string: _printed(p, s, text_of(p, string)))
_member("_ZSt16__ostream_insertIc{T}E{O}IT_T0_ES6_PKS3_~ _ZNSo5writeEPKc~")(
    lambda p, s, text, size: _printed(p, s, p.memory.read(text, size))
)
_member("_ZSt4endlIc{T}E{O}IT_T0_ES6_")(lambda p, s: _printed(p, s, b"\n"))
_member("_ZNSo5flushEv _ZSt5flushIc{T}E{O}IT_T0_ES6_")(lambda p, s: s)


def _scanned(p: Process, form: bytes, arguments: Arguments) -> int:
    count, used = formats.scanned(p, p.stdin[p.consumed :], form, arguments)
    p.take(used)
    return count


def _write_as(form: bytes) -> Callable[..., int]:
    def write(p: Process, stream: int, *, formatted: Callable[..., bytes] = formats.printed) -> int:
        return _printed(p, stream, formatted(p, form, Arguments.single(p, p.cpu.place_of(1))))

    FORMATTERS.append(write)
    return write


for _letters, _form in (("is", b"%d"), ("jt", b"%u"), ("l", b"%ld"), ("m", b"%lu")):
    _member(" ".join(f"_ZNSolsE{kind} _ZNSo9_M_insertI{kind}EERSoT_" for kind in _letters))(_write_as(_form))


def _extracted(p: Process, stream: int, succeeded: bool) -> int:
    p.put(stream + 2 * p.cpu.word + (32 if p.cpu.word == 8 else 20), 0 if succeeded else _FAILED)
    return stream


def _read_word(p: Process, stream: int, string: int, *, scanned: Callable[..., int] = _scanned) -> int:
    buffer = p.allocate(4096)
    succeeded = scanned(p, b"%4095s", Arguments.single(p, p.array([buffer]))) == 1
    assign(p, string, p.memory.text(buffer))
    return _extracted(p, stream, succeeded)


def _read_line(p: Process, stream: int, string: int) -> int:
    line = p.take_line(stdio.LONGEST_LINE)
    assign(p, string, line.removesuffix(b"\n"))
    return _extracted(p, stream, bool(line))


def _read_as(form: bytes) -> Callable[[Process, int, int], int]:
    def read(p: Process, stream: int, place: int, *, scanned: Callable[..., int] = _scanned) -> int:
        return _extracted(p, stream, scanned(p, form, Arguments.single(p, p.array([place]))) == 1)

    SCANNERS.append(read)
    return read


SCANNERS.append(_read_word)


READERS: list[Callable[..., int]] = [
    _member("_ZStrsIc{T}SaIcEE{I}IT_T0_ES7_RN{R}")(_read_word),
    _member("_ZSt7getlineIc{T}SaIcEE{I}IT_T0_ES7_RN{R} _ZSt7getlineIc{T}SaIcEE{I}IT_T0_ES7_RN{R}S4_")(
        _read_line
    ),
    _member("_ZStrsIc{T}E{I}IT_T0_ES6_PS3_ _ZSt17__istream_extractRSiPc~")(_read_as(b"%s")),
    _member("_ZNSirsERi _ZNSirsERj _ZNSi10_M_extractIjEERSiRT_")(_read_as(b"%d")),
    _member("_ZNSirsERl _ZNSirsERm _ZNSi10_M_extractIlEERSiRT_ _ZNSi10_M_extractImEERSiRT_")(
        _read_as(b"%ld")
    ),
    _member("_ZNSi7getlineEPc~ _ZNSi7getlineEPc~c")(
        lambda p, s, to, size: _extracted(p, s, stdio.line_into(p, to, size))
    ),
]
