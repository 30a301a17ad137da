"""Finds the files that may hold a program's debug information. Whether one matches is for a worker to say."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from binloupe.formats.sniff import executable_format
from binloupe.model.debug import DebugLink
from binloupe.model.errors import BinloupeError, Code
from binloupe.workers.task import DebugFile
from binloupe.workspace.paths import PathPolicy, resolve
from binloupe.workspace.source_file import naming, open_regular

_SYSTEM = Path("/usr/lib/debug")
_IN_BUNDLE = Path("Contents", "Resources", "DWARF")
_MOST_IN_BUNDLE = 8
_PLAIN_NAME = re.compile(r"[^\0:]{1,255}")


class DebugFiles:
    def __init__(self, policy: PathPolicy) -> None:
        self._policy = policy

    def are_likely(self, program: Path) -> bool:
        """A guess that needs nothing from inside the program."""
        guess = DebugLink(pdb=f"{program.stem}.pdb", name=f"{program.name}.debug")
        return any(map(self._usable, _places(program, program.parent, guess)))

    def find(self, program: Path, link: DebugLink, named: bytes) -> list[DebugFile]:
        """`named` is the user's choice: a file, a dSYM bundle, or a folder to look in."""
        if not named:
            places = [*_places(program, program.parent, link), *_system_places(program, link)]
        elif self._is_folder(chosen := resolve(os.fsdecode(named))):
            places = [*_in_bundle(chosen), *_places(program, chosen, link)]
        else:
            with naming(os.fsdecode(named)):
                return [self.checked(chosen)]
        found = {file.path: file for file in filter(None, map(self._usable, places))}
        # A debug link often has the program's own name.
        found.pop(os.fsencode(program), None)
        if named and not found:
            raise BinloupeError(
                Code.FILE_NOT_FOUND,
                f"{os.fsdecode(named)} holds no debug file for it.",
                "Name the debug file itself.",
            )
        return list(found.values())

    def shared(self, near: Path, link: DebugLink) -> DebugFile | None:
        """What dwz made. Distributions keep it in `.dwz`, or one folder down, beside `.build-id`."""
        roots = [*islice(near.parents, 3), _SYSTEM]
        tail = [part for part in link.name.partition(".dwz/")[2].split("/")[-2:] if part != ".."]
        inner = [name for part in tail for name in _last_part(part)]
        places = [near.parent / name for name in _last_part(link.name)]
        places += [root.joinpath(".dwz", *inner) for root in roots]
        places += [place for root in roots for place in _by_build_id(root, link)]
        return next(filter(None, map(self._usable, places)), None)

    def _is_folder(self, path: Path) -> bool:
        return self._policy.allows(path, program=True) and os.path.isdir(path)  # noqa: PTH112 (Path's can raise)

    def checked(self, path: Path) -> DebugFile:
        # First, so that a refusal does not reveal what is there.
        self._policy.check(path, program=True)
        with open_regular(path) as file:
            self._policy.check(path, program=executable_format(file) is not None)
            return DebugFile.at(path)

    def _usable(self, path: Path) -> DebugFile | None:
        with suppress(BinloupeError, OSError, ValueError):
            if stat.S_ISREG(path.stat().st_mode):
                return self.checked(resolve(path))
        return None


def _last_part(path: str) -> list[str]:
    """A program must not choose the folder that is read, least of all one on another machine."""
    name = re.split(r"[\\/]", path)[-1]
    return [name] if _PLAIN_NAME.fullmatch(name) else []


def _places(program: Path, folder: Path, link: DebugLink) -> Iterator[Path]:
    if link.pdb:
        yield from (folder / name for name in (*_last_part(link.pdb), f"{program.stem}.pdb"))
    for name in _last_part(link.name):
        yield from (folder / name, folder / ".debug" / name)
    yield from _by_build_id(folder, link)
    yield from _in_bundle(folder / f"{program.name}.dSYM")
    # That of a program in an application or a framework lies beside the whole bundle.
    for bundle in islice(program.parents, 3):
        if bundle.suffix in (".app", ".framework", ".bundle"):
            yield from _in_bundle(
                (bundle.parent if folder == program.parent else folder) / f"{bundle.name}.dSYM"
            )


def _system_places(program: Path, link: DebugLink) -> Iterator[Path]:
    yield from _by_build_id(_SYSTEM, link)
    yield from (_SYSTEM.joinpath(*program.parts[1:-1], name) for name in _last_part(link.name))


def _by_build_id(folder: Path, link: DebugLink) -> Iterator[Path]:
    if link.id:
        yield folder / ".build-id" / link.id[:2] / f"{link.id[2:]}.debug"


def _in_bundle(bundle: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(islice((bundle / _IN_BUNDLE).iterdir(), _MOST_IN_BUNDLE))
    return []
