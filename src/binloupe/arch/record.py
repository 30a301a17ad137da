"""What binloupe knows of a processor and of its calling conventions. Registers have SLEIGH's names, in lower case."""

from collections.abc import Container, Iterable, Mapping
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from binloupe.arch.facts import DataModel, Emulation, Encodings, Engines, Files, Tracing
from binloupe.model.image import Arch

T = TypeVar("T")


class Place(NamedTuple):
    """Where a value, or a part of one, is passed."""

    register: str
    """Empty for the stack."""
    size: int
    offset: int = 0
    """From the stack pointer at the callee's entry."""

    def __str__(self) -> str:
        return self.register or f"stack+{self.offset:#x}"


class Shape(NamedTuple):
    """As much of a type as decides where it is passed."""

    size: int
    alignment: int
    floats: tuple[tuple[int, int], ...] = ()
    """The offset and size of each floating-point member."""
    integers: tuple[tuple[int, int], ...] = ()
    is_record: bool = False


class VaList(NamedTuple):
    """A `va_list` that is a structure, because variadic arguments wait in registers too. Offsets into it."""

    size: int
    stack: int
    integers: int
    floats: int
    integer_position: int
    float_position: int
    counts_up: bool
    """Both pointers are to the start of one area. If not, each is to the end of its own, and positions are negative."""


