"""The program as one decompilation sees it: its registers, and addresses for what lies outside the file."""

from itertools import pairwise

from binloupe.engines.angr.abi import abi_of
from binloupe.engines.angr.given import Given
from binloupe.model.c_types import TypeHints
from binloupe.model.image import Arch, Import
from binloupe.store.program import Program

_OUTSIDE_SIZE = 1 << 26
_STUBS_SIZE = 1 << 20
_STRIDE = 0x1000
_OFFSET_TABLES = (".got", ".got.plt", "__got", "__auth_got")


class Machine:
    def __init__(self, program: Program, hints: TypeHints) -> None:
        self.program = program
        self.abi = abi_of(program.header)
        self.arch = self.abi.processor()
        self.given = Given(program.header, hints, self.arch)
        self.is_arm32 = program.header.arch in (Arch.ARM, Arch.THUMB)
        if self.abi.float_result:
            self.arch.fp_ret_offset = self.arch.registers[self.abi.float_result][0]
        self.register_names = self._register_names()
        """The registers worth following, by their offset in VEX's state."""
        self.outside = self._unused_range()
        self._next_stub = self.outside.start
        self._externals: list[Import | str] = []
        self._external_addrs: dict[int | str | None, int] = {}

    def _register_names(self) -> dict[int, str]:
        arch = self.arch
        names = {r.vex_offset: r.name for r in arch.register_list if r.general_purpose}
        names |= {arch.registers[name][0]: name for name in (*self.abi.volatile, *self.abi.system_call)}
        names |= {arch.bp_offset: "bp", arch.sp_offset: "sp"}
        return {offset: name for offset, name in names.items() if offset not in (None, arch.ip_offset)}

    def register_holding(self, offset: int) -> str:
        """The name of the whole register that holds a byte of VEX's state."""
        registers = (r for r in self.arch.register_list if r.vex_offset is not None)
        return next((str(r.name) for r in registers if 0 <= offset - r.vex_offset < r.size), "")

    def _unused_range(self) -> range:
        """The highest gap next to the program: low addresses would be mistaken for numbers."""
        edges = [0, *(e for s in self.program.memory.segments for e in (s.start, s.end)), 1 << self.arch.bits]
        gaps = list(pairwise(edges))[::2]
        start = next((a for a, b in reversed(gaps) if b - a > 8 * _OUTSIDE_SIZE), 0)
        # An odd-looking offset, so that no mask or limit in the code falls in the range by chance.
        start = (start + 5 * _OUTSIDE_SIZE + 0x35A000) & -_STRIDE
        return range(start, start + _OUTSIDE_SIZE)

    def new_stub(self) -> int:
        """An address for a block that stands for part of an instruction."""
        self._next_stub += 4
        return self._next_stub

    def external(self, thing: Import | str) -> int:
        """An address for an import, or for the C text of an intrinsic."""
        key = thing if isinstance(thing, str) else thing.addr
        if key not in self._external_addrs:
            self._external_addrs[key] = self.outside.start + _STUBS_SIZE + _STRIDE * len(self._externals)
            self._externals.append(thing)
        return self._external_addrs[key]

    def external_at(self, addr: int) -> tuple[Import | str, int] | None:
        """What `external` put at an address, and the offset into it."""
        number, offset = divmod(addr - self.outside.start - _STUBS_SIZE, _STRIDE)
        return (self._externals[number], offset) if 0 <= number < len(self._externals) else None

    def code_address(self, addr: int) -> int:
        """Without the Thumb bit, which VEX and angr keep."""
        return addr & ~1 if self.is_arm32 else addr

    def constant_at(self, addr: int, size: int) -> int | None:
        """What a load gives, if it only serves to form an address: an import slot or a literal pool."""
        program = self.program
        value = program.memory.integer(addr, size)
        if value is None or size != self.abi.word:
            return None
        if slot := program.import_slots.get(addr):
            return self.external(slot)
        region = program.section_at(addr)
        if region is None:
            return None
        if self.is_arm32 and region.executable:
            return value
        is_fixed = region.name in _OFFSET_TABLES or not region.writable
        return value if is_fixed and value >= _STRIDE and value in program.memory else None
