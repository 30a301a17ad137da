"""A program as its user sees it: the index with the annotations laid over it."""

import heapq
from collections.abc import Iterator

from binloupe.model.annotations import Definition
from binloupe.model.index import Overrides, String
from binloupe.store.annotations.state import Annotations
from binloupe.store.program import Name, Program, StoredFunction
from binloupe.types.c_types import CType, Signature, TypeHints
from binloupe.types.layout import Types

ENCODINGS = {"string": "utf-8", "utf-16": "utf-16-le"}


def overrides(program: Program, annotations: Annotations) -> Overrides:
    """The annotations that change the index itself. All others cost no new analysis."""
    defined = [(addr, definition) for addr, _, definition in annotations.all("define")]
    return Overrides(
        tuple(annotations.patches()),
        tuple((addr, d.size, d.thumb) for addr, d in defined if d.kind == "function"),
        tuple(
            (addr, addr + d.size)
            for run in _runs(defined)
            if not _is_code_again(program, run)
            for addr, d in run
            if (section := program.section_at(addr)) and section.executable
        ),
        tuple((addr, region) for addr, _, region in annotations.all("region")),
    )


def _runs(defined: list[tuple[int, Definition]]) -> list[list[tuple[int, Definition]]]:
    """The definitions of bytes, grouped where they touch."""
    runs: list[list[tuple[int, Definition]]] = []
    end = None
    for addr, definition in defined:
        if definition.kind != "function":
            if addr != end:
                runs.append([])
            runs[-1].append((addr, definition))
            end = addr + definition.size
    return runs


def _is_code_again(program: Program, run: list[tuple[int, Definition]]) -> bool:
    """A function that flows into such a run takes it back. One whose start was undefined stays gone, as in IDA."""
    start, end = run[0][0], run[-1][0] + run[-1][1].size
    return all(d.kind == "code" for _, d in run) and not program.functions_between(start, end)


