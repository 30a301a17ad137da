"""Records the calls that a session makes, and what its watchpoints see."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from binloupe.emulation.memory import Fault
from binloupe.emulation.session import Listener, Session
from binloupe.model.emulation import Called, Hit, Spot, Watch
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted, shorten
from binloupe.store.program import StoredFunction

MOST_CALLS, MOST_OF_ONE, MOST_HITS = 2000, 100, 1000
_LOWEST_POINTER = 0x10000


def text_behind(session: Session, value: int) -> str | None:
    """A position-independent program lies at addresses that are as likely to be plain numbers."""
    program, is_low = session.program, value < _LOWEST_POINTER
    if is_low and not program.references_to(value):
        return None
    section = program.section_at(value)
    if section and section.executable and not section.writable and not program.string_at(value):
        return None
    return session.memory.text_at(value)


def described(session: Session, value: int) -> str:
    value &= session.cpu.mask
    if text := text_behind(session, value):
        return quoted(shorten(text, 200))
    small = session.cpu.signed(value, 4 if value >> 32 == 0 else 0)
    return str(small) if -4096 < small < 4096 else hex(value)


class Observer(Listener):
    """A callback that has filled its share is removed, so that the rest of the run is at full speed."""

    def __init__(self, session: Session) -> None:
        self._session, self._machine, self._cpu = session, session.machine, session.cpu
        self.calls: list[Called] = []
        self.hits: list[Hit] = []
        self._counts: Counter[Spot] = Counter()
        self._frames: list[int] = []
        self._open: list[tuple[Called | None, list[bytes]]] = []
        self._entries: dict[int, int] = {}
        self._spent: list[int] = []
        self._watching: list[int] = []
        self._ranges: list[Watch] = []
        self._last: int | None = None
        self._cut: set[Spot] = set()
        session.listener = self
        for page in session.pages_run:
            self.page_reached(session.functions_in(page))
        if session.pages_run:
            self._machine.retranslate()

    @property
    def warnings(self) -> list[str]:
        limits = f"The trace holds at most {MOST_CALLS} calls, and {MOST_OF_ONE} of any one function."
        full = f"Watching ended after {MOST_HITS} hits."
        return [limits] * bool(self._cut) + [full] * (len(self.hits) >= MOST_HITS)

    # Calls

    def page_reached(self, functions: list[StoredFunction]) -> None:
        session = self._session
        for addr in (function.addr for function in functions if function.kind in ("function", "library")):
            if addr not in session.hooks and not session.stand_in(addr):
                self._entries[addr] = self._machine.on_instruction(addr, self._entered)

    def _entered(self, addr: int) -> None:
        if addr not in self._entries or addr in self._session.stops:
            return
        if self._record(addr):
            self._frames.append(self._cpu.sp)
        else:
            self._spent.append(self._entries.pop(addr))
            self._machine.pause(addr)

    def _record(self, callee: Spot, *, system: bool = False) -> Called | None:
        self._counts[callee] += 1
        if len(self.calls) >= MOST_CALLS or self._counts[callee] > MOST_OF_ONE:
            self._cut.add(callee)
            return None
        sp = self._cpu.sp - system
        while self._frames and self._frames[-1] <= sp:
            self._frames.pop()
        try:
            source = self._session.call_before(self._cpu.pc if system else self._cpu.return_address)
        except Fault:
            source = None
        self.calls.append(Called(source, len(self._frames), callee))
        return self.calls[-1]

    def calling(
        self, callee: Spot, arguments: Callable[[], list[int]], *, hooked: bool, system: bool
    ) -> None:
        called = self._record(callee, system=system)
        values = arguments() if called or self._ranges else []
        if called:
            called.arguments, called.hooked = [described(self._session, value) for value in values], hooked
        for watch in self._ranges:
            for value in values:
                if watch.kind != "write" and watch.addr <= value < watch.addr + watch.size:
                    self._hit(self._session.where or 0, "passed", value, self._name(callee))
        self._open.append((called, self._contents()))

    def _name(self, callee: Spot) -> str:
        return callee if isinstance(callee, str) else self._session.stand_in(callee) or hex(callee)

    def _contents(self) -> list[bytes]:
        return [self._session.memory.peek(watch.addr, watch.size) for watch in self._ranges]

    def answered(self, result: int | None) -> None:
        called, before = self._open.pop()
        if called and result is not None:
            called.result = described(self._session, result)
        # A model's stores do not pass through the processor.
        for watch, old, new in zip(self._ranges, before, self._contents(), strict=False):
            if old != new and watch.kind != "read":
                places = [at for at in range(len(new)) if old[at] != new[at]]
                data = new[places[0] : places[-1] + 1]
                self._hit(self._session.where or 0, "write", watch.addr + places[0], shorten(data.hex(), 130))

    def paused(self) -> None:
        if len(self.hits) >= MOST_HITS:
            self._spent += self._watching
            self._watching, self._ranges = [], []
        if self._spent:
            while self._spent:
                self._machine.forget(self._spent.pop())
            self._machine.retranslate()

    def restarted(self) -> None:
        for record in (self.calls, self.hits, self._frames, self._counts):
            record.clear()

    # Watchpoints

    def watch(self, watches: list[Watch], buffers: dict[str, range]) -> None:
        for watch in watches:
            if watch.argument is not None:
                if (buffer := buffers.get(f"arg{watch.argument}")) is None:
                    raise BinloupeError(Code.BAD_ARGUMENT, f"arg{watch.argument} is not a buffer.")
                watch = Watch(watch.kind, buffer.start, watch.size or len(buffer))
            if watch.kind == "at":
                self._watching.append(self._machine.on_instruction(watch.addr, self._passed))
            elif watch.kind != "register":
                self._ranges.append(watch)
                try:
                    self._watching += self._machine.on_access(
                        watch.addr, watch.size, partial(self._used, watch)
                    )
                except Fault as fault:
                    raise BinloupeError(Code.UNMAPPED, f"{fault}.") from None
        self._registers = {watch.register: self._cpu[watch.register] for watch in watches if watch.register}
        if self._registers:
            self._watching.append(self._machine.on_instruction(None, self._stepped))
        if watches:
            self._machine.retranslate()

    def _hit(self, source: int, access: str, addr: int | None, value: str) -> None:
        if len(self.hits) < MOST_HITS:
            self.hits.append(Hit(source, access, addr, value))
        elif access in ("at", "register"):
            self._machine.pause(self._cpu.without_mode(self._cpu.pc))

    def _used(self, watch: Watch, writes: bool, addr: int, size: int, value: int) -> None:
        access = "write" if writes else "read"
        if watch.kind in (access, "access") and len(self.hits) < MOST_HITS:
            data = (
                value.to_bytes(size, self._session.cpu.order)
                if writes
                else self._session.memory.peek(addr, size)
            )
            self._hit(self._cpu.without_mode(self._cpu.pc), access, addr, data.hex())

    def _passed(self, addr: int) -> None:
        values = ((name, self._cpu[name]) for name in self._cpu.general)
        shown = (f"{name}={described(self._session, value)}" for name, value in values if value)
        self._hit(addr, "at", None, " ".join(shown))

    def _stepped(self, addr: int) -> None:
        for name, old in self._registers.items():
            if (new := self._cpu[name]) != old:
                self._registers[name] = new
                self._hit(self._last or addr, "register", None, f"{name}={described(self._session, new)}")
        self._last = addr
