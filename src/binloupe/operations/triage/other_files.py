"""Triage of what is not a program: an archive, or data that was taken out of another file."""

from binloupe.model.containers import Listing
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import safe_name, shorten
from binloupe.operations.extract import Item, member_item
from binloupe.operations.framework.call import Call
from binloupe.operations.open_binary import origin_of
from binloupe.operations.triage.report import Triage
from binloupe.workers.tasks.describe_data import DescribeDataTask
from binloupe.workers.tasks.member import ListMembersTask, MemberTask
from binloupe.workspace.source_file import Source, naming


def members_of(call: Call, source: Source, password: str) -> Listing:
    with naming(source.path):
        return call.run(ListMembersTask(source.original, password))


def items_of(listing: Listing) -> list[Item]:
    return [member_item(number, listing.kind, member) for number, member in enumerate(listing.members, 1)]


def only_member(call: Call, source: Source, listing: Listing, password: str) -> str:
    """Takes it out, and gives the child's path."""
    workspace = call.workspace
    with naming(source.path):
        data = call.run(MemberTask(source.original, 0, password))
        lineage = workspace.lineage_below(source, f"the member {safe_name(listing.members[0].name)}")
        return str(workspace.keep_data(data, lineage))


def describe(call: Call, source: Source, listing: Listing | None) -> Triage:
    """A user's own file of no known kind is more likely code that needs `arch`, so that stays an error."""
    if not listing and not call.workspace.children.hash_at(source.path):
        raise call.not_a_program or BinloupeError(Code.UNKNOWN_FORMAT, "It is not a program.")
    found = call.run(DescribeDataTask(source.original, with_text=not listing))
    if listing:
        count = len(listing.members)
        summary = f"An archive ({listing.kind}) with {count:,} member{'s' * (count != 1)}."
        rest = "What its members hold: extract opens one by its number."
    else:
        summary = f"Not a program: {found.kind or 'data of an unknown kind'}."
        rest = "What is embedded or encoded: extract and transform can open it. If it is code, give arch and base."
    return Triage(
        summary=summary,
        path=shorten(safe_name(str(source.path)), 1000),
        format=listing.kind if listing else "data",
        arch="",
        type="archive" if listing else "data",
        size=source.size,
        sha256=source.sha256,
        sha1=found.sha1,
        md5=found.md5,
        entropy=round(found.entropy, 2),
        origin=origin_of(call.workspace, source),
        indicators=found.indicators,
        not_examined=[rest],
    )
