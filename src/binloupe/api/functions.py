"""Functions, and the collection of them."""

from collections.abc import Iterator

from binloupe.api.session import Session
from binloupe.api.values import Block, Instruction, Reference, String, Variable
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import FunctionKind
from binloupe.queries.listing import Body
from binloupe.queries.pseudocode import pseudocode_of
from binloupe.queries.targets import find_function
from binloupe.queries.xrefs import neighbours, strings_of
from binloupe.store.program import StoredFunction

_NOT_THERE = (Code.UNKNOWN_TARGET, Code.UNMAPPED, Code.NOT_A_FUNCTION)


class NoSuchFunction(BinloupeError, KeyError):
    """Both what a mapping raises and what binloupe does."""


class Function:
    """A view of one function. It always shows the latest annotations, whoever made them."""

    def __init__(self, binary: Session, addr: int) -> None:
        self.binary = binary
        self.addr = addr

    def __repr__(self) -> str:
        return f"<Function {self.name} at {self.addr:#x}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and (other.binary.id, other.addr) == (self.binary.id, self.addr)

    def __hash__(self) -> int:
        return hash((self.binary.id, self.addr))

    @property
    def _stored(self) -> StoredFunction:
        if found := self.binary._reader().program.function(self.addr):
            return found
        raise NoSuchFunction(Code.NOT_A_FUNCTION, f"No function starts at {self.addr:#x} any more.")

    @property
    def name(self) -> str:
        return self._stored.name or f"sub_{self.addr:x}"

    @property
    def size(self) -> int:
        return self._stored.size

    @property
    def kind(self) -> FunctionKind:
        return self._stored.kind

    @property
    def source(self) -> str:
        """How it was found."""
        return self._stored.source

    @property
    def complexity(self) -> int:
        return self._stored.complexity

    @property
    def noreturn(self) -> bool:
        return self._stored.noreturn

    @property
    def blocks(self) -> list[Block]:
        return self.binary._reader().program.blocks(self.addr)

    @property
    def instructions(self) -> list[Instruction]:
        """Its own and its fragments'."""
        return [place.instruction for place in Body(self.binary._reader().program, self._stored)]

    @property
    def strings(self) -> list[String]:
        return strings_of(self.binary._reader().program, self.addr)

    @property
    def references(self) -> list[Reference]:
        """Everything that refers to it."""
        return self.binary.xrefs_to(self.addr)

    @property
    def callers(self) -> list["Function"]:
        return self._neighbours(outward=False)

    @property
    def callees(self) -> list["Function"]:
        """The functions of this file that it calls. Imports are in `imports`."""
        return self._neighbours(outward=True)

    @property
    def imports(self) -> list[str]:
        """The names of the imports that it calls."""
        reader = self.binary._reader()
        slots = reader.program.import_slots
        return [
            slots[addr].name for addr in neighbours(reader.program, self.addr, outward=True) if addr in slots
        ]

    def _neighbours(self, *, outward: bool) -> list["Function"]:
        reader = self.binary._reader()
        found = neighbours(reader.program, self.addr, outward=outward)
        calls = (
            addr for addr, kind in found.items() if kind == "call" and addr not in reader.program.import_slots
        )
        return [Function(self.binary, addr) for addr in calls]

    @property
    def variables(self) -> list[Variable]:
        """Its arguments and locals, which takes a decompilation."""
        return pseudocode_of(self.binary._reader(), self._stored).variables

    @property
    def prototype(self) -> str:
        return pseudocode_of(self.binary._reader(), self._stored).prototype

    def decompile(self, *, addresses: bool = False, time_limit: float = 0) -> str:
        """The function as C."""
        code: str = self.binary.run(
            "decompile", target=self.addr, addresses=addresses, time_limit=time_limit
        ).code
        return code

    def disassemble(self) -> str:
        code: str = self.binary.run("disassemble", target=self.addr).code
        return code

    def rename(self, name: str, *, variable: str = "") -> None:
        """Rename the function, or one of its variables."""
        self.binary.rename(self.addr, name, variable=variable)

    def comment(self, text: str) -> None:
        self.binary.comment(self.addr, text)

    def set_type(self, c_type: str, *, variable: str = "") -> None:
        """Give the function its prototype, or one of its variables its type."""
        self.binary.set_type(self.addr, c_type, variable=variable)

    def make_struct(self, variable: str, name: str) -> None:
        """Declare a struct from how a variable is used here and where it is passed, and give it that type."""
        self.binary._edit("struct", target=self.addr, value=name, variable=variable)


class Functions:
    """Iterates in address order. Index it by name, or by any address inside a function."""

    def __init__(self, binary: Session) -> None:
        self._binary = binary

    def __len__(self) -> int:
        return self._binary._reader().program.summary.functions

    def __iter__(self) -> Iterator[Function]:
        return (Function(self._binary, found.addr) for found in self._binary._reader().program.functions())

    def __getitem__(self, target: str | int) -> Function:
        try:
            found = find_function(self._binary._reader(), hex(target) if isinstance(target, int) else target)
        except BinloupeError as error:
            if error.code in _NOT_THERE:
                raise NoSuchFunction(error.code, error.message, error.hint) from None
            raise
        return Function(self._binary, found.addr)

    def __contains__(self, target: str | int | Function) -> bool:
        return self.get(target.addr if isinstance(target, Function) else target) is not None

    def get(self, target: str | int) -> Function | None:
        try:
            return self[target]
        except NoSuchFunction:
            return None

    def __repr__(self) -> str:
        return f"<{len(self)} functions of {self._binary.path.name}>"
