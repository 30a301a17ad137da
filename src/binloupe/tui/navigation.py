"""Which view is showing, and the way back to every place that was left."""

from collections import deque
from collections.abc import Callable
from typing import Any

from textual.widget import Widget

from binloupe.model.errors import BinloupeError
from binloupe.tui.views.continuous import HexView, ListingView
from binloupe.tui.views.graph import GraphView
from binloupe.tui.views.pane import Pane, Place
from binloupe.tui.views.pseudocode import PseudocodeView
from binloupe.tui.views.table import TableView
from binloupe.tui.views.triage import TriageView
from binloupe.tui.views.view import Session, View
from binloupe.workers.control import Control

CODE_VIEWS = ("listing", "pseudocode", "graph")
_MOST_PLACES = 500


class Navigator:
    session: Session

    def __init__(self, holder: Widget, complain: Callable[[BinloupeError], None]) -> None:
        self.listing, self.pseudocode = ListingView("listing"), PseudocodeView("pseudocode")
        views = (
            self.listing, self.pseudocode, GraphView("graph"), HexView("hex"), TableView("strings", "strings"),
            TableView("linkage", "linkage"), TriageView("triage"),
        )  # fmt: skip
        self.views: dict[str, View] = {view.view: view for view in views}
        self.current: View = self.listing
        self.code: View = self.listing
        """The view of code that was last in use, which is where an address opens."""
        self.split = False
        self._holder, self._complain = holder, complain
        self._earlier: deque[Place] = deque(maxlen=_MOST_PLACES)
        self._later: deque[Place] = deque(maxlen=_MOST_PLACES)
        self._fresh: set[View] = set()
        """Those that have been read since the last edit."""
        self._undecompiled: set[int] = set()
        self._aim: Place | None = None
        """Where a step through the history is on its way to."""
        self._linking: int | None = None
        """The function that the split is waiting for."""
        for view in views[1:]:
            view.display = False

    @property
    def shown(self) -> list[View]:
        pair: list[View] = [self.listing, self.pseudocode]
        return pair if self.split and self.current in pair else [self.current]

    def make_current(self, view: View, *, focus: bool = True) -> None:
        self.current = view
        self.code = view if view.view in CODE_VIEWS else self.code
        for each in self.views.values():
            each.display = each in self.shown
        self._holder.set_class(len(self.shown) == 2, "split")
        if len(self.shown) == 1:
            view.linked = ()
        if focus:
            view.screen.set_focus(view)

    # Going places

    def jump(self, addr: int) -> None:
        """In the view of code that was last in use, or in the listing if the address is not in a function."""
        view = self.current if self.current.view == "hex" else self.code
        self.go(Place(view.view, addr), quietly=True)

    def switch(self, name: str, addr: int | None = None) -> None:
        """Show the same place in another view. A list or a page opens where it was left."""
        if name in (*CODE_VIEWS, "hex"):
            source = self.current if self.current.view in (*CODE_VIEWS, "hex") else self.code
            self.go(Place(name, addr or source.addr), remember=source is not self.current)
        elif self.current.view == name:
            self.back()
        else:
            self.go(self.views[name].place())

    def go(
        self, place: Place, *, remember: bool = True, quietly: bool = False, then: Callable[[], object] = str
    ) -> None:
        view = self.views[place.view]

        def arrive(show: Callable[[], None]) -> None:
            if remember and self.current.lines:
                self.remember(self.current.place())
            self._aim = None
            then()
            self.make_current(view, focus=not self._is_typing())
            show()

        def failed(error: BinloupeError) -> None:
            if place.view in ("pseudocode", "graph"):
                self.go(Place("listing", place.addr), remember=remember, then=then)
                # An address that is in no function needs no excuse for opening in the listing.
                if quietly and "not a function" in f"{error.code} {error.message}".lower().replace("_", " "):
                    return
            self._complain(error)

        self.session.tasks.cancel("go", f"read-{place.view}")
        if view in self._fresh and view.holds(place.addr or 0):
            arrive(lambda: view.go_within(place))
        else:
            self._fetch("go", view, place, lambda found: arrive(lambda: view.show(found, place)), failed)

    def remember(self, place: Place) -> None:
        if not self._earlier or self._earlier[-1] != place:
            self._earlier.append(place)
        self._later.clear()

    def _is_typing(self) -> bool:
        return not isinstance(self.current.screen.focused, Pane | None)

    def _fetch(
        self,
        channel: str,
        view: View,
        place: Place,
        done: Callable[[Any], None],
        failed: Callable[[BinloupeError], None],
    ) -> None:
        fresh = self._fresh

        def work(control: Control) -> Any:
            return view.fetch(control, place)

        def keep(found: Any) -> None:
            done(found)
            fresh.add(view)
            if fresh is not self._fresh:
                self._read_again(view)

        self.session.tasks.start(channel, view.activity, work, keep, failed)

    def back(self) -> None:
        self._retrace(self._earlier, self._later)

    def forward(self) -> None:
        self._retrace(self._later, self._earlier)

    def _retrace(self, source: deque[Place], other: deque[Place]) -> None:
        if not source:
            self.session.say(
                "There is nowhere to go back to." if source is self._earlier else "This is the newest place."
            )
            return
        # Moved at once, so that keys in quick succession each go one step.
        is_under_way = "go" in self.session.tasks.running
        other.append(self._aim if is_under_way and self._aim else self.current.place())
        self._aim = source.pop()
        self.go(self._aim, remember=False)

    # Staying up to date

    def outdate(self) -> None:
        self._fresh = set()
        self._undecompiled.clear()
        for view in self.shown:
            if view.lines:
                self._read_again(view)

    def _read_again(self, view: View) -> None:
        asked = view.place()

        def done(found: Any) -> None:
            now = view.place()
            if view.view in ("listing", "hex") and now.addr != asked.addr:
                self._read_again(view)
            else:
                view.show(found, now)

        def failed(error: BinloupeError) -> None:
            self._complain(error)
            if view is self.current and view.function is not None and error.code != "network":
                self.go(Place("listing", asked.addr), remember=False)

        self._fetch(f"read-{view.view}", view, asked, done, failed)

    # The split

    def toggle_split(self, function: int | None) -> None:
        self.split = not (self.split and len(self.shown) == 2)
        if self.current in (self.listing, self.pseudocode):
            self.make_current(self.current)
            self.link(function)
        else:
            self.switch("listing")

    def link(self, function: int | None) -> None:
        """Bring the other side of the split to the cursor, which is in `function`."""
        leader, addr = self.current, self.current.addr
        if len(self.shown) < 2 or addr is None:
            return
        follower: View = self.pseudocode if leader is self.listing else self.listing
        leader.linked, follower.linked = (), set(leader.line.addrs)
        is_there = follower.holds(addr) or (function is not None and function == follower.function)
        if follower in self._fresh and is_there:
            self.session.tasks.cancel("link")
            self._follow(follower, addr)
        elif follower is self.listing:
            self._fetch(
                "link",
                follower,
                Place("listing", addr),
                lambda found: self._linked(follower, found, addr),
                self._complain,
            )
        elif function is None or function in self._undecompiled:
            self._blank("No function is here." if function is None else self.pseudocode.placeholder)
        elif "link" not in self.session.tasks.running or self._linking != function:
            self._linking = function

            def failed(error: BinloupeError) -> None:
                self._undecompiled.add(function)
                self._blank("This function has no pseudocode.")
                self._complain(error)

            self._fetch(
                "link",
                follower,
                Place("pseudocode", addr),
                lambda found: self._linked(follower, found, addr),
                failed,
            )

    def _linked(self, follower: View, found: Any, addr: int) -> None:
        follower.show(found, Place(follower.view, addr))
        if self.current is not follower and self.current.addr is not None:
            self._follow(follower, self.current.addr)

    def _follow(self, follower: View, addr: int) -> None:
        """Its view scrolls only if it has to."""
        top, left = follower.top, follower.left
        follower.go_within(Place(follower.view, addr))
        if top < follower.row < top + follower.rows - 1:
            follower.top, follower.left = top, left

    def _blank(self, reason: str) -> None:
        self.session.tasks.cancel("link")
        self.pseudocode.lines, self.pseudocode.function, self.pseudocode.placeholder = [], None, reason
        self.pseudocode.refresh()
