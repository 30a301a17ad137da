"""The key for VirusTotal: from the environment, else from a file that only its owner can read."""

import os
from pathlib import Path

from binloupe.model.errors import BinloupeError, Code
from binloupe.store.files import write_atomically
from binloupe.store.folders import folders
from binloupe.store.privacy import private_folder

VARIABLES = ("VT_API_KEY", "VIRUSTOTAL_API_KEY")


def key_path() -> Path:
    return folders().config / "virustotal.key"


def has_key() -> bool:
    return any(os.environ.get(name, "").strip() for name in VARIABLES) or key_path().is_file()


def load_key() -> str:
    key = next(filter(None, (os.environ.get(name, "").strip() for name in VARIABLES)), "")
    path = key_path()
    if not key and path.is_file():
        if os.name == "posix" and path.stat().st_mode & 0o077:
            raise BinloupeError(Code.BAD_SETTING, f"Other users can read {path}.", "Run chmod 600 on it.")
        key = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not key:
        hint = f"Set {VARIABLES[0]}, or run `binloupe config key`."
        raise BinloupeError(Code.BAD_SETTING, "Reputation is off, because no VirusTotal key is set.", hint)
    if not (key.isascii() and key.isalnum()):
        raise BinloupeError(
            Code.BAD_SETTING, "The VirusTotal key has characters other than letters and digits."
        )
    return key


def store_key(key: str) -> None:
    """An empty key turns reputation off."""
    try:
        private_folder(key_path().parent)
        if key:
            write_atomically(key_path(), key.encode())
        else:
            key_path().unlink(missing_ok=True)
    except OSError as error:
        raise BinloupeError(Code.STORAGE, f"Cannot write {key_path()}: {error.strerror}.") from None
