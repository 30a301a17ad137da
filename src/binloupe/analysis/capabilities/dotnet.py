"""The features of a .NET assembly, from capa's own extractor."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from capa.features.address import AbsoluteVirtualAddress, FileOffsetAddress
from capa.features.extractors.dnfile.extractor import DnfileFeatureExtractor

from binloupe.analysis.capabilities.features import Extracted, Features
from binloupe.analysis.capabilities.file_features import place_in
from binloupe.store.program import Program


def extract(program: Program, path: Path, out: Extracted, report: Callable[[float], None]) -> None:
    """Tokens become the addresses that the index gives to methods and their IL."""
    logging.disable(logging.CRITICAL)
    extractor: Any = DnfileFeatureExtractor(path)
    base, tables = program.header.base, extractor.pe.net.mdtables
    out.everywhere |= {(feature.name, feature.value) for feature, _ in extractor.extract_global_features()}
    metadata = base + extractor.pe.net.struct.MetaDataRva
    for feature, where in extractor.extract_file_features():
        if isinstance(where, FileOffsetAddress):
            _add(out.file, feature, place_in(program, int(where)))
        else:
            _add(out.file, feature, int(where) if isinstance(where, AbsoluteVirtualAddress) else metadata)
    methods = list(extractor.get_functions())
    for number, method in enumerate(methods):
        if number % 500 == 0:
            report(number / len(methods))
        body = method.inner
        if not body.instructions:
            continue
        addr = base + tables.MethodDef.rows[(int(method.address) & 0xFF_FFFF) - 1].Rva
        first = out.begin_function(addr)
        out.blocks.append(first)
        for feature, _ in extractor.extract_function_features(method):
            _add(out.code, feature, first)
        for block in extractor.get_basic_blocks(method):
            for instruction in extractor.get_instructions(method, block):
                for feature, _ in extractor.extract_insn_features(method, block, instruction):
                    _add(out.code, feature, len(out.addrs))
                out.addrs.append(addr + instruction.inner.offset - body.offset)


def _add(features: Features, feature: Any, place: int) -> None:
    if feature.name == "string":
        features.texts[feature.value].append(place)
    else:
        features.add((feature.get_name_str(), feature.value), place)
