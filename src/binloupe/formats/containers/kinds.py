"""The reader for each kind of container."""

from binloupe.formats.containers.ar import Ar
from binloupe.formats.containers.container import Container
from binloupe.formats.containers.dotnet import Bundle, ResourceSet
from binloupe.formats.containers.pyinstaller import PyInstaller, Pyz
from binloupe.formats.containers.seven_zip import SevenZip
from binloupe.formats.containers.tar import Bzip2, Gzip, Tar, Xz
from binloupe.formats.containers.zip import Zip
from binloupe.formats.sniff import archive_kind
from binloupe.model.errors import BinloupeError, Code

CONTAINERS: dict[str, type[Container]] = {
    reader.kind: reader
    for reader in (Ar, Bundle, Bzip2, Gzip, PyInstaller, Pyz, ResourceSet, SevenZip, Tar, Xz, Zip)
}


def archive(data: bytes, password: str = "") -> Container:
    """A file that is a container from its first byte."""
    if not (kind := archive_kind(data)):
        raise BinloupeError(Code.UNKNOWN_FORMAT, "It is not an archive.", "extract lists what it carries.")
    return CONTAINERS[kind](data, password)
