"""What addresses are called."""

from binloupe.model.index import Function
from binloupe.model.text import quoted, safe_name, shorten
from binloupe.queries.resolved import Pointers
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.program import Name, Program

_STRING_PREVIEW = 120


class Names:
    """Lives for one call, so what it remembers cannot go stale."""

    def __init__(self, program: AnnotatedProgram, pointers: Pointers) -> None:
        self._program, self.pointers = program, pointers
        self._exact: dict[int, str | None] = {}

    def of_function(self, function: Function) -> str:
        return safe_name(function.name) if function.name else f"sub_{function.addr:x}"

    def at(self, addr: int) -> str | None:
        """The name of exactly this address. Every function has one."""
        if addr not in self._exact:
            if function := self._program.function(addr):
                self._exact[addr] = self.of_function(function)
            else:
                name = self._program.name_at(addr)
                self._exact[addr] = safe_name(name.name) if name else self.pointers.name_of(addr)
        return self._exact[addr]

    def around(self, addr: int) -> str | None:
        """The name of an address, or of what holds it: `table+0x10`, or with a type `table[1].owner`."""
        if exact := self.at(addr):
            return exact
        holder = self._program.function_at(addr) or self._program.name_around(addr)
        if holder is None:
            return None
        if isinstance(holder, Name) and (kind := self._program.annotations.get("type", holder.addr)):
            return f"{self.at(holder.addr)}{self._program.types.path(kind, addr - holder.addr)}"
        return f"{self.at(holder.addr)}{addr - holder.addr:+#x}"

    def text_at(self, addr: int) -> str | None:
        """The string that a pointer to this address reads."""
        string = self._program.string_at(addr)
        if string is None:
            return None
        encoding = "utf-16-le" if string.kind == "utf-16" else "utf-8"
        return string.text.encode(encoding)[addr - string.addr :].decode(encoding, "ignore")

    def describe(self, addr: int) -> str | None:
        """The most telling short label: a name, a quoted string or both."""
        name, text = self.around(addr), self.text_at(addr)
        preview = text and quoted(shorten(text, _STRING_PREVIEW))
        return " ".join(filter(None, (name, preview))) or None


def main_function(program: Program) -> int | None:
    """Where the program's own code begins."""
    for name in ("main.main", "WinMain", "wWinMain", "main", "wmain", "DllMain"):
        for found in program.named(name):
            if (function := program.function(found.addr)) and function.kind != "thunk":
                return found.addr
    return None
