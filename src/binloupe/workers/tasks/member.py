"""Lists an archive's members, or takes one out."""

from binloupe.model.containers import Listing
from binloupe.workers.task import Original, Reporter, Task


class ListMembersTask(Task[Listing]):
    activity = "Unpacking"

    original: Original
    password: str = ""

    def run(self, report: Reporter) -> Listing:
        from binloupe.formats.containers.kinds import archive

        opened = archive(self.original.read(), self.password)
        return Listing(opened.kind, opened.members)


class MemberTask(Task[bytes]):
    activity = "Unpacking"

    original: Original
    member: str | int
    """Its name, or its position from 0."""
    password: str = ""

    def run(self, report: Reporter) -> bytes:
        from binloupe.formats.containers.kinds import archive

        opened = archive(self.original.read(), self.password)
        return opened.read(opened.find(self.member) if isinstance(self.member, str) else self.member)
