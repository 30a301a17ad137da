"""Where binloupe keeps its files."""

import os
from pathlib import Path
from typing import NamedTuple

from binloupe.model.errors import BinloupeError, Code


class Folders(NamedTuple):
    cache: Path
    data: Path
    config: Path


def folders() -> Folders:
    try:
        if home := os.environ.get("BINLOUPE_HOME"):
            root = Path(home).expanduser().absolute()
            return Folders(root / "cache", root / "data", root / "config")
        from platformdirs import PlatformDirs

        platform = PlatformDirs("binloupe", appauthor=False)
        return Folders(platform.user_cache_path, platform.user_data_path, platform.user_config_path)
    except RuntimeError:
        hint = "Set BINLOUPE_HOME to the full path of a folder that you can write to."
        raise BinloupeError(Code.STORAGE, "There is no home folder to keep files in.", hint) from None
