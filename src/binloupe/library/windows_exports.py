"""The functions of Windows's libraries that programs look up for themselves."""

from collections.abc import Iterator
from importlib import resources


def known_exports() -> Iterator[tuple[str, str]]:
    """Each library and function. `*` stands for both the A and the W form."""
    library = ""
    for word in (
        resources.files(__package__).joinpath("windows_exports.txt").read_text(encoding="ascii").split()
    ):
        if word.endswith(":"):
            library = word[:-1]
        else:
            yield from ((library, word.replace("*", ending)) for ending in ("AW" if "*" in word else "-"))
