"""Runs one instruction as it is lifted and in Unicorn, from the same state. A branch comes with its delay slot."""

import random
import re
from contextlib import suppress
from importlib import import_module

import unicorn

from binloupe.arch import PROCESSORS
from binloupe.arch.powerpc import CONDITION_BITS
from binloupe.emulation.cpu import Cpu
from binloupe.formats.load import load
from binloupe.index.disassembler import BAD, decode
from binloupe.ir import floats
from binloupe.ir.evaluate import ones, signed
from binloupe.ir.lifting import lifter_of
from binloupe.ir.machine import Machine
from binloupe.model.image import LoadOptions

CODE, ASIDE, DATA, SIZE = 0x400000, 0x800000, 0x1000000, 0x40000
_EDGES = (0, 1, 2, 7, 31, 32, 0x7F, 0x80, 0xFF, 0x8000, 0x7FFFFFFF, -(1 << 31), -1, -2)
_REALS = (0.0, 1.5, 2.5, 77.25, 3.0, 1000.75)
_VECTOR = re.compile(r"v|x[xsv]|lx|stx|lv|stv|m[tf]vsr")
"""Unicorn cannot set those registers."""
_UNKEPT = re.compile(r"sc|sc[dw.].*|st[wdbh]cx\.|rdhwr|c[ft]c1|dcbz|[ls][wd][lr]|mfxer|mtxer")
"""They depend on state that the IR does not keep, or are lifted in pairs."""


def forms_in(path):
    """One instruction of each mnemonic and shape, with a few sets of operands."""
    image = load(path.read_bytes(), LoadOptions())
    arch, text, found = image.header.arch, image.section(".text"), {}
    slot = PROCESSORS[arch].encodings.delay_slot
    for one in decode(image.memory, arch, text.start, text.end):
        code = image.memory.read(one.addr, one.size)
        if slot and slot(image.memory.integer(one.addr, 4)):
            # It changes what the branch may have tested: addiu $v0, $v0, 1
            code += (0x24420001).to_bytes(4, arch.byte_order)
        key = one.mnemonic, re.sub(r"\w*\d\w*", "", one.operands), hash(one.constants) % 3
        if one.mnemonic != BAD and not _VECTOR.match(one.mnemonic) and not _UNKEPT.fullmatch(one.mnemonic):
            found.setdefault(key, (f"{one.mnemonic} {one.operands}", code))
    return image.header, list(found.values())


def _place(_uc, addr, access, entry, _data):
    """Wherever a branch leads, there is code to stop at."""
    is_elsewhere = access == unicorn.UC_MEM_FETCH and addr & ~0xFFF != CODE
    entry.paddr, entry.perms = ASIDE + addr % 0x1000 if is_elsewhere else addr, unicorn.UC_PROT_ALL
    return True


