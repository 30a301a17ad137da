"""Text that lies in a file under Base64 or a one-byte XOR, found without running anything."""

import base64
import binascii
import re
from collections.abc import Iterator

from binloupe.formats.sniff import kind_of
from binloupe.model.plausible_text import is_plausible

_BASE64 = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{10,}={0,2}(?![\w+/=])")
_TEXT = re.compile(rb"[\t\n\r -~]+")
_WIDE_TEXT = re.compile(rb"(?:[\t\n\r -~]\0)+")
_CRIBS = (
    *(b"http://", b"https://", b"Mozilla/", b"User-Agent", b"Content-Type", b"HTTP/1."),
    *(b"kernel32", b"KERNEL32", b"Kernel32", b"ntdll.dll", b"cmd.exe", b"powershell", b"PowerShell"),
    *(b"Software\\", b"SOFTWARE\\", b"Windows\\", b"System32", b"APPDATA", b"This program"),
    *(b"LoadLibrary", b"GetProcAddress", b"VirtualAlloc", b"CreateProcess"),
    *(b"/bin/sh", b"/bin/bash", b"/etc/passwd", b"/proc/self", b"/dev/null", b"password", b"Password"),
)
_REACH = 2048
_CHUNK = 1 << 20
_SWAPS_CASE = 0x20


def base64_texts(text: str) -> Iterator[tuple[int, int, str, str]]:
    """For each run that decodes to text or to a known kind of file: its span, the text, and a note."""
    for run in _BASE64.finditer(text):
        try:
            data = base64.b64decode(run[0].rstrip("=") + "==")
        except binascii.Error:
            continue
        if _TEXT.fullmatch(plain := data.rstrip(b"\0")) or _WIDE_TEXT.fullmatch(data):
            decoded = plain.replace(b"\0", b"").decode()
            if is_plausible(decoded):
                yield *run.span(), decoded, ""
        elif len(data) > 40 and (kind := kind_of(data[:4096])) and "text" not in kind:
            yield *run.span(), run[0], f"decodes to {kind}"


def xor_texts(content: memoryview) -> Iterator[tuple[int, str, int]]:
    """The offset, text and key of each string that holds a telling word.

    Neighbouring bytes differ in the same way under any key, so one search for a word covers all keys.
    """
    from binloupe.analysis.transforms.xor import xor

    wanted = {crib: xor(crib[1:], crib) for crib in _CRIBS}
    for first in range(0, len(content), _CHUNK):
        data = bytes(content[first : first + _CHUNK + 32])
        differences, done = xor(data[1:], data), -1
        hits = (
            (at, data[at] ^ crib[0])
            for crib, pattern in wanted.items()
            for at in _places(differences, pattern)
        )
        for at, key in sorted(hit for hit in hits if hit[0] < _CHUNK and hit[1] not in (0, _SWAPS_CASE)):
            if at >= done:
                start, text = _around(content, first + at, key)
                done = start - first + len(text)
                yield start, text, key


def _places(data: bytes, pattern: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(pattern, at + 1)) >= 0:
        yield at


def _around(content: memoryview, at: int, key: int) -> tuple[int, str]:
    table = bytes(value ^ key for value in range(256))
    # Padding would turn into the key, which may be a letter.
    earlier = bytes(content[max(at - _REACH, 0) : at]).rpartition(b"\0")[2]
    later = bytes(content[at : at + _REACH]).partition(bytes(3))[0].rstrip(b"\0")
    before, after = _TEXT.match(earlier.translate(table)[::-1]), _TEXT.match(later.translate(table))
    head = before[0][::-1] if before else b""
    return at - len(head), (head + (after[0] if after else b"")).decode()
