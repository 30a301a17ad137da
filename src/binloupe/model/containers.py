"""What an archive or a bundle holds."""

from msgspec import Struct

LARGEST = 64 << 20
"""The most that unpacking or decoding may produce."""
USUAL_PASSWORDS = ("infected", "malware")


class Member(Struct, omit_defaults=True):
    name: str
    size: int
    """Unpacked."""
    offset: int = 0
    """Of its stored bytes in the container, or 0 if it has no place of its own."""
    note: str = ""


class Listing(Struct):
    kind: str
    members: list[Member]
