"""A loaded program: the input of the indexer."""

from dataclasses import dataclass, field

from msgspec import structs

from binloupe.formats.memory import Memory
from binloupe.formats.permissions import flags_of
from binloupe.model.debug import DebugLink, DebugSource
from binloupe.model.image import EntryPoint, Export, Header, Import, Region, Symbol
from binloupe.model.index import Overrides


@dataclass
class Image:
    header: Header
    memory: Memory
    """With relocations applied at the linked base. Import slots keep what the file has in them."""
    sections: list[Region] = field(default_factory=list)
    symbols: list[Symbol] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    exports: list[Export] = field(default_factory=list)
    entry_points: list[EntryPoint] = field(default_factory=list)
    pointers: dict[int, int] = field(default_factory=dict)
    """The place and value of each absolute address that a relocation names, Thumb bit and all."""
    built_addresses: set[int] = field(default_factory=set)
    """Absolute addresses that relocations spread over instructions, such as `movw` and `movt`."""
    resolvers: set[int] = field(default_factory=set)
    """Functions that the loader calls to choose another (GNU IFUNC). A call that names one goes to its choice."""
    relocatable: bool = False
    """Whether `pointers` is complete. If not, addresses in code and data have to be guessed."""
    tables: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Address and size of tables that the headers point to: `eh_frame_hdr`, `arm_exidx`, `got`, `lazy` (ELF);
    `exception`, `load_config` (PE); `vectors` (Cortex-M)."""
    bookkeeping: list[int] = field(default_factory=list)
    """Where the linker's own tables start, in a format that mixes them with the program's data."""
    declared_starts: list[int] = field(default_factory=list)
    """Function starts that the headers list, Thumb bit and all: Mach-O's table, PE's guard and SEH tables."""
    mapping: list[tuple[int, str]] = field(default_factory=list)
    """Where Arm code (`a`, `x`), Thumb code (`t`) and data (`d`) begin, if the file says."""
    copied: list[tuple[int, int]] = field(default_factory=list)
    """The ranges that are copied to RAM. Code in them runs there, not here."""
    debug_link: DebugLink = field(default_factory=DebugLink)
    debug: DebugSource | None = None
    warnings: list[str] = field(default_factory=list)

    overrides: Overrides = field(default_factory=Overrides)

    def override(self, overrides: Overrides) -> None:
        """Apply the user's patches, and keep the rest for the indexer."""
        self.overrides = overrides
        size = self.memory.pointer_size
        before = self._permissions() if overrides.patches else {}
        for addr, data in overrides.patches:
            for offset, byte in enumerate(data):
                self.memory.write_integer(addr + offset, byte, 1)
            for place in self.pointers.keys() & range(addr - size + 1, addr + len(data)):
                self.pointers[place] = self.memory.pointer(place) or 0
        for start, perms in self._permissions().items() - before.items() if before else ():
            if segment := self.memory.segment_at(start):
                for regions in (self.memory.segments, self.sections):
                    regions[:] = [_allowed(region, segment, perms) for region in regions]

    def _permissions(self) -> dict[int, str]:
        found = flags_of(self.header, self.memory)
        return {flags.segment: flags.spelled(self.memory.integer(flags.addr, 1) or 0) for flags in found}

    def twin(self, sections: list[Region]) -> "Image":
        """An empty image at the same addresses, for what a debug file says of this one."""
        return Image(self.header, self.memory, sections)

    def section(self, name: str) -> Region | None:
        return next((section for section in self.sections if section.name == name), None)


def _allowed(region: Region, segment: Region, perms: str) -> Region:
    """Tables that share a segment with code do not become code when the segment only becomes writable."""
    if region.perms == "---" or not segment.start <= region.start < segment.end:
        return region
    return structs.replace(
        region, perms=perms[:2] + (region.perms if perms[2] == segment.perms[2] else perms)[2]
    )