class Bench:
    def __init__(self, header):
        self.processor = processor = PROCESSORS[header.arch]
        self._order, self._lifter = header.arch.byte_order, lifter_of(processor)
        kind, mode = processor.engines.unicorn
        mode = getattr(unicorn, f"UC_MODE_{mode}") | unicorn.UC_MODE_BIG_ENDIAN * (
            self._order == "big" or kind == "PPC"
        )
        self._uc = uc = unicorn.Uc(getattr(unicorn, f"UC_ARCH_{kind}"), mode)
        if model := processor.engines.unicorn_model:
            uc.ctl_set_cpu_model(getattr(import_module(f"unicorn.{kind.lower()}_const"), f"UC_CPU_{model}"))
        uc.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)
        self._cpu, self._is_power = Cpu(uc, None, header), kind == "PPC"
        self._cpu.start_thread(DATA, 0)
        uc.mem_map(CODE, 0x1000)
        uc.mem_map(ASIDE, 0x1000)
        if processor.encodings.delay_slot:
            # Unicorn crashes on a long block, so they are full of `jr $ra; nop`.
            for start in (CODE, ASIDE):
                uc.mem_write(start, (0x03E00008).to_bytes(4, self._order).ljust(8, b"\0") * 0x200)
        uc.mem_map(DATA, 3 * SIZE)
        uc.mem_map(2 * DATA, 3 * SIZE)
        uc.hook_add(unicorn.UC_HOOK_BLOCK, lambda uc, addr, *_: addr not in (CODE, ASIDE) and uc.emu_stop())
        uc.hook_add(unicorn.UC_HOOK_TLB_FILL, _place)
        names = processor.lane_names or processor.vectors
        self._floats = {
            name: f"fpr{name[1:]}" if self._is_power else name.partition("_")[0] for name in names
        }
        self._aligned = ~1 if kind == "RISCV" else ~3
        self._clean = uc.context_save()

    def _state(self, text, seed):
        rng, word = random.Random(seed), self.processor.word
        is_access = "(" in text or re.match(r"(l|st)\w*x |amo", text)
        state = {}
        for name in self.processor.general:
            number = rng.choice([rng.choice(_EDGES), signed(rng.getrandbits(32), 4), rng.getrandbits(5)])
            # 64-bit MIPS leaves open what an instruction for words makes of anything wider.
            is_wide = seed % 2 and (not self.processor.encodings.delay_slot or text[0] == "d")
            number = rng.getrandbits(64) if is_wide and rng.random() < 0.5 else number
            state[name] = DATA + SIZE + 8 * rng.randrange(100) if is_access else number & ones(word)
        if self.processor.encodings.delay_slot and text[0] == "j":
            # An odd target would be MIPS16.
            state = {name: value & ~3 for name, value in state.items()}
        if self._is_power:
            state |= {name: rng.getrandbits(1) for name in (*CONDITION_BITS, "xer_ca")}
        size = (
            4 if re.search(r"\.s( |\.[wl])(?<!cvt\.s\.[wl])|cvt\.\w+\.s ", text) and ".s.d" not in text else 8
        )
        for name in self._floats:
            state[name] = floats.from_python(
                rng.choice(_REALS) * (-1 if seed % 2 and "u" not in text[3:9] else 1), size
            )
        return state, size

    def _emulated(self, code, state, size):
        uc, cpu = self._uc, self._cpu
        uc.context_restore(self._clean)
        uc.mem_write(CODE, code)
        uc.ctl_flush_tb()
        for name in self.processor.general:
            cpu[name] = state[name]
        for name, own in self._floats.items():
            cpu.set_bits(own, state[name] | (ones(4) << 32) * (size == 4 and name[1] in "ast"))
        if self._is_power:
            cpu["cr"] = sum(state[name] << 31 - n for n, name in enumerate(CONDITION_BITS))
            self._aside(0x7C0103A6, state["xer_ca"] << 29)  # mtxer r0
        written = {}
        hook = uc.hook_add(unicorn.UC_HOOK_MEM_WRITE, lambda _uc, _, addr, n, *__: written.update({addr: n}))
        try:
            uc.emu_start(CODE, CODE + len(code))
        except unicorn.UcError:
            return None
        finally:
            uc.hook_del(hook)
        found = {name: cpu[name] & cpu.mask for name in self.processor.general}
        # On MIPS, Unicorn leaves the counter at the start of a block that ran to the end.
        found["pc"] = CODE + len(code) if cpu.pc == CODE else cpu.pc & cpu.mask & self._aligned
        found |= {name: cpu.get_bits(own) for name, own in self._floats.items()}
        if self._is_power:
            found |= {name: cpu["cr"] >> 31 - n & 1 for n, name in enumerate(CONDITION_BITS)}
            found["xer_ca"] = self._aside(0x7C0102A6, 0) >> 29 & 1  # mfxer r0
        stored = {
            at: byte for addr, n in written.items() for at, byte in enumerate(uc.mem_read(addr, n), addr)
        }
        return found, stored

    def _aside(self, word, value):
        """Unicorn's own view of that register lacks the carry."""
        cpu = self._cpu
        kept, cpu["r0"] = cpu["r0"], value
        self._uc.mem_write(ASIDE, word.to_bytes(4, self._order))
        self._uc.ctl_remove_cache(ASIDE, ASIDE + 4)
        self._uc.emu_start(ASIDE, ASIDE + 4)
        value, cpu["r0"] = cpu["r0"], kept
        return value

    def _lifted(self, pieces, state):
        machine, registers = Machine(), self._lifter.registers
        machine.values |= {registers.cell(name): value for name, value in state.items()}
        machine.values |= dict.fromkeys(registers.threads, DATA)
        machine.sources |= dict.fromkeys(machine.values)
        target, self._written = pieces[0], {}
        while not isinstance(piece := target, int):
            if piece.ending in ("system", "stop"):
                return None
            target = machine.run(piece, self)
            if piece.ending in ("jump", "branch"):
                target = piece.targets[piece.ending == "branch" and not target]
        return {name: int(machine.values[registers.cell(name)]) for name in state} | {
            "pc": target & self._aligned
        }, self._written

    def load(self, addr, size):
        return int.from_bytes(self._uc.mem_read(addr, size), self._order), None

    def store(self, addr, size, value, _):
        self._written |= dict(enumerate(int(value).to_bytes(size, self._order), addr))

    def differences(self, text, code, seed):
        """Each register that ends otherwise, with Unicorn's value and ours. None if it cannot be compared."""
        pieces = self._lifter.lift(code, CODE, lambda _: len(code))
        if any(step.op in ("Opaque", "Intrinsic") for piece in pieces for step in piece.steps):
            return None
        state, size = self._state(text, seed)
        filling = (
            floats.from_python(2.5, 8).to_bytes(8, self._order)
            if "f" in text[:3]
            else bytes(range(0x78, 0x88))
        )
        for start in (DATA, 2 * DATA + SIZE):
            self._uc.mem_write(start, filling * (2 * SIZE // len(filling)))
        with suppress(ZeroDivisionError, unicorn.UcError):
            ours = self._lifted(pieces, state)
            if ours and ours[0]["pc"] != CODE and (theirs := self._emulated(code, state, size)):
                found = {
                    name: (hex(value), hex(ours[0][name]))
                    for name, value in theirs[0].items()
                    if not self._are_alike(name, value, ours[0][name], text)
                }
                return found | ({} if theirs[1] == ours[1] else {"memory": (theirs[1], ours[1])})
        return None

    def _are_alike(self, name, theirs, ours, text):
        if name not in self._floats:
            return theirs == ours or (name in ("hi", "lo") and text.startswith("mul "))
        # What lies above a single is not defined, nor are the bits of a NaN.
        size = (
            4 if re.search(r"\.[sw]\b|[lm][wt]c1|flw|fctiw", text) and not re.match(r"f?cvt\.d", text) else 8
        )
        pair = theirs & ones(size), ours & ones(size)
        is_boxed = theirs >> 32 == ones(4) and theirs & ones(4) == ours
        return pair[0] == pair[1] or is_boxed or all(floats.is_nan(side, size) for side in pair)


def faults(header, samples, seeds=range(4)):
    """Also how many of them could be compared."""
    bench, found, compared = Bench(header), {}, 0
    for text, code in samples:
        results = [bench.differences(text, code, seed) for seed in seeds]
        compared += any(result is not None for result in results)
        if any(results):
            found[text] = next(filter(None, results))
    return found, compared
