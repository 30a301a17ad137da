"""Where an `#include` leads."""

import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

from binloupe.types.scope import PREDEFINED, Scope

MULTIARCH = "__MULTIARCH__"
"""Among the predefined macros of Linux: the name of the processor's own folder of headers."""
_PUSH = re.compile(r"psh(?:pack|pck)(\d+)\.h|pack(on)\.h")
_INTRINSICS = re.compile(r"\w*intrin\.h")
_OF_THE_PROCESSOR = ("asm/", "bits/", "gnu/")


def own_text(name: str) -> str | None:
    """The headers that act and do not declare. The vector types of the intrinsics' headers are always known."""
    if pushed := _PUSH.fullmatch(name):
        return f"#pragma pack(push, {pushed[1] or 1})"
    if name in ("poppack.h", "packoff.h"):
        return "#pragma pack(pop)"
    return "" if _INTRINSICS.fullmatch(name) else None


class Folders:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.own = Path.cwd()
        """That of the user's text."""
        self.given: list[Path] = []

    def before_system(self, name: str, beside: Path | None) -> Iterator[Path]:
        """`beside` is the including file's folder, for a name in quotes."""
        if Path(name).is_absolute():
            yield Path(name)
            return
        # A system's own headers include each other in quotes too, and the type library stands for them.
        if beside and (self._scope.system_macros(name) is None or not self._has(beside / "stdio.h")):
            yield beside / name
        yield from (folder / name for folder in self.given)

    def after_system(self, name: str) -> Iterator[Path]:
        """Where a compiler would be told to look, or looks by itself. One that may not be read is passed over."""
        upward = [self.own, *self.own.parents]
        roots = [depth for depth, folder in enumerate(upward) if folder.name == "include"]
        folders = upward[: (roots[0] if roots else 1) + 1]
        triple = (self._scope.system_macros(PREDEFINED) or {}).get(MULTIARCH, "").strip()
        system = Path("/usr/include")
        if triple and self._scope.header.os == "linux":
            folders = [each for folder in folders for each in (folder / triple, folder) if each != system]
            folders += [Path("/usr/local/include"), system / triple, Path("/usr", triple, "include")]
            if triple.startswith(platform.machine()) or not name.startswith(_OF_THE_PROCESSOR):
                folders.append(system)
        yield from (folder / name for folder in folders if self._scope.may_read(folder / name))

    def _has(self, path: Path) -> bool:
        return self._scope.may_read(path) and os.path.isfile(path)  # noqa: PTH113 (Path's raises on some names)
