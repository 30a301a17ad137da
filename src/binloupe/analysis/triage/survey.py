"""Reads the parts of a file that indexing leaves alone, and scans it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain, islice
from typing import Any

from binloupe.analysis.transforms import carving
from binloupe.analysis.triage.scans import (
    api_hashes,
    classes,
    crypto,
    kernel_module,
    layout,
    runtimes,
    toolchain,
)
from binloupe.formats.details import elf, macho, pe
from binloupe.formats.dotnet.assembly import Assembly
from binloupe.model.errors import BinloupeError
from binloupe.model.survey import Detail, Survey
from binloupe.store.program import Program

_MOST_ROWS = 100_000
_LARGEST_FOR_SSDEEP = 16 << 20


def survey(
    program: Program, data: bytes, parts: tuple[str, ...], report: Callable[[str, float], None]
) -> Survey:
    surveyor, found = _Surveyor(program, data), Survey({}, {})
    for position, part in enumerate(parts):
        report(f"Examining {part}", position / len(parts))
        try:
            found.parts[part] = list(islice(surveyor.read(part), _MOST_ROWS))
        except BinloupeError as error:
            found.failures[part] = error.message
        except Exception as error:  # Parsers raise every kind, and one part must not cost the rest.
            found.failures[part] = f"{type(error).__name__}: {str(error)[:200]}"
    return found


class _Surveyor:
    def __init__(self, program: Program, data: bytes) -> None:
        self._program = program
        self._data = data

    @cached_property
    def _format(self) -> Any:
        header = self._program.header
        if header.format == "macho":
            return macho.Details(self._data, header.arch, header.slice)
        reader = {"pe": pe.Details, "elf": elf.Details}.get(header.format)
        return reader and reader(self._data, header.arch)

    def _of_format(self, part: str) -> Iterable[Detail]:
        rows: Iterable[Detail] = getattr(self._format, part, list)()
        return rows

    @cached_property
    def _assembly(self) -> Assembly | None:
        return Assembly(self._data) if self._program.header.details.get("runtime") == ".NET" else None

    def read(self, part: str) -> Iterable[Detail]:
        program, data = self._program, self._data
        readers: dict[str, Callable[[], Iterable[Detail]]] = {
            "entropy": lambda: layout.entropy_by_offset(data),
            "caves": lambda: layout.caves(program),
            "crypto": lambda: crypto.crypto_constants(program),
            "api_hashes": lambda: api_hashes.api_hashes(program),
            "classes": lambda: classes.classes(program),
            "modinfo": lambda: kernel_module.modinfo(program),
            "operations": lambda: kernel_module.operations(program),
            "toolchain": lambda: toolchain.toolchain(program, data),
            "embedded": lambda: carving.embedded(data),
            "runtime": lambda: (
                self._assembly.details()
                if self._assembly
                else chain(runtimes.go(program), runtimes.rust(data))
            ),
            "resources": lambda: chain(
                self._of_format(part), self._assembly.resources() if self._assembly else ()
            ),
            "tlsh": self._tlsh,
            "ssdeep": self._ssdeep,
        }
        return readers[part]() if part in readers else self._of_format(part)

    def _tlsh(self) -> list[Detail]:
        import tlsh

        # It has no value for a file that is too short or too uniform.
        return [Detail("tlsh", value)] if (value := tlsh.hash(self._data)) != "TNULL" else []

    def _ssdeep(self) -> list[Detail]:
        import ppdeep

        if len(self._data) > _LARGEST_FOR_SSDEEP:
            raise ValueError(f"it is worked out only for files of up to {_LARGEST_FOR_SSDEEP >> 20} MB")
        return [Detail("ssdeep", ppdeep.hash(self._data))]
