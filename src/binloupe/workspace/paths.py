"""Which files may be read and written."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from binloupe.model.errors import BinloupeError, Code


@dataclass(frozen=True)
class PathPolicy:
    """The default allows everything: a person at a command line needs no protection from themselves."""

    folders: tuple[Path, ...] | None = None
    programs_anywhere: bool = True

    @classmethod
    def for_server(cls, allow: Sequence[Path] = ()) -> "PathPolicy":
        if allow:
            return cls(tuple(resolve(folder) for folder in allow), programs_anywhere=False)
        here = resolve(".")
        # Hosts often start a server in one of these, and they hold everything that the user has.
        return cls(() if resolve("~").is_relative_to(here) else (here,))

    def allows(self, path: Path, *, program: bool = False) -> bool:
        """`path` has its links resolved. A program is a PE, ELF or Mach-O file that is read as one."""
        if self.folders is None or (program and self.programs_anywhere):
            return True
        return any(path.is_relative_to(folder) for folder in self.folders)

    def check(self, path: Path, *, program: bool = False) -> None:
        if not self.allows(path, program=program):
            allowed = ", ".join(map(str, self.folders or ())) or "none"
            scope = "files other than PE, ELF and Mach-O programs" if self.programs_anywhere else "files"
            raise BinloupeError(
                Code.PATH_DENIED,
                f"Outside the folders in which this server may use {scope} ({allowed}).",
                "The server's --allow option sets them.",
            )


def resolve(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path's fails on `~name`)
    except ValueError:
        raise BinloupeError(Code.BAD_ARGUMENT, f"{os.fspath(path)!r} is not a valid path.") from None


def member_named(path: str) -> tuple[str, str] | None:
    """The archive and the member in `libz.a(inflate.o)`, as linkers write it, or in `sample.zip(a.exe)`."""
    found = re.fullmatch(r"(.+\.\w+)\((.+)\)", path)
    return (found[1], found[2]) if found and not os.path.lexists(path) else None
