"""Gets the summaries of functions from the cache, or has workers make them."""

from collections.abc import Iterable, Iterator
from functools import partial

from binloupe.analysis.taint.summary import Summary
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.dataflow.functions import OutOfTime, Reader, source_of
from binloupe.queries import reader as queries
from binloupe.queries.pseudocode import pseudocode_of_each
from binloupe.queries.sweep import Batch, Sweep, is_native, native_functions
from binloupe.queries.targets import function_holding
from binloupe.store.cache import derived_path, digest, load_derived
from binloupe.workers.tasks.summarise_flows import SummariseTask


class Summaries:
    def __init__(self, reader: Reader, asked: str) -> None:
        self._reader, self._program, self._asked = reader, reader.program, asked

    def load(self, addrs: Iterable[int]) -> Iterator[tuple[int, Summary | None]]:
        stored = {addr: self._program.function(addr) for addr in sorted(addrs)}
        functions = [function for function in stored.values() if function and is_native(function)]
        yield from ((addr, None) for addr in stored.keys() - {function.addr for function in functions})
        sweep = Sweep(self._reader.call, functions, partial(_summarise, asked=self._asked))
        try:
            for function, summary in sweep.each(
                f"Following data through {len(functions):,} functions", self._reader.deadline
            ):
                if summary is None:
                    self._reader.missing.append(self.label(function.addr))
                yield function.addr, summary
        except TimeoutError:
            raise OutOfTime from None

    def everything(self) -> list[int]:
        return [function.addr for function in native_functions(self._program)]

    def callers(self, addr: int) -> list[int]:
        return list(dict.fromkeys(function.addr for function in self._reader.callers(addr)))

    def holder(self, part: int) -> int | None:
        function = function_holding(self._program, part)
        return function.addr if function else None

    def label(self, addr: int) -> str:
        return self._reader.call.names.at(addr) or f"g_{addr:x}"


def _summarise(reader: queries.Reader, functions: Batch, asked: str) -> list[Summary | None]:
    codes = pseudocode_of_each(reader, functions)
    sources = [source_of(reader, code) for code in codes if not isinstance(code, BinloupeError)]
    names = {
        each.addr: f"flows-{each.addr:x}-{digest((each, [c for c in each.callees.values() if c.name == asked]))}"
        for each in sources
    }
    found = {addr: load_derived(derived_path(reader.program, name), Summary) for addr, name in names.items()}
    missing = [source for source in sources if found[source.addr] is None]
    attempts = [missing] if missing else []
    for batch in attempts:
        task, own = SummariseTask(reader.folder, batch, asked), [names[source.addr] for source in batch]
        try:
            made = reader.workspace.entries.derive_each(
                reader.binary, reader.program, own, task, reader.control
            )
        except BinloupeError as error:
            if error.code == Code.CANCELLED:
                raise
            attempts += [[source] for source in batch] if len(batch) > 1 else []
        else:
            found |= {summary.addr: summary for summary in made}
    return [found.get(function.addr) for function in functions]
