"""The files that a workspace may read: those that its path policy allows, and what was taken out of them."""

import os
from functools import cache
from pathlib import Path

from msgspec import structs

from binloupe.formats.sniff import executable_format
from binloupe.model.image import LoadOptions
from binloupe.store import load_choices
from binloupe.store.cache import content_key
from binloupe.store.children import DEEPEST, Children
from binloupe.workers.task import Original
from binloupe.workspace.binary import Binary, annotations_path
from binloupe.workspace.debug_files import DebugFiles
from binloupe.workspace.paths import PathPolicy, resolve
from binloupe.workspace.source_file import Source, examine, naming, open_regular, sha256_of


class Files:
    def __init__(self, policy: PathPolicy, children: Children, largest_mb: int) -> None:
        self.policy = policy
        self.children = children
        self.debug = DebugFiles(policy)
        self._largest_mb = largest_mb

    def examine(self, path: Path, options: LoadOptions | None) -> Source:
        path = self.children.locate(path)
        return examine(path, options, self._policy_for(path), self._largest_mb)

    def as_last_chosen(self, path: Path, options: LoadOptions) -> LoadOptions:
        """With the processor and base that a file with no headers was last given, unless it has new ones."""
        path = self.children.locate(path)
        if not self._policy_for(path).allows(path):
            return options
        with open_regular(path) as file:
            if executable_format(file):
                return options
            size = file.seek(0, os.SEEK_END)
        sha256 = cache(lambda: sha256_of(path))
        if options.afresh:
            load_choices.remember(size, sha256(), load_choices.Choice())
        if options.afresh or options.arch or options.base is not None:
            options = structs.replace(options, afresh=False)
        else:
            choice = load_choices.recall(size, sha256)
            options = structs.replace(options, arch=choice.arch, base=choice.base)
        if options.arch and options.base is None:
            # A base that is inferred must not hide the user's work.
            at_zero = content_key(sha256(), LoadOptions(options.arch, 0))
            return structs.replace(options, base=0) if annotations_path(at_zero).exists() else options
        return options

    def original(self, binary: Binary) -> Original:
        """The user's file, for a worker that needs more of it than is loaded into memory."""
        with naming(binary.source.path):
            path = self.children.locate(resolve(binary.source.path))
            self._policy_for(path).check(path, program=not binary.source.raw)
        return Original(os.fsencode(path), binary.source.sha256, binary.source.size)

    def _policy_for(self, path: Path) -> PathPolicy:
        return PathPolicy() if self.may_read_child(path) else self.policy

    def may_read_child(self, path: Path) -> bool:
        """Wherever it is stored, if this workspace took it out or may read the file that it came from."""
        for _ in range(DEEPEST):
            if (sha256 := self.children.hash_at(path)) is None:
                return False
            if sha256 in self.children.made:
                return True
            if (lineage := self.children.lineage(sha256)) is None or not lineage.parent:
                return False
            if self.policy.allows(path := Path(lineage.parent)):
                return True
        return False
