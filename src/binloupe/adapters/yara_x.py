"""Scans bytes with a user's rules."""

import yara_x

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.survey import YaraMatch, YaraString

_MOST_STRINGS, _LONGEST_STRING = 8, 48


def compiled(namespaces: list[list[tuple[str, str]]]) -> yara_x.Rules:
    compiler = yara_x.Compiler(relaxed_re_syntax=True)
    # The front process has read the includes that the path policy allows.
    compiler.enable_includes(False)
    for files in namespaces:
        compiler.new_namespace(files[-1][0])
        for name, source in files:
            try:
                compiler.add_source(source, origin=name)
            except yara_x.CompileError:
                error = compiler.errors()[0]
                cause = "; ".join([error["title"], *(label["text"] for label in error.get("labels", []))])
                raise BinloupeError(Code.BAD_RULE, f"{name}, line {error.get('line')}: {cause}.") from None
    return compiler.build()


def scan(namespaces: list[list[tuple[str, str]]], data: bytes) -> list[YaraMatch]:
    return [_match(rule, data) for rule in compiled(namespaces).scan(data).matching_rules]


def _match(rule: yara_x.Rule, data: bytes) -> YaraMatch:
    found = [(pattern.identifier, match) for pattern in rule.patterns for match in pattern.matches]
    # The first match of each pattern says more than the first few of one.
    firsts = dict(reversed(found))
    shown = sorted(found, key=lambda pair: firsts[pair[0]] is not pair[1])[:_MOST_STRINGS]
    strings = [
        YaraString(name, m.offset, data[m.offset : m.offset + min(m.length, _LONGEST_STRING)])
        for name, m in shown
    ]
    meta = {key: str(value) for key, value in rule.metadata}
    return YaraMatch(rule.identifier, rule.namespace, list(rule.tags), meta, strings, len(found))
