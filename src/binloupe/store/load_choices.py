"""How the user last chose to read each file that does not say what it is."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from binloupe.model.image import Arch
from binloupe.store.files import write_atomically
from binloupe.store.folders import folders
from binloupe.store.privacy import private_folder


class Choice(msgspec.Struct, frozen=True):
    arch: Arch | None = None
    base: int | None = None


def _folder() -> Path:
    return folders().data / "load-options"


def recall(size: int, sha256: Callable[[], str]) -> Choice:
    """Each is filed by size too, so that no other file need be hashed."""
    with suppress(OSError, msgspec.DecodeError):
        if any(_folder().glob(f"{size}-*")):
            return msgspec.json.decode((_folder() / f"{size}-{sha256()}.json").read_bytes(), type=Choice)
    return Choice()


def remember(size: int, sha256: str, choice: Choice) -> None:
    """An empty one forgets. The file is still open if this fails."""
    path = _folder() / f"{size}-{sha256}.json"
    with suppress(OSError):
        if choice == Choice():
            path.unlink()
        elif recall(size, lambda: sha256) != choice:
            write_atomically(private_folder(_folder()) / path.name, msgspec.json.encode(choice))
