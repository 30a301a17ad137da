"""The strings of the ordinary programs on a Debian system and in some Windows wheels, by source package."""

import re
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

Part = Literal["train", "tune", "test"]
_PARTS: tuple[Part, ...] = ("train", "train", "train", "tune", "test")
_FOLDERS = ("/bin/", "/sbin/", "/lib/", "/usr/bin/", "/usr/sbin/", "/usr/lib/", "/usr/libexec/")
_WHEELS = (
    "cffi==1.17.1", "debugpy==1.8.14", "distlib==0.3.9", "ninja==1.11.1.4", "pillow==11.2.1", "psutil==7.0.0",
    "pyinstaller==6.14.1", "pythonnet==3.0.5", "pywin32==310", "pyzmq==26.4.0", "rpds-py==0.22.3", "ruff==0.11.13",
    "setuptools==65.5.0", "uv==0.7.13", "virtualenv==20.31.2",
)  # fmt: skip
"""For the runtimes of MSVC, Rust and .NET, whose messages are in a great many programs."""
_CATALOGUE = re.compile(r"/usr/share/locale/(de|es|fr|it|nl|pt_BR)/.*\.mo")
_ASCII = re.compile(rb"(?:[\t\n\r -~]|[\xc3-\xc5][\x80-\xbf]){6,}")
_WIDE = re.compile(rb"(?:[\t\n\r -~]\0){6,}")
_LARGEST_FILE = 64 << 20
_LONGEST = 4000
_MOST_FROM_A_PACKAGE = 30_000
"""Or a few compilers would outweigh everything else."""


def part_of(name: str) -> Part:
    """Decided by the name alone, so that nothing moves when a package or an example is added."""
    return _PARTS[zlib.crc32(name.encode()) % len(_PARTS)]


def _data_of(path: Path) -> bytes:
    with path.open("rb") as file:
        magic = file.read(4)
        if magic == b"\x7fELF":
            sections = ELFFile(file).iter_sections()
            return b"\0".join(s.data() for s in sections if s.name in (".rodata", ".data", ".dynstr"))
        return magic + file.read() if magic.startswith((b"MZ", b"\xde\x12\x04\x95")) else b""


def strings_of(path: Path) -> Iterator[str]:
    """From the data and symbols of an ELF file, or all of a PE file or a catalogue of translations."""
    with suppress(OSError, ELFError):
        data = _data_of(path)
        yield from (run.decode()[:_LONGEST] for run in _ASCII.findall(data))
        if data.startswith(b"MZ"):
            yield from (run.decode("utf-16-le")[:_LONGEST] for run in _WIDE.findall(data))


def _dpkg(*arguments: str) -> list[str]:
    return subprocess.check_output(["dpkg-query", *arguments], text=True).splitlines()


def _in_wheel(requirement: str) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        options = [
            "--quiet",
            "--no-deps",
            "--only-binary=:all:",
            "--python-version=3.11",
            "--platform=win_amd64",
        ]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, "-d", folder, requirement], check=True
        )
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wheel.extractall(folder)
        return {text for path in Path(folder).rglob("*") for text in strings_of(path)}


def installed_files() -> Iterator[tuple[str, Path]]:
    """With their source package. Versions and ports of one, such as gcc-12 and gcc-12-cross, count as one."""
    for line in _dpkg("--show", "--showformat=${binary:Package} ${source:Package}\n"):
        package, source = line.split()
        for path in map(Path, _dpkg("--listfiles", package)):
            if path.is_file() and not path.is_symlink() and path.stat().st_size < _LARGEST_FILE:
                yield re.split(r"-?\d|-mingw", source)[0] or source, path


def sampled(found: Mapping[str, set[str]], most: int) -> dict[str, list[str]]:
    """The same few of each package, whatever the order in which they were found."""
    return {
        source: sorted(texts, key=lambda text: (zlib.crc32(text.encode()), text))[:most]
        for source, texts in sorted(found.items())
        if texts
    }


def by_package() -> dict[str, list[str]]:
    """Distinct strings."""
    found: dict[str, set[str]] = defaultdict(set)
    for requirement in _WHEELS:
        found[requirement.partition("==")[0]] = _in_wheel(requirement)
    for source, path in installed_files():
        if str(path).startswith(_FOLDERS) or _CATALOGUE.match(str(path)):
            found[source].update(strings_of(path))
    return sampled(found, _MOST_FROM_A_PACKAGE)
