"""A pane that fetches what it shows."""

from collections.abc import Callable
from typing import Any, NamedTuple

from binloupe.tui.backends.base import Backend, Overview
from binloupe.tui.tasks import Tasks
from binloupe.tui.views.pane import Pane, Place
from binloupe.workers.control import Control


class Session(NamedTuple):
    backend: Backend
    overview: Overview
    tasks: Tasks
    say: Callable[[str], None]


class View(Pane):
    session: Session
    activity = "Reading"
    function: int | None = None
    """The one function that it shows, if it shows only one."""

    def fetch(self, control: Control, place: Place) -> Any:
        """Runs off the screen's thread, and so changes nothing."""
        raise NotImplementedError

    def show(self, fetched: Any, place: Place) -> None:
        raise NotImplementedError

    def holds(self, addr: int) -> bool:
        """Whether `go_within` can reach an address with no fetch."""
        return False

    def go_within(self, place: Place) -> None:
        self.put(place.row or 0, place)

    def search(self, back: bool) -> None:
        if not self.find(back):
            self.session.say("Not found.")
