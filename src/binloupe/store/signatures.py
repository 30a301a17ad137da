"""Where FLIRT signatures are: the user's own, and those for Microsoft's libraries that FLOSS ships."""

from importlib.util import find_spec
from pathlib import Path

from binloupe.model import extras
from binloupe.store.folders import folders


def own_signatures() -> list[Path]:
    """Tried on every program."""
    found = (folders().data / "signatures").glob("*")
    return sorted(path for path in found if path.suffix in (".sig", ".pat")) if find_spec("flirt") else []


def bundled_signatures() -> list[Path]:
    """Tried on x86 and x86-64 programs that Microsoft's linker made."""
    package = find_spec("flirt") and find_spec("floss")
    return sorted((Path(package.origin).parent / "sigs").glob("*.sig")) if package and package.origin else []


def signatures_stamp() -> bytes:
    """Changes with the signatures, and so with the index that they would give."""
    bundled = [(path.name, path.stat().st_size) for path in bundled_signatures()]
    own = [(path.name, path.stat().st_mtime_ns) for path in own_signatures()]
    # The emulator names a static program's library.
    return repr([bundled, own, extras.is_installed("emulate")]).encode()
