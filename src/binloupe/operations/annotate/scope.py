"""What a user's C can refer to: declared types, the type library, and the files that the path policy allows."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from binloupe.library.system_headers import macros_of
from binloupe.library.type_library import system_name, target_name, type_library
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted
from binloupe.operations.framework.call import Call
from binloupe.types.c_types import CType
from binloupe.types.parsing import LONGEST
from binloupe.types.scope import Scope
from binloupe.workspace.paths import resolve


def header_text(data: bytes) -> str:
    """Outside comments and strings C is ASCII, so the code page does not matter."""
    return data.decode(json.detect_encoding(data), "replace")


class ProgramScope(Scope):
    def __init__(self, call: Call) -> None:
        super().__init__(call.program.header, call.program.types.definitions)
        self._call, self._library = call, type_library(self.header)
        self._annotations = call.program.annotations

    def spelling(self, name: str) -> CType | None:
        return None if self._annotations.get("declaration", 0, name) else self._library.spellings.get(name)

    def enumerator(self, name: str) -> int | None:
        return self._annotations.enumerator(name)

    def system_enumerator(self, name: str) -> int | None:
        return self._library.enumerators.get(name)

    def system_macros(self, header: str) -> Mapping[str, str] | None:
        return macros_of(system_name(self.header), target_name(self.header), header)

    def may_read(self, path: Path) -> bool:
        return self._call.workspace.policy.allows(resolve(path))

    def read(self, path: Path) -> str | None:
        path = resolve(path)
        self._call.workspace.policy.check(path)
        if not os.path.isfile(path):  # noqa: PTH113 (Path's raises on some names)
            return None
        try:
            with path.open("rb") as file:
                data = file.read(LONGEST + 1)
        except OSError as error:
            raise BinloupeError(Code.BAD_DECLARATION, f"{quoted(str(path))}: {error.strerror}.") from None
        if len(data) > LONGEST:
            raise BinloupeError(Code.TOO_LARGE, f"{quoted(str(path))} is longer than {LONGEST:,} bytes.")
        return header_text(data)

    def check(self) -> None:
        self._call.control.check()
