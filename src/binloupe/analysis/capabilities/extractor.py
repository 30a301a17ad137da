"""The index as a `StaticFeatureExtractor`, so that capa's own engine can run on it without vivisect.

It is the reference that `matching` is held to, and many times slower.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from capa.features import common
from capa.features.address import NO_ADDRESS, AbsoluteVirtualAddress, FileOffsetAddress
from capa.features.extractors.base_extractor import (
    BBHandle,
    FunctionHandle,
    InsnHandle,
    SampleHashes,
    StaticFeatureExtractor,
)
from capa.rules import RuleSet

from binloupe.analysis.capabilities.features import Extracted, Features

Located = Iterator[tuple[Any, Any]]
_GLOBAL = {"os": common.OS, "arch": common.Arch, "format": common.Format}
_CALLS = ("calls to", "calls from")
_OF_BLOCKS = (("basicblock", 0), ("characteristic", "tight loop"), ("characteristic", "stack string"))
_OF_FUNCTIONS = [("characteristic", name) for name in ("loop", "recursive call", *_CALLS)]


class IndexExtractor(StaticFeatureExtractor):  # type: ignore[misc]
    """`extracted` must have been made for the same rules. It has no library functions."""

    def __init__(self, extracted: Extracted, rules: RuleSet, base: int, data: bytes) -> None:
        super().__init__(SampleHashes.from_bytes(data))
        self._extracted, self._base = extracted, base
        self._asked = {
            (
                feature.get_name_str(),
                feature.value.hex() if isinstance(feature.value, bytes) else feature.value,
            ): feature
            for rule in rules.rules.values()
            for feature in rule.extract_all_features()
        }
        self._at: defaultdict[tuple[str, int], list[Any]] = defaultdict(list)
        for feature, place in self._all(extracted.code):
            key = (feature.name, feature.value)
            level = "function" if key in _OF_FUNCTIONS else "block" if key in _OF_BLOCKS else "instruction"
            self._at[level, place].append(feature)

    def _all(self, features: Features) -> Located:
        for key, places in features.places.items():
            yield from ((self._asked[key], place) for place in places)
        for text, places in features.all_texts().items():
            yield from ((common.String(text), place) for place in places)

    def _address(self, place: int) -> AbsoluteVirtualAddress:
        return AbsoluteVirtualAddress(self._extracted.addrs[place])

    def _span(self, starts: list[int], number: int) -> range:
        return range(
            starts[number], starts[number + 1] if number + 1 < len(starts) else len(self._extracted.addrs)
        )

    def get_base_address(self) -> AbsoluteVirtualAddress:
        return AbsoluteVirtualAddress(self._base)

    def extract_global_features(self) -> Located:
        return ((_GLOBAL[kind](str(value)), NO_ADDRESS) for kind, value in self._extracted.everywhere)

    def extract_file_features(self) -> Located:
        for feature, place in self._all(self._extracted.file):
            yield feature, FileOffsetAddress(~place) if place < 0 else AbsoluteVirtualAddress(place)

    def get_functions(self) -> Iterator[FunctionHandle]:
        for number, addr in enumerate(self._extracted.function_addrs):
            yield FunctionHandle(AbsoluteVirtualAddress(addr), self._span(self._extracted.functions, number))

    def extract_function_features(self, f: FunctionHandle) -> Located:
        # capa counts distinct addresses, and only the number of callers and callees was kept.
        for number, feature in enumerate(self._at.get(("function", f.inner.start), ())):
            yield feature, AbsoluteVirtualAddress(number) if feature.value in _CALLS else f.address

    def get_basic_blocks(self, f: FunctionHandle) -> Iterator[BBHandle]:
        blocks = self._extracted.blocks
        for number in range(bisect_left(blocks, f.inner.start), bisect_left(blocks, f.inner.stop)):
            yield BBHandle(self._address(blocks[number]), self._span(blocks, number))

    def extract_basic_block_features(self, f: FunctionHandle, bb: BBHandle) -> Located:
        return ((feature, bb.address) for feature in self._at.get(("block", bb.inner.start), ()))

    def get_instructions(self, f: FunctionHandle, bb: BBHandle) -> Iterator[InsnHandle]:
        return (InsnHandle(self._address(place), place) for place in bb.inner)

    def extract_insn_features(self, f: FunctionHandle, bb: BBHandle, insn: InsnHandle) -> Located:
        return ((feature, insn.address) for feature in self._at.get(("instruction", insn.inner), ()))
