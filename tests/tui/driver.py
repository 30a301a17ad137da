"""Drives the real application through its keyboard, and reads its screen as text."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.geometry import Region

from binloupe.model.image import LoadOptions
from binloupe.tui.app import Binloupe
from binloupe.tui.backends.local import Local

_UNASKED = {"poll"}


class Terminal:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def bench(self):
        return next(screen for screen in reversed(self.app.screen_stack) if screen in self.app.workbenches)

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips())

    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def view(self):
        return self.bench.navigator.current

    @property
    def status(self):
        return self.text.rpartition("\n")[2]

    def text_of(self, widget):
        return "\n".join(s.text.rstrip() for s in widget.render_lines(Region(0, 0, *widget.outer_size)))

    async def until(self, condition, seconds=40):
        """The limit only turns a hang into a failure."""
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"it never happened:\n{self.text}"
            await asyncio.sleep(0.02)

    async def shows(self, text):
        await self.until(lambda: text in self.text)

    async def settle(self):
        while True:
            await self.until(lambda: not self.bench.tasks.running.keys() - _UNASKED)
            await self.pilot.pause(0.01)
            if not self.bench.tasks.running:
                break
        self.bench._draw_bars()
        await self.pilot.pause(0)

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def type(self, text):
        await self.pilot.press(*text)
        await self.settle()

    async def answer(self, key, text):
        """Open a prompt, type into it and press Enter."""
        await self.press(key)
        await self.type(text)
        await self.press("enter")


@asynccontextmanager
async def running(backends, opener=None, *, size=(120, 36), theme="dark"):
    app = Binloupe(backends, opener, theme)
    async with app.run_test(size=size) as pilot:
        terminal = Terminal(app, pilot)
        await terminal.until(lambda: app.screen in app.workbenches)
        await terminal.settle()
        yield terminal


def local(workspace, *paths, **options):
    def opener(path):
        return Local(workspace, str(path), LoadOptions())

    return running(list(map(opener, paths)), opener, **options)
