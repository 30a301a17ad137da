"""The large files that are being indexed right now."""

from collections.abc import Iterator
from contextlib import contextmanager

from binloupe.model.image import LoadOptions
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import Source

_LARGE = 8 << 20
"""Anything smaller is indexed before an outline of it would be ready."""


class Unfinished:
    def __init__(self) -> None:
        self._files: dict[object, tuple[Source, LoadOptions]] = {}

    @contextmanager
    def holding(self, source: Source, options: LoadOptions) -> Iterator[None]:
        key = object()
        if source.size >= _LARGE:
            self._files[key] = source, options
        try:
            yield
        finally:
            self._files.pop(key, None)

    def find(self, reference: str) -> tuple[Source, LoadOptions] | None:
        """By its path, or by the id that it will have."""
        files = list(self._files.values()) if reference else []
        return next(
            (f for f in files if reference == f[0].sha256[:12] or resolve(reference) == f[0].path), None
        )
