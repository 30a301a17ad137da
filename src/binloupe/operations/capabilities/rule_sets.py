"""Reads capability rules from a folder, an archive or a URL. An archive is never unpacked to disk."""

import io
import os
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from binloupe.model import extras
from binloupe.model.capabilities import RuleFiles
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line, shorten
from binloupe.store.folders import folders
from binloupe.store.privacy import private_folder
from binloupe.store.rules import install_rules
from binloupe.workers.control import Control
from binloupe.workers.tasks.parse_rules import ParseRulesTask
from binloupe.workspace.paths import PathPolicy, resolve
from binloupe.workspace.source_file import naming, open_regular
from binloupe.workspace.workspace import Workspace

UPSTREAM = "https://github.com/mandiant/capa-rules"
LARGEST_RULE, LARGEST_SET, MOST_FILES = 1 << 20, 32 << 20, 20_000
_LARGEST_UNPACKED = 128 << 20
_SILENCE_SECONDS, _DOWNLOAD_SECONDS = 30, 600
_ENGINE = Path(__file__).parents[2] / "analysis" / "capabilities"
_ARCHIVE_ENDING = re.compile(r"\.(?:zip|tgz|tar(?:\.\w+)?)$", re.IGNORECASE)


def task_for(rules: RuleFiles) -> ParseRulesTask:
    """Parsed rules are cached by their text, and by the code that parses them."""
    extras.require("capa")
    spec = find_spec("capa")
    assert spec and spec.origin
    makers = [Path(spec.origin).with_name("version.py")]
    makers += [_ENGINE / f"{name}.py" for name in ("parsing", "rules", "severity")]
    version = zlib.crc32(b"".join(path.read_bytes() for path in makers))
    with suppress(OSError):
        private_folder(folders().cache / "rules")
    return ParseRulesTask(rules, os.fsencode(folders().cache / "rules"), f"{rules.digest}-{version:08x}")


def read_rules(name: str, policy: PathPolicy) -> RuleFiles:
    """One rule file, or all those under a folder."""
    root = resolve(name)
    with naming(name):
        policy.check(root)

    def files() -> Iterator[tuple[str, bytes]]:
        for shown, path in _walk(name, root) if root.is_dir() else [(name, root)]:
            with naming(shown):
                policy.check(resolve(path))
                with open_regular(resolve(path)) as file:
                    content = file.read(LARGEST_RULE + 1)
            yield shown, content

    return RuleFiles(_printable(name), _collected(name, files()))


def _walk(name: str, root: Path) -> Iterator[tuple[str, Path]]:
    def refuse(error: OSError) -> None:
        raise BinloupeError(Code.UNREADABLE, f"Cannot read {error.filename}: {error.strerror}.")

    entries = 0
    for folder, inner, files in os.walk(root, onerror=refuse):
        inner[:] = sorted(each for each in inner if not each.startswith("."))
        if (entries := entries + len(inner) + len(files)) > MOST_FILES:
            raise _too_large(name, f"more than {MOST_FILES:,} files")
        for path in (Path(folder, file) for file in sorted(files) if _is_rule(file)):
            yield str(name / path.relative_to(root)), path


def _is_rule(name: str) -> bool:
    """Hidden files hold settings, or what macOS adds to an archive."""
    is_hidden = any(part.startswith(".") and part.strip(".") for part in re.split(r"[/\\]", name))
    return name.lower().endswith((".yml", ".yaml")) and not is_hidden


def _printable(name: str) -> str:
    return shorten(one_line(name), 300)


def _too_large(name: str, what: str) -> BinloupeError:
    return BinloupeError(Code.TOO_LARGE, f"{_printable(name)} has {what}, which is too much for rules.")