class Convention(Struct, frozen=True, kw_only=True):
    name: str
    word: int
    integers: tuple[str, ...]
    floats: tuple[str, ...] = ()
    singles: tuple[str, ...] = ()
    """Where each register of `floats` holds two single-precision arguments."""
    results: tuple[str, ...]
    float_results: tuple[str, ...] = ()
    preserved: tuple[str, ...]
    first_stack: int = 0
    callee_pops: bool = False
    positional: bool = False
    """The nth argument takes the nth register of its class, and leaves the other class's unused."""
    shadows: Literal["", "all", "leading"] = ""
    """A float leaves unused the general registers that it would fill. `leading`: none follows an integer in its own."""
    even_pairs: bool = False
    """A value of two words starts at an even register, or at a multiple of its size."""
    variadic: Literal["same", "stack", "integers"] = "same"
    """Where the variadic arguments go."""
    records: Literal[
        "stack", "classified", "small", "homogeneous", "words", "split", "flattened", "pointer"
    ] = "stack"
    """Which rules structures follow. See `_pieces`."""
    largest_result: int = 0
    """A larger structure is returned through a pointer that the caller passes."""
    wide_floats: Literal["whole", "halves", "words"] = "whole"
    """How a floating-point number of more than eight bytes travels."""
    widens_floats: bool = False
    """A `float` is a `double` while it is in a register."""
    extends_to_word: Literal["", "by type", "signed"] = ""
    """How a narrow number fills the whole of its register. `signed`: even an `unsigned int` as if it had a sign."""
    is_big_endian: bool = False
    own_address: str = ""
    """The register that holds a function's address as it starts."""
    exception: tuple[str, ...] = ()
    """Where a handler finds the exception and the number of its catch, if not where results are."""
    reloads_global_pointer: bool = False
    """A caller keeps it on the stack, and loads it again after each call."""
    has_descriptors: bool = False
    """A pointer to a function leads to the address of its code, and to its global pointer."""
    result_pointer: str = ""
    """That pointer's register, if it is not the first argument."""
    float_count: str = ""
    """Tells a variadic function how many of `floats` are used."""
    float_flag: str = ""
    """Or whether any is."""
    va_list: VaList | None = None
    private: tuple[str, ...] = ()
    """More registers, in which compilers pass the arguments of functions that only their own code calls."""
    attribute: str = ""
    """What gcc calls it."""
    threads: Mapping[str, str] = {}
    zeros: tuple[str, ...] = ()
    """Registers that it keeps for a thread's own data, and at zero, beyond those of the processor."""
    has_tuples: bool = False
    """Any number of `results` may be used, and no register but `preserved` outlives any call."""

    def arguments(self, shapes: Iterable[Shape], fixed: int) -> list[tuple[Place, ...]]:
        """The places of each argument, the low part first. Those past `fixed` are variadic."""
        allocation = _Allocation(self)
        return [allocation.take(shape, position >= fixed) for position, shape in enumerate(shapes)]

    def result(self, shape: Shape) -> tuple[Place, ...] | None:
        """None if it is returned through a pointer."""
        is_whole = shape.size <= 8 or self.wide_floats == "whole"
        if not shape.is_record and shape.floats and self.float_results and is_whole:
            return (
                Place(
                    self.singles[0] if self.singles and shape.size == 4 else self.float_results[0], shape.size
                ),
            )
        pieces = _pieces(self, shape, floats=bool(self.float_results))
        if pieces is None or (shape.is_record and shape.size > self.largest_result and not pieces[0][0]):
            return None
        singles = self.singles and pieces[0][1] == 4
        free = iter(self.results), iter(self.singles if singles else self.float_results)
        if sum(is_float for is_float, _ in pieces) > len(self.singles if singles else self.float_results):
            return None
        return self.low_first([Place(next(free[is_float]), size) for is_float, size in pieces])

    def extension(self, size: int, *, is_signed: bool) -> str:
        return "SExt" if is_signed or (size == 4 and self.extends_to_word == "signed") else "ZExt"

    def low_first(self, places: list[T]) -> tuple[T, ...]:
        """From the order that the parts of a value have in memory."""
        return tuple(places[::-1] if self.is_big_endian else places)

    def merged(self, integers: Iterable[str], floats: Mapping[str, int], used: Container[str]) -> list[str]:
        """Registers in the order of their arguments, less those in the shadow of `floats`, which has their sizes."""
        found: list[str] = []
        free, waiting = list(integers), list(floats)
        while free or waiting:
            skipped = -(-floats[waiting[0]] // self.word) if waiting else 0
            skipped += skipped > 1 and len(found) == 1 and floats.get(found[0]) == self.word
            is_free = self.shadows == "leading" or not any(name in used for name in free[:skipped])
            if waiting and (not free or (self.shadows and is_free)):
                found.append(waiting.pop(0))
                del free[:skipped]
            else:
                found.append(free.pop(0))
        return found

    def is_passed_by_pointer(self, shape: Shape) -> bool:
        by_copy = self.records in ("small", "homogeneous", "flattened", "pointer")
        is_large = shape.is_record or (self.records == "flattened" and shape.size > 2 * self.word)
        return is_large and by_copy and _pieces(self, shape, floats=bool(self.floats)) is None


def _pieces(convention: Convention, shape: Shape, *, floats: bool) -> list[tuple[bool, int]] | None:
    """Whether each part that takes a register is a float, and its size. None if it takes no registers."""
    word, rules = convention.word, convention.records
    words = [(False, min(word, shape.size - start)) for start in range(0, shape.size, word)]
    if not shape.is_record:
        if shape.floats and floats and shape.size > 8 and convention.wide_floats == "halves":
            return [(True, 8)] * (shape.size // 8)
        if shape.floats and floats and (shape.size <= 8 or convention.wide_floats == "whole"):
            return None if rules == "classified" and shape.size == 10 else [(True, shape.size)]
        return None if rules == "flattened" and shape.size > 2 * word else words
    if rules in ("split", "pointer"):
        return words if rules == "split" else None
    members = sorted([(at, True, n) for at, n in shape.floats] + [(at, False, n) for at, n in shape.integers])
    is_packed = sum(size for *_, size in members) == shape.size and all(size <= 8 for *_, size in members)
    if rules == "flattened" and floats and shape.floats and len(members) <= 2 and is_packed:
        return [(is_float, size) for _, is_float, size in members]
    sizes = {size for _, size in shape.floats}
    is_uniform = floats and not shape.integers and len(sizes) == 1 and len(shape.floats) <= 4
    if rules in ("homogeneous", "words") and is_uniform:
        return [(True, size) for _, size in shape.floats]
    if rules == "classified" and shape.size <= 2 * word:
        taken = {offset // word for offset, _ in shape.integers}
        return [(position not in taken, size) for position, (_, size) in enumerate(words)]
    if rules in ("small", "stack"):
        return words if shape.size in (1, 2, 4, 8) else None
    return words if rules == "words" or shape.size <= 2 * word else None


class _Allocation:
    def __init__(self, convention: Convention) -> None:
        self._convention = convention
        self._integers = list(convention.integers)
        self._floats = list(convention.floats)
        self._spare_single = ""
        self._stack = convention.first_stack

    def take(self, shape: Shape, is_variadic: bool) -> tuple[Place, ...]:
        convention, word = self._convention, self._convention.word
        if convention.is_passed_by_pointer(shape):
            shape = Shape(word, word)
        floats = bool(convention.floats) and not (is_variadic and convention.variadic == "integers")
        if convention.shadows == "leading" or convention.records == "flattened":
            floats &= bool(self._floats)
        pieces = _pieces(convention, shape, floats=floats)
        is_stacked = convention.records == "stack" and (shape.is_record or shape.floats or shape.size > word)
        if pieces is None or is_stacked or (is_variadic and convention.variadic == "stack"):
            return (self._on_stack(shape.size, shape.alignment),)
        wanted = sum(not is_float for is_float, _ in pieces)
        is_paired = convention.even_pairs or (is_variadic and convention.records == "flattened")
        if (wanted or convention.shadows) and is_paired and shape.alignment > word:
            self._floats = self._floats[len(self._integers) % 2 * convention.positional :]
            del self._integers[: len(self._integers) % 2]
        if wanted and convention.shadows == "leading":
            self._floats.clear()
        if convention.records in ("words", "split", "flattened") and 0 < len(self._integers) < wanted:
            split = [Place(name, word) for name in self._integers]
            self._integers.clear()
            return convention.low_first([*split, self._on_stack(shape.size - word * len(split), word)])
        room = len(self._floats) + bool(self._spare_single and shape.size == 4)
        if wanted > len(self._integers) or len(pieces) - wanted > room:
            return (self._on_stack(shape.size, shape.alignment),)
        return convention.low_first([self._in_register(*piece) for piece in pieces])

    def _in_register(self, is_float: bool, size: int) -> Place:
        convention = self._convention
        if is_float and convention.singles and size == 4:
            name, self._spare_single = self._spare_single, ""
            if not name:
                position = 2 * convention.floats.index(self._floats.pop(0))
                name, self._spare_single = convention.singles[position : position + 2]
            return Place(name, size)
        own, other = (self._floats, self._integers) if is_float else (self._integers, self._floats)
        del other[: convention.positional]
        for _ in range(0, size if is_float and convention.shadows else 0, convention.word):
            if not self._integers:
                self._stack += convention.word
            del self._integers[:1]
        return Place(own.pop(0), size)

    def _on_stack(self, size: int, alignment: int) -> Place:
        convention = self._convention
        step = max(convention.word, alignment if convention.even_pairs or convention.word == 8 else 0)
        start = self._stack + -(self._stack - convention.first_stack) % step
        self._stack = start + size + -size % convention.word
        return Place("", size, start + max(convention.word - size, 0) * convention.is_big_endian)


class Processor(Struct, frozen=True, kw_only=True):
    name: Arch
    mode_name: Arch | None = None
    """The same processor, for a program whose code has `mode_bit` unless it is shown not to."""
    spellings: Mapping[str, Arch]
    """Other names that users give it."""
    family: str
    """The key to code that only some processors share, such as a decoder. `pcode` needs none of its own."""
    word: int
    language: str
    """SLEIGH's."""
    mode_language: str = ""
    """The same for code whose address has `mode_bit` set."""
    semantics: str = ""
    """The module in `ir/processors` that corrects and completes SLEIGH's description."""
    general: tuple[str, ...]
    clears_high_half: bool = False
    """Writing the low half of one of those does so."""
    vectors: tuple[str, ...] = ()
    """Floating-point and vector registers. They are followed in lanes of eight bytes."""
    vector_size: int = 16
    lane_names: tuple[str, ...] = ()
    """Registers that are lanes of those, if the conventions do not name them all."""
    low_parts: Mapping[str, tuple[str, int]] = {}
    """Other names for the start of one of those, each with that register and its own size."""
    invented: Mapping[str, int] = {}
    """Registers that SLEIGH lacks, each with its size, or zero for a word."""
    whole: tuple[str, ...] = ()
    """Other registers that hold a program's values."""
    flags: tuple[str, ...] = ()
    flag_bits: Mapping[str, int] = {}
    """Where each is in the word that holds them all."""
    division_traps: bool = False
    """If not, a division by zero gives zero."""
    aliases: Mapping[str, str] = {}
    """SLEIGH's name for each register that the emulator calls otherwise."""
    resting: Mapping[str, int] = {}
    """Registers that have a known value at every call and return."""
    threads: Mapping[str, str] = {}
    """Registers that point at a thread's own data, each with the name that pseudocode gives it."""
    teb: str = ""
    """The register that points at Windows' block for the thread."""
    thread_register: str
    """The emulator's name for the one that the C library uses."""
    stack_guards: tuple[tuple[str, int], ...] = ()
    """Where in that data the stack guard is."""
    scratch: tuple[str, ...] = ()
    """How the names start of registers that mean nothing once an instruction is over."""
    stack_pointer: str
    link: str = ""
    """Holds the return address, which is otherwise pushed."""
    global_pointer: str = ""
    probe_size: str = ""
    """Where a stack probe is told how much room is wanted."""
    mode_bit: int = 0
    """The bit of a pointer to code that says which instruction set it is in."""
    literal_pools: bool = False
    conventions: Mapping[str, Convention]
    """By name. The name of a system gives its usual one, and `""` that of all others."""
    system_calls: Mapping[str, tuple[str, ...]]
    """By system: the register of the number, then those of the arguments. The result is the convention's."""
    encodings: Encodings
    tracing: Tracing | None = None
    files: Files
    data_model: DataModel
    engines: Engines
    emulation: Emulation

    def convention(self, system: str) -> Convention:
        return self.conventions.get(system) or self.conventions[""]

    def system_call(self, system: str) -> tuple[str, ...]:
        return self.system_calls.get(system) or self.system_calls[""]

    @property
    def passing(self) -> dict[str, tuple[str, int]]:
        """Each name that a prototype may put a value in, with the whole register and the most bytes."""
        found = {name: (name, self.word) for name in self.general if name != self.stack_pointer}
        return found | {name: (name, 8) for name in self.vectors} | dict(self.low_parts)

    @property
    def callees_may_pop(self) -> bool:
        return any(convention.callee_pops for convention in self.conventions.values())

    @property
    def return_address(self) -> int:
        """The bytes that a call pushes."""
        return 0 if self.link else self.word


def big_endian(processor: Processor, name: Arch, *spellings: str) -> Processor:
    return replace(
        processor,
        name=name,
        spellings=dict.fromkeys(spellings, name),
        language=processor.language.replace(":LE:", ":BE:"),
        conventions={key: replace(each, is_big_endian=True) for key, each in processor.conventions.items()},
        encodings=replace(
            processor.encodings, no_ops=tuple(code[::-1] for code in processor.encodings.no_ops)
        ),
    )


def numbered(prefix: str, start: int, stop: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(start, stop))
