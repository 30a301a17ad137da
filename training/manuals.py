"""The prose of the documentation on a Debian system, by source package: harmless text that is full of orders."""

import gzip
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from training.programs import installed_files, sampled

_DOCUMENT = re.compile(r"/usr/share/man/.*|.*(\.(md|rst|pod)|/(README|FAQ|NEWS)[\w.]*|/doc/.*\.txt)(\.gz)?")
_PARAGRAPH_END = re.compile(r"\n\s*\n|\n[.'](?![BI]R? ).*")
_ROFF = re.compile(r"^\.[BI]R? |\\f(\(..|\[\w*\]|.)|\\\*?\(..|\\[&,/|^]|\\(?=-)", re.M)
_FEWEST_WORDS, _LONGEST = 8, 2000
_MOST_FROM_A_PACKAGE = 500


def _paragraphs(path: Path) -> Iterator[str]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    for paragraph in _PARAGRAPH_END.split(data.decode(errors="replace")):
        words = _ROFF.sub("", paragraph).split()
        if sum(map(str.isalpha, words)) >= max(_FEWEST_WORDS, len(words) * 2 // 3):
            yield " ".join(words)[:_LONGEST]


def by_package() -> dict[str, list[str]]:
    """Distinct paragraphs."""
    found: dict[str, set[str]] = defaultdict(set)
    for source, path in installed_files():
        if _DOCUMENT.fullmatch(str(path)):
            found[source].update(_paragraphs(path))
    return sampled(found, _MOST_FROM_A_PACKAGE)