def _collected(name: str, files: Iterable[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
    found, size = [], 0
    for path, content in files:
        if len(content) > LARGEST_RULE:
            raise _too_large(path, f"more than {LARGEST_RULE >> 20} MB")
        if (size := size + len(content)) > LARGEST_SET:
            raise _too_large(name, f"more than {LARGEST_SET >> 20} MB")
        found.append((_printable(path), content))
    if not found:
        raise BinloupeError(Code.BAD_RULE, f"{_printable(name)} has no .yml or .yaml files.")
    return sorted(found)


def update(workspace: Workspace, source: str, control: Control) -> RuleFiles:
    """Install a set, but only once all of it has been parsed. With no source, capa's own."""
    extras.require("capa")
    source = source or _upstream_release(control)
    if re.match(r"https?://", source, re.IGNORECASE):
        # A URL can hold a password or a token, which must not be recorded.
        origin = re.sub(r"(?<=//)[^/]*@|[?#].*", "", source)
        files = _collected(origin, _unpacked(origin, io.BytesIO(_download(source, origin, control))))
    elif (path := resolve(source)).is_dir() or _is_rule(path.name):
        origin, files = str(path), read_rules(source, workspace.policy).files
    else:
        with naming(source), open_regular(path) as file:
            data = file.read(LARGEST_SET + 1)
        if len(data) > LARGEST_SET:
            raise _too_large(source, f"more than {LARGEST_SET >> 20} MB")
        origin, files = str(path), _collected(source, _unpacked(source, io.BytesIO(data)))
    rules = RuleFiles("", files, _printable(origin), time.strftime("%Y-%m-%d"))
    # A release's archive has its version in the name of its one folder.
    tops = {name.partition("/")[0] for name, _ in files}
    top = tops.pop() if len(tops) == 1 and not Path(origin).exists() else ""
    name = top or _ARCHIVE_ENDING.sub("", Path(origin).name)
    rules.label = f"{shorten(_printable(name), 60)} {rules.digest[:8]}"
    workspace.pool.run(task_for(rules), control)
    install_rules(rules)
    return rules


def _upstream_release(control: Control) -> str:
    """Its tags follow capa's versions. Rules of a later major version may use syntax that this capa lacks."""
    from importlib.metadata import version

    major = int(version("flare-capa").partition(".")[0])
    # What `git ls-remote` reads. Unlike GitHub's API, it has no hourly limit and no pages.
    refs = _download(f"{UPSTREAM}.git/info/refs?service=git-upload-pack", UPSTREAM, control)
    tags = [
        tuple(map(int, tag))
        for tag in re.findall(rb" refs/tags/v(\d{1,4})\.(\d{1,4})\.(\d{1,4})[\n\0]", refs)
    ]
    if not (newest := max((tag for tag in tags if tag[0] <= major), default=None)):
        message = f"{UPSTREAM} has no release for capa {major}."
        raise BinloupeError(Code.NETWORK, message, "Give an archive of rules to --from.")
    return f"{UPSTREAM}/archive/refs/tags/v{'.'.join(map(str, newest))}.zip"


def _download(url: str, shown: str, control: Control) -> bytes:
    import http.client
    import urllib.request

    control.report("Downloading")
    data, deadline = bytearray(), time.monotonic() + _DOWNLOAD_SECONDS
    try:
        with urllib.request.urlopen(url, timeout=_SILENCE_SECONDS) as reply:
            if url.lower().startswith("https:") and not reply.url.lower().startswith("https:"):
                raise ValueError("it leads to an address without HTTPS")
            while piece := reply.read1(1 << 16):
                control.check()
                data += piece
                if len(data) > LARGEST_SET:
                    raise _too_large(shown, f"more than {LARGEST_SET >> 20} MB")
                if time.monotonic() > deadline:
                    raise TimeoutError("it is too slow")
    except (OSError, ValueError, http.client.HTTPException) as error:
        hint = "Download it some other way, and give the file to --from."
        raise BinloupeError(Code.NETWORK, one_line(f"Cannot download {shown}: {error}."), hint) from None
    return bytes(data)


def _unpacked(name: str, archive: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    import lzma
    import tarfile
    import zipfile

    def check(count: int, size: int) -> None:
        if count > MOST_FILES or size > _LARGEST_UNPACKED:
            raise _too_large(name, f"more than {MOST_FILES:,} files or {_LARGEST_UNPACKED >> 20} MB")

    try:
        if archive.read(2) == b"PK":
            with zipfile.ZipFile(archive) as zipped:
                check(len(zipped.infolist()), sum(entry.file_size for entry in zipped.infolist()))
                for entry in (entry for entry in zipped.infolist() if _is_rule(entry.filename)):
                    with zipped.open(entry) as file:
                        yield entry.filename, file.read(LARGEST_RULE + 1)
            return
        archive.seek(0)
        with tarfile.open(fileobj=archive) as tar:
            for count, member in enumerate(tar, 1):
                check(count, member.offset_data + member.size)
                if member.isfile() and _is_rule(member.name) and (content := tar.extractfile(member)):
                    yield member.name, content.read(LARGEST_RULE + 1)
    except (
        zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, OSError, EOFError, RuntimeError, ValueError,
    ):  # fmt: skip
        raise BinloupeError(Code.BAD_DATA, f"{_printable(name)} is not a sound zip or tar archive.") from None
