"""`ar` archives: static libraries and Debian packages."""

import io

from binloupe.formats.containers.container import Container, file_name, listed
from binloupe.model.containers import Member
from binloupe.model.errors import BinloupeError, Code


class Ar(Container):
    kind = "ar"

    def entries(self) -> list[Member]:
        import arpy

        headers = [member.header for member in arpy.Archive(fileobj=io.BytesIO(self.data))]
        if any(header.file_offset + header.size > len(self.data) for header in headers):
            raise EOFError("a member lies past the end")
        # Microsoft's librarian ends each long name with a zero.
        return [
            Member(h.name.partition(b"\0")[0].decode(errors="replace"), h.size, h.file_offset)
            for h in headers
        ]

    def unpack(self, position: int) -> bytes:
        return self.slice(self.members[position].offset, self.members[position].size)


def not_a_program(data: bytes) -> BinloupeError:
    names = [file_name(member.name) for member in Ar(data).members]
    hint = f"Open one as LIBRARY.a(MEMBER): {listed(names)}." if names else ""
    return BinloupeError(Code.UNKNOWN_FORMAT, f"It is a static library, with {len(names)} members.", hint)
