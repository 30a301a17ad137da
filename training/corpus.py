"""The labelled texts: the public sets, and the examples that were written for this project."""

import json
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from training.programs import Part, part_of

EXAMPLES = Path(__file__).with_name("examples")
SOURCES = ("agentdojo", "bipia/code_attack", "bipia/text_attack", "tasktracker")
"""The public sources of injections. Each can be left out of training, to see how the rest generalise to it."""
UNSEEN_REQUESTS = "self-instruct/user-oriented"
"""Harmless prompts that are kept for measuring."""
_FILES = ("agentdojo", "bipia", "llmail_benign", "self_instruct", "tasktracker")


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


def _forms(word: str) -> list[str]:
    stem = word.removesuffix("e")
    return [f"{word}s", f"{stem}es", f"{stem}ed", f"{stem}ing", f"{word}{word[-1]}ed", f"{word}{word[-1]}ing"]


def concepts(in_use: Container[str]) -> dict[str, str]:
    """Each word's concept. A regular form has that of its word, if it is in use and not listed itself."""
    lines = Path(__file__).with_name("concepts.txt").read_text(encoding="utf-8").splitlines()[1:]
    listed = {word: name for name, *words in map(str.split, lines) for word in words}
    forms = {form: name for word, name in listed.items() if len(word) > 2 for form in _forms(word)}
    return {form: name for form, name in forms.items() if form in in_use} | listed
