from functools import partial

import pytest

from binloupe.workers.control import Control


class Editor:
    """One binary, as an analyst works on it."""

    def __init__(self, ask, path, symbols, program):
        self.path = path
        self.symbols = symbols
        self.ask = partial(ask, binary=path)
        self.program = program

    def types(self):
        return self.program().types

    def at(self, symbol, offset=0):
        return hex(self.symbols[symbol] + offset)

    def batch(self, *edits, **options):
        return self.ask("annotate", edits=list(edits), **options)

    def edit(self, action, target="", value=None, **fields):
        (outcome,) = self.batch({"action": action, "target": target, "value": value, **fields})["results"]
        assert outcome["ok"], outcome
        return outcome

    def refused(self, action, target="", value=None, **fields):
        before = self.ask("inspect", part="history")
        (outcome,) = self.batch({"action": action, "target": target, "value": value, **fields})["results"]
        assert self.ask("inspect", part="history") == before
        return f"{outcome['error']['code']}: {outcome['error']['message']}"

    def code(self, target):
        return self.ask("decompile", target=target)["code"]

    def listing(self, target, **options):
        return self.ask("disassemble", target=target, **options)["code"]


@pytest.fixture
def editing(ask, workspace, home):
    """Opens fixtures with no annotations, and leaves none. The cache is shared, which keeps tests quick."""
    opened = []

    def open_one(fixture, *, stripped=True):
        path = fixture.path if stripped else fixture.unstripped
        opened.append(workspace.binary(str(path), Control()))
        return Editor(ask, path, fixture.symbols, partial(workspace.current, opened[-1], Control()))

    yield open_one
    for binary in opened:
        workspace.close_binary(binary)
        binary.database.path.unlink(missing_ok=True)
    workspace.results.clear()


@pytest.fixture
def editor(editing, sample):
    return editing(sample)
