"""The labelled texts: the public sets, and the examples that were written for this project."""

import json
from pathlib import Path
from typing import NamedTuple

from training.programs import Part, part_of

EXAMPLES = Path(__file__).with_name("examples")
SOURCES = ("agentdojo", "bipia/code_attack", "bipia/text_attack", "tasktracker")
"""The public sources of injections. Each can be left out of training, to see how the rest generalise to it."""
_FILES = ("agentdojo", "bipia", "llmail_benign", "tasktracker")


class Example(NamedTuple):
    text: str
    source: str
    injection: bool


def public(folder: Path) -> list[Example]:
    lines = (line for name in _FILES for line in (folder / f"{name}.jsonl").read_bytes().splitlines())
    return [Example(row["text"], row["source"], bool(row["label"])) for row in map(json.loads, lines)]


def written(name: str, *parts: Part) -> list[str]:
    """One file of examples, or only some parts of it."""
    lines = (EXAMPLES / f"{name}.txt").read_text(encoding="utf-8").splitlines()[1:]
    return [line for line in lines if not parts or part_of(line) in parts]
