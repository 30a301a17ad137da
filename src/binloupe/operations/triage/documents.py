"""A triage report as Markdown, or as one HTML page that loads nothing and runs nothing."""

import re
from collections.abc import Iterator
from html import escape
from importlib import resources
from typing import BinaryIO

from binloupe.model.survey import Detail
from binloupe.model.text import one_line
from binloupe.operations.framework.views import Table
from binloupe.operations.triage.report import Triage

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~!#$@]|:(?=//)|(?<=www)\.")
_WIDTH, _PLOT, _MAP = 1000, 120, 26
_FIXED_WIDTH = ("addr", "file_offset", "perms", "value", "name", "names", "library", "ATT&CK")
_LETTER = 6.6
_LARGEST_REPORT = 16 << 20


def _tables(report: Triage) -> Iterator[Table]:
    yield from report.tables()
    if report.warnings:
        yield Table((), [[warning] for warning in report.warnings], "Warnings")


def _rows(table: Table) -> list[list[str]]:
    return [[cell.rstrip() for cell in line] for line in table.cells()[bool(table.columns) :]]


def _name(report: Triage) -> str:
    return re.split(r"[/\\]", report.path)[-1]


def _plain(text: str) -> str:
    """Nothing from a file becomes markup, or a link to follow by accident."""
    return _MARKUP.sub(lambda match: f"\\{match[0]}", one_line(text))


def is_report(form: str, sha256: str, file: BinaryIO) -> bool:
    """Whether a file is a report in this form on the same content."""
    text = file.read(_LARGEST_REPORT).replace(b"\r\n", b"\n")
    if form == "html":
        return text.startswith(b"<!doctype html>") and f'</h1><p class="hash">{sha256}</p>'.encode() in text
    return (
        text.startswith(b"# ") and b"\n## Identity\n" in text and f"\n- sha256: {sha256}\n".encode() in text
    )


def markdown(report: Triage) -> str:
    lines = [f"# {_plain(_name(report))}", "", _plain(report.summary)]
    for table in _tables(report):
        rows = [list(map(_plain, row)) for row in _rows(table)]
        lines += ["", f"## {table.title}", ""]
        if table.columns and rows:
            lines += [
                f"| {' | '.join(row)} |" for row in (table.columns, ["---"] * len(table.columns), *rows)
            ]
        else:
            lines += [f"- {': '.join(row)}" for row in rows] or ["None."]
    return "\n".join(lines) + "\n"


def html(report: Triage, entropy: list[Detail]) -> str:
    style = resources.files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    sections = [_section(table) for table in _tables(report)]
    if entropy:
        plot = f"<section><h2>Entropy and sections, by file offset</h2>{_plot(report, entropy)}</section>"
        sections.insert(1 + bool(report.notes), plot)
    name = escape(_name(report))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{name}: binloupe triage</title>
<style>{style}</style>
<header><h1>{name}</h1><p class="hash">{report.sha256}</p>
<p class="summary">{escape(one_line(report.summary))}</p></header>
{"".join(sections)}
</html>
"""


def _section(table: Table) -> str:
    def cell(column: str, text: str) -> str:
        if column == "severity":
            return f'<td><span class="badge {escape(text)}">{escape(text)}</span></td>'
        return f'<td class="{escape(column)}{" fixed" * (column in _FIXED_WIDTH)}">{escape(text)}</td>'

    columns = table.columns or (["key", "value"] if table.rows and len(table.rows[0]) > 1 else ["text"])
    head = "".join(f"<th>{escape(column.replace('_', ' '))}</th>" for column in table.columns)
    body = "".join(f"<tr>{''.join(map(cell, columns, row))}</tr>\n" for row in _rows(table))
    content = (
        f"<table>{f'<tr>{head}</tr>' * bool(head)}{body}</table>" if body else '<p class="none">None.</p>'
    )
    return f"<section><h2>{table.title}</h2>{content}</section>\n"


def _plot(report: Triage, entropy: list[Detail]) -> str:
    def x(offset: int) -> float:
        return round(offset * _WIDTH / report.size, 1)

    def y(bits: float) -> float:
        return round(_PLOT * (1 - bits / 8), 1)

    steps = [f"{x((w.offset or 0) + end)},{y(float(w.value))}" for w in entropy for end in (0, w.size or 0)]
    shapes = [f'<polygon class="entropy" points="0,{_PLOT} {" ".join(steps)} {_WIDTH},{_PLOT}"/>']
    for bits in (0, 4, 8):
        shapes.append(
            f'<line x2="{_WIDTH}" y1="{y(bits)}" y2="{y(bits)}"/><text x="-16" y="{y(bits) + 4}">{bits}</text>'
        )
    for section in (section for section in report.sections if section.file_offset):
        left, width, name = (
            x(int(section.file_offset or "", 16)),
            max(x(section.file_size), 1),
            escape(section.name),
        )
        kind = "code" if "x" in section.perms else "writable" if "w" in section.perms else "constant"
        title = f"<title>{name} {section.perms}, {section.file_size:,} bytes</title>"
        shapes.append(
            f'<rect class="{kind}" x="{left}" y="{_PLOT + 6}" width="{width}" height="{_MAP}">{title}</rect>'
        )
        if width > _LETTER * len(section.name) + 8:
            shapes.append(f'<text class="label" x="{left + 5}" y="{_PLOT + 23}">{name}</text>')
    base = _PLOT + _MAP + 22
    shapes += [
        f'<text y="{base}">0x0</text>',
        f'<text x="{_WIDTH}" y="{base}" text-anchor="end">{report.size:#x}</text>',
    ]
    legend = "".join(
        f'<span class="swatch {kind}"></span>{kind} ' for kind in ("code", "constant", "writable")
    )
    return (
        f'<svg viewBox="-20 -8 {_WIDTH + 24} {base + 14}" role="img" aria-label="Entropy and sections">'
        f"{''.join(shapes)}</svg>"
        f'<p class="none">{legend}&emsp;Bits a byte: '
        "text is near 4, code near 6, compressed or encrypted data near 8.</p>"
    )
