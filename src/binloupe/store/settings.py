"""The user's settings: `settings.toml`, with a `BINLOUPE_…` environment variable over each."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from binloupe.model.errors import BinloupeError, Code
from binloupe.store.files import write_atomically
from binloupe.store.folders import folders
from binloupe.store.privacy import private_folder


def _limit(description: str) -> Meta:
    return Meta(description=description, gt=0, le=10_000_000)


class Settings(Struct, frozen=True):
    max_file_mb: Annotated[int, _limit("The largest file that is opened")] = 256
    cache_mb: Annotated[int, _limit("The cache is trimmed to this size, oldest entries first")] = 2048
    max_binaries: Annotated[int, _limit("Open binaries; past it the one unused for longest is closed")] = 64
    idle_seconds: Annotated[float, _limit("A server closes a binary that is unused for this long")] = 3600
    workers: Annotated[int, _limit("Worker processes at once")] = max(4, min(os.cpu_count() or 1, 8))
    worker_memory_mb: Annotated[int, _limit("Memory that one worker may use")] = 4096
    index_seconds: Annotated[float, _limit("Time limit for indexing a file")] = 900
    decompile_seconds: Annotated[float, _limit("Time limit for decompiling a function")] = 120
    analysis_seconds: Annotated[float, _limit("Time limit for any other analysis of a file")] = 600
    reply_seconds: Annotated[float, _limit("An MCP call that takes longer returns a job")] = 20
    require_sandbox: Annotated[bool, Meta(description="Refuse to run where workers cannot be confined")] = (
        False
    )
    prefetch: Annotated[bool, Meta(description="An idle server decompiles the likely next functions")] = True
    verbose: Annotated[
        int,
        Meta(description="1 shows workers' errors and timings; 2 each pass of the decompiler", ge=0, le=2),
    ] = 0


def settings_path() -> Path:
    return folders().config / "settings.toml"


def variable(key: str) -> str:
    return f"BINLOUPE_{key.upper()}"


def load_settings() -> Settings:
    values = {}
    if text := _read():
        import tomllib

        try:
            stored = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise _unreadable(error) from None
        values = {key: _checked(key, value, str(settings_path())) for key, value in stored.items()}
    for key in Settings.__struct_fields__:
        if value := os.environ.get(variable(key)):
            values[key] = _checked(key, value, variable(key))
    return Settings(**values)


def store_setting(key: str, value: str | None) -> None:
    """Set a value, or with None remove it. The rest of the file, comments too, stays as it is."""
    import tomlkit

    try:
        document = tomlkit.parse(_read())
    except tomlkit.exceptions.TOMLKitError as error:
        raise _unreadable(error) from None
    if value is not None:
        document[key] = _checked(key, value, "The command line")
    elif document.pop(key, None) is None:
        check_key(key, "The command line")
    path = settings_path().resolve()
    try:
        private_folder(path.parent)
        write_atomically(path, tomlkit.dumps(document).encode())
    except OSError as error:
        raise BinloupeError(Code.STORAGE, f"Cannot write {path}: {error.strerror}.") from None


def check_key(key: str, where: str) -> None:
    known: Iterable[str] = Settings.__struct_fields__
    if key not in known:
        raise BinloupeError(
            Code.BAD_SETTING, f"{where}: unknown setting {key!r}.", f"Known: {', '.join(known)}."
        )


def _checked(key: str, value: object, where: str) -> Any:
    check_key(key, where)
    try:
        typed = value.strip() if isinstance(value, str) else value
        return getattr(msgspec.convert({key: typed}, Settings, strict=False), key)
    except msgspec.ValidationError as error:
        cause = str(error).partition(" - at ")[0]
        raise BinloupeError(Code.BAD_SETTING, f"{where}: {key} cannot be {value!r}. {cause}.") from None


def _read() -> str:
    try:
        return settings_path().read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except (OSError, UnicodeError) as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> BinloupeError:
    return BinloupeError(
        Code.BAD_SETTING, f"Cannot read {settings_path()}: {error}.", "It must be TOML in UTF-8."
    )
