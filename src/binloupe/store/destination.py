"""Where a command writes a document: standard output, or the place that the user named."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from binloupe.model.errors import BinloupeError, Code
from binloupe.store.files import replacing


@dataclass(frozen=True)
class Destination:
    """Links, pipes and devices are written through. A file is replaced whole, and only by a newer one of itself."""

    path: Path | None
    what: str
    """What it may hold, to follow "it is not"."""
    is_earlier: Callable[[BinaryIO], bool]
    """Whether a file is the same kind of output, for the same input."""
    force: bool = False

    def check(self) -> None:
        if self.force or self.path is None or self._is_standard_output():
            return
        with self._reporting(), suppress(FileNotFoundError):
            status = self.path.stat()
            if stat.S_ISREG(status.st_mode) and status.st_size:
                with self.path.open("rb") as file:
                    is_free = self.is_earlier(file)
            else:
                is_free = not stat.S_ISBLK(status.st_mode)
            if not is_free:
                hint = "Choose another name, or add --force to replace it."
                raise BinloupeError(Code.CONFLICT, f"{self.path} exists, and is not {self.what}.", hint)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if self.path is None or self._is_standard_output():
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
            return
        self.check()
        with self._reporting():
            try:
                mode = self.path.stat().st_mode
            except FileNotFoundError:
                mode = stat.S_IFREG | 0o600
            target = Path(os.path.realpath(self.path))
            with replacing(target, mode=mode & 0o666) if stat.S_ISREG(mode) else self.path.open("wb") as file:
                yield file

    def write(self, text: str) -> None:
        with self.open() as file:
            file.write(text.encode())

    def _is_standard_output(self) -> bool:
        """Such as /dev/stdout. The shell may have opened it to append."""
        with suppress(OSError):
            ours = os.fstat(sys.stdout.fileno())
            return bool(self.path and ours.st_ino and os.path.samestat(self.path.stat(), ours))
        return False

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BinloupeError(Code.STORAGE, f"Cannot write {self.path}: {error.strerror}.") from None
