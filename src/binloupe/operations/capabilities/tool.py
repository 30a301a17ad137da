"""What a program can do, by rules in capa's format."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

from binloupe.arch import with_code
from binloupe.model.capabilities import LONG_TITLE, Capability, RuleFiles, Severity, titled
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted
from binloupe.operations.capabilities.rule_sets import read_rules, task_for
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import ListRequest, PagedResult, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Table, View
from binloupe.queries.hidden_strings import HiddenString, recovered, telling
from binloupe.queries.reader import Reader
from binloupe.queries.targets import fail
from binloupe.store.cache import digest
from binloupe.store.rules import rules_in_use
from binloupe.workers.tasks.match_rules import MatchRulesTask

_ADDRS_IN_A_ROW = 20
_ADDRS_SHOWN = 3


class Capabilities(ListRequest, kw_only=True, frozen=True):
    rules: Annotated[str, about("A folder of capa rules, instead of the set in use")] = ""
    name: Annotated[str, about("A rule's name, or a term such as reverse shell. Gives all addresses")] = ""


class CapabilityRow(Row, kw_only=True):
    name: str
    term: str = ""
    namespace: str
    severity: Severity
    count: int
    """Of all of its addresses. A page of a list has only the first few."""
    addrs: list[str]
    evidence: list[str]
    attack: list[str] = []
    mbc: list[str] = []


class CapabilityList(PagedResult, kw_only=True):
    rule_set: str
    capabilities: list[CapabilityRow] = []

    def present(self) -> list[View]:
        def addrs(row: CapabilityRow) -> str:
            shown = row.addrs if len({c.name for c in self.capabilities}) == 1 else row.addrs[:_ADDRS_SHOWN]
            return " ".join(shown) + f" of {row.count}" * (row.count > len(shown))

        rows = [
            (
                c.severity,
                titled(c.name, c.term),
                addrs(c),
                [tag.split()[0] for tag in c.attack + c.mbc if tag.strip()],
                "; ".join(c.evidence),
            )
            for c in self.capabilities
        ]
        table = Table(("severity", "capability", "addrs", "tags", "evidence"), rows, widest=LONG_TITLE)
        return [table if rows else "No rule matches.", f"Rules: {self.rule_set}."]


class Found(NamedTuple):
    rule_set: str
    capabilities: list[Capability]


def matched(
    call: Reader,
    files: RuleFiles | None = None,
    hidden: Sequence[HiddenString] = (),
    *,
    wait: float | None = None,
) -> Found:
    """After `wait`, `TimeoutError` is raised and the work goes on."""
    files = files or rules_in_use()
    task = MatchRulesTask(
        call.folder, call.original(), task_for(files), call.names.pointers.all, list(hidden)
    )
    name = f"capabilities-{task.rules.name}" + "".join(
        f"-{digest(x)}" for x in (task.pointers, task.hidden) if x
    )
    found = call.derive(name, task, wait)
    return Found(f"{files.label} ({found.rules:,} rule{'s' * (found.rules != 1)})", found.capabilities)


def matched_with_hidden(call: Reader, files: RuleFiles | None = None, *, wait: float | None = None) -> Found:
    """Few programs hide strings, so rules are matched while those are looked for, and again only if there are any."""
    deadline = None if wait is None else time.monotonic() + wait

    def left() -> float | None:
        return deadline and max(deadline - time.monotonic(), 0)

    def hidden(wait: float | None) -> list[HiddenString]:
        try:
            return telling(recovered(call, wait=wait).strings)
        except BinloupeError as error:
            if error.code not in (Code.MISSING_EXTRA, Code.UNSUPPORTED, Code.CANCELLED):
                call.gaps.note("Hidden strings", [f"Rules did not see them. {error.message}"])
            return []

    strings = None
    with suppress(TimeoutError):
        strings = hidden(0)
    if strings is None:
        try:
            matched(call, files, wait=left())
        except BinloupeError:
            # After a cancellation, asking is what stops the other task.
            with suppress(TimeoutError):
                hidden(0)
            raise
        strings = hidden(left())
    call.control.check()
    return matched(call, files, strings, wait=left())


def capabilities(call: Call, request: Capabilities) -> CapabilityList:
    """Find what the program can do, with capa rules. Covers injection, persistence, anti-debugging and networking.
    The most severe come first, with evidence, ATT&CK and MBC."""
    with_code(call.program.header)
    found = matched_with_hidden(
        call, read_rules(request.rules, call.workspace.policy) if request.rules else None
    )
    wanted = request.name.casefold()
    chosen = [c for c in found.capabilities if wanted in ("", c.name.casefold())]
    chosen = chosen or [c for c in found.capabilities if wanted in c.term.casefold()]
    if request.name and not chosen:
        hint = "Leave the name out to list those that it has."
        raise fail(call, Code.UNKNOWN_TARGET, f"No capability named {quoted(request.name)} was found.", hint)
    # A page holds only so many addresses, so those of a single capability go on in further rows.
    step = _ADDRS_IN_A_ROW if call.paged else None
    parts = [
        (c, start)
        for c in chosen
        for start in (range(0, len(c.addrs) or 1, step) if request.name and step else [0])
    ]

    def row(part: tuple[Capability, int]) -> CapabilityRow:
        each, start = part
        return CapabilityRow(
            name=each.name,
            term=each.term,
            namespace=each.namespace,
            severity=each.severity,
            count=len(each.addrs),
            addrs=list(map(hex, each.addrs[start:][:step])),
            evidence=[] if start else each.evidence,
            attack=[] if start else each.attack,
            mbc=[] if start else each.mbc,
        )

    result = CapabilityList(rule_set=found.rule_set, warnings=list(call.program.summary.warnings))
    result.capabilities = call.fill(result, parts, row)
    return result


OPERATION = Operation(capabilities, "capabilities", repeatable=False)