class AnnotatedProgram(Program):
    def __init__(self, indexed: Program, annotations: Annotations) -> None:
        # It shares the entry's connection and mapping, and keeps their owner alive.
        vars(self).update(vars(indexed))
        self.indexed = indexed
        self.annotations = annotations

    @property
    def import_places(self) -> dict[int, list[int]]:
        return self.indexed.import_places

    @property
    def types(self) -> Types:
        """Its `definitions` lists what the user has declared, and finds the type library's too."""
        from binloupe.library.definitions import Definitions

        return Types(self.header, Definitions(self.header, self.annotations.at("declaration")))

    # Names

    def given_name(self, addr: int) -> str | None:
        """The user's name. An import's stub and its slot share theirs."""
        if not self.annotations.has("name"):
            return None
        names = (self.annotations.get("name", place) for place in self._same_import(addr))
        return next(filter(None, names), None)

    def _same_import(self, addr: int) -> list[int]:
        return [addr, *self.indexed.import_places.get(addr, ())]

    def _functions(self, clause: str, *parameters: object) -> list[StoredFunction]:
        found = super()._functions(clause, *parameters)
        for function in found:
            function.name = self.given_name(function.addr) or function.name
        return found

    def data_size(self, addr: int) -> int:
        """From the user's type or definition; 0 if there is neither."""
        kind: CType | None = self.annotations.get("type", addr)
        if kind and not isinstance(self.types.resolve(kind), Signature):
            return self.types.size(kind)
        definition: Definition | None = self.annotations.get("define", addr)
        return definition.size if definition and definition.kind in ("data", *ENCODINGS) else 0

    def name_at(self, addr: int) -> Name | None:
        original, given, size = self.indexed.name_at(addr), self.given_name(addr), self.data_size(addr)
        if not given and not size:
            return original
        if original:
            raw = (original.raw or original.name) if given else original.raw
            return Name(addr, given or original.name, raw, original.kind, size or original.size)
        holder = None if size else self.indexed.function_at(addr)
        if holder and holder.addr == addr:
            return Name(addr, given or "", None, "function", holder.size)
        return Name(addr, given or f"g_{addr:x}", None, "label" if holder else "data", size)

    def name_around(self, addr: int) -> Name | None:
        original = self.indexed.name_around(addr)
        starts = [addr, *self.annotations.nearest("type", addr), *([original.addr] if original else [])]
        starts += [start for start, _ in self.annotations.definitions_in(addr, addr + 1)]
        names = filter(None, map(self.name_at, sorted(set(starts), reverse=True)))
        return next((name for name in names if addr < name.addr + max(name.size, 1)), None)

    def named(self, text: str) -> list[Name]:
        """A name from the file still works after a rename, until it is given to something else."""
        addr = self.annotations.address_named(text)
        given = None if addr is None else self.name_at(addr)
        return [given] if given else self.indexed.named(text)

    def names(self) -> list[Name]:
        items = [
            *self.annotations.all("name"),
            *self.annotations.all("type"),
            *self.annotations.all("define"),
        ]
        edited = {same for addr, _, _ in items for same in self._same_import(addr)}
        kept = (name for name in self.indexed.names() if name.addr not in edited)
        return sorted([*kept, *filter(None, map(self.name_at, edited))], key=lambda name: name.addr)

    def comment_on(self, addr: int, size: int) -> str:
        """That of an instruction or a datum, with any that were put inside it."""
        if not self.annotations.has("comment"):
            return ""
        return "\n".join(text for _, text in self.annotations.within("comment", addr, addr + max(size, 1)))

    def comments_in(self, function: int) -> list[tuple[int, str]]:
        """Those on a function and on its fragments, in address order."""
        if not self.annotations.has("comment"):
            return []
        parts = [function, *(fragment.addr for fragment in self.indexed.fragments(function))]
        blocks = [block for part in parts for block in self.blocks(part)]
        return [
            found for block in blocks for found in self.annotations.within("comment", block.start, block.end)
        ]

    # Strings

    def _defined_string(self, addr: int, definition: Definition) -> String | None:
        if definition.kind not in ENCODINGS:
            return None
        text = self.memory.read(addr, definition.size).decode(ENCODINGS[definition.kind], "replace")
        body = text.rstrip("\0")
        wide = definition.kind == "utf-16"
        size = definition.size - (len(text) - len(body)) * (2 if wide else 1)
        return String(addr, max(size, 1), "utf-16" if wide else "ascii" if body.isascii() else "utf-8", body)

    def _stands(self, string: String) -> bool:
        return not self.annotations.definitions_in(string.addr, string.addr + string.size)

    def strings(self, start: int = 0) -> Iterator[String]:
        found = self.indexed.strings(start)
        if not self.annotations.has("define"):
            return found
        defined = (
            self._defined_string(addr, d) for addr, _, d in self.annotations.all("define") if addr >= start
        )
        return heapq.merge(filter(self._stands, found), filter(None, defined), key=lambda string: string.addr)

    def string_at(self, addr: int) -> String | None:
        for start, definition in self.annotations.definitions_in(addr, addr + 1):
            return self._defined_string(start, definition)
        string = self.indexed.string_at(addr)
        return string if string and self._stands(string) else None

    # Types

    def type_at(self, addr: int) -> CType | None:
        """The user's type of some data, or prototype of a function or an import."""
        kinds = (self.annotations.get("type", place) for place in self._same_import(addr))
        return next(filter(None, kinds), None) if self.annotations.has("type") else None

    def hints(self, function: int) -> TypeHints:
        """Only what bears on one function, so that other types can change without its being decompiled again."""
        addresses: dict[int, CType] = {}
        if self.annotations.has("type"):
            parts = [function, *(fragment.addr for fragment in self.indexed.fragments(function))]
            for target in sorted({function, *(ref[1] for part in parts for ref in self.references_of(part))}):
                holder, stub = self.name_around(target), self.indexed.function(target)
                start = holder.addr if holder else target
                forwarded = None if stub is None or stub.target is None else self.type_at(stub.target)
                if kind := self.type_at(start) or forwarded:
                    addresses |= dict.fromkeys(self._same_import(start), kind)
        variables = dict(sorted(self.annotations.at("local_type", function).items()))
        kinds = [*addresses.values(), *variables.values()]
        return TypeHints(addresses, variables, self.types.needed_by(kinds) if kinds else {})
