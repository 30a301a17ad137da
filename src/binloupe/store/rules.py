"""Which capability rules are in use: the starter set, or one that the user installed."""

from pathlib import Path

import msgspec

from binloupe.model.capabilities import RuleFiles
from binloupe.model.errors import BinloupeError, Code
from binloupe.store.files import write_atomically
from binloupe.store.folders import folders
from binloupe.store.privacy import private_folder

STARTER = Path(__file__).parent.parent / "analysis" / "capabilities" / "starter"


def installed_path() -> Path:
    """The whole set is one file, so that replacing it is atomic."""
    return folders().data / "capability-rules.msgpack"


def rules_stamp() -> tuple[int, ...]:
    """Changes whenever the set in use does."""
    try:
        status = installed_path().stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def starter_rules() -> RuleFiles:
    files = [(path.name, path.read_bytes()) for path in sorted(STARTER.glob("*/*.yml"))]
    return RuleFiles("starter", files, str(STARTER))


def rules_in_use() -> RuleFiles:
    try:
        return msgspec.msgpack.decode(installed_path().read_bytes(), type=RuleFiles)
    except (FileNotFoundError, NotADirectoryError):
        return starter_rules()
    except (OSError, msgspec.DecodeError) as error:
        message = f"The installed rules in {installed_path()} cannot be read: {error}."
        hint = "Run `binloupe rules update` or `binloupe rules reset`."
        raise BinloupeError(Code.BAD_RULE, message, hint) from None


def install_rules(rules: RuleFiles | None) -> None:
    """None goes back to the starter set."""
    path = installed_path()
    try:
        if rules is None:
            path.unlink(missing_ok=True)
        else:
            private_folder(path.parent)
            write_atomically(path, msgspec.msgpack.encode(rules))
    except OSError as error:
        raise BinloupeError(Code.STORAGE, f"Cannot write {path}: {error.strerror}.") from None
