"""Findings that follow from how a file is laid out, and from the scans of it."""

from collections.abc import Iterator

from binloupe.analysis.triage.findings import Finding
from binloupe.model.image import Region
from binloupe.model.survey import Detail
from binloupe.model.text import quoted, shorten
from binloupe.store.program import Program

_RANDOM = 7.2
"""Bits a byte. Machine code stays under 7; compressed and encrypted data come near 8."""
_SMALLEST_PAYLOAD = 1024
_DISTINCT_IN_RANDOM = 240
"""A kilobyte of random bytes has about 251 of the 256 values."""
_FEW_IMPORTS = 70
_MAKE_CODE = {"VirtualAlloc", "NtAllocateVirtualMemory", "mprotect", "memfd_create"}
_MAY_MAKE_CODE = {"VirtualProtect", "NtProtectVirtualMemory", "mmap", "mmap64"}
"""Runtimes import these too, so they count only in a function that handles the payload."""
_PROGRAMS = ("pe", "elf", "macho")


def place_of(program: Program, detail: Detail) -> str | None:
    """A target that leads to it."""
    addr = detail.addr
    if addr is None and detail.offset is not None:
        addr = program.memory.address_of_offset(detail.offset)
        return f"file:{detail.offset:#x}" if addr is None else hex(addr)
    return None if addr is None else hex(addr)


def findings(program: Program, parts: dict[str, list[Detail]]) -> list[Finding]:
    scanned = list(_scanned(program, parts))
    if program.header.format == "raw":
        return scanned
    return [*_packing(program, parts.get("toolchain", [])), *_layout(program), *scanned]


def _name(region: Region) -> str:
    return quoted(shorten(region.name, 40))


def _packing(program: Program, toolchain: list[Detail]) -> Iterator[Finding]:
    """Random-looking bytes alone prove nothing: installers, keys and pictures have them too.

    A packed file is mostly such bytes, has little code of its own, and has somewhere to unpack them to.
    """
    summary = program.summary
    regions = zip(summary.sections or summary.segments, summary.file.section_entropy, strict=True)
    random = [
        (r, e) for r, e in regions if e > _RANDOM and r.file_size >= _SMALLEST_PAYLOAD and r.perms != "---"
    ]
    packer = next((row for row in toolchain if row.name == "packer"), None)
    if not random:
        if packer:
            evidence = f"{packer.value}, but nothing in the file looks compressed"
            yield Finding(id="packer-mark", severity="low", addr=place_of(program, packer), evidence=evidence)
        return
    payload, entropy = max(random, key=lambda pair: pair[0].file_size)
    # Random bytes can pass for functions, so only code that is surely reached counts.
    overwritten = range(payload.start, payload.end if payload.writable else 0)
    code = sum(
        f.size
        for f in program.functions()
        if f.kind != "library" and f.source not in ("gap", "prologue") and f.addr not in overwritten
    )
    names = {entry.name for entry in program.imports}
    ways = [f"{_name(s)} is writable and executable" for s in summary.segments if s.executable and s.writable]
    ways += ["it is executable"] * payload.executable
    if payload.name != ".rsrc" and payload.file_size > summary.file.size // 2:
        ways += [f"{name} is imported" for name in sorted(names & _MAKE_CODE)]
        ways += [f"a function that uses them calls {name}" for name in _calls_beside(program, payload)]
    evidence = f"{_name(payload)} holds {payload.file_size:,} bytes of entropy {entropy:.2f}"
    if packer:
        evidence = f"{packer.value}, and {evidence}"
    elif ways and code < payload.file_size // 2 and len(names) < _FEW_IMPORTS:
        evidence += f" and {ways[0]}, beside only {code:,} bytes of code and {len(names)} imports"
    else:
        yield Finding(id="dense-data", severity="info", addr=hex(payload.start), evidence=evidence)
        return
    yield Finding(id="packed", severity="medium", addr=hex(payload.start), evidence=evidence)


def _calls_beside(program: Program, payload: Region) -> Iterator[str]:
    """The ways of making memory executable that are called by a function which refers to random bytes."""

    def is_random(addr: int) -> bool:
        return len(set(program.memory.view(addr, _SMALLEST_PAYLOAD))) > _DISTINCT_IN_RANDOM

    for slot, entry in program.import_slots.items():
        if entry.name in _MAY_MAKE_CODE:
            callers = {
                ref[3] for place in program.import_places[slot] for ref in program.references_to(place)
            }
            targets = {ref[1] for caller in callers if caller for ref in program.references_of(caller)}
            if any(payload.start <= target < payload.end and is_random(target) for target in targets):
                yield entry.name


def _layout(program: Program) -> Iterator[Finding]:
    summary = program.summary
    writable = [segment for segment in summary.segments if segment.executable and segment.writable]
    if writable and program.header.type != "object":
        evidence = f"{', '.join(map(_name, writable[:4]))} can be both written and run"
        yield Finding(id="writable-code", severity="low", addr=hex(writable[0].start), evidence=evidence)
    callbacks = [entry.addr for entry in summary.entry_points if entry.kind == "tls"]
    if callbacks:
        evidence = f"{len(callbacks)} TLS callbacks run before the entry point; many runtimes add their own"
        yield Finding(id="tls-callbacks", severity="info", addr=hex(callbacks[0]), evidence=evidence)


def _listed(names: list[str], most: int = 6) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")


def _scanned(program: Program, parts: dict[str, list[Detail]]) -> Iterator[Finding]:
    def place(rows: list[Detail]) -> str | None:
        return place_of(program, rows[0])

    if rows := parts.get("api_hashes"):
        evidence = f"it holds the hashes of {_listed([row.name for row in rows])}, first {rows[0].value}"
        yield Finding(id="api-hashes", severity="high", addr=place(rows), evidence=evidence)
    signature = parts.get("signature", [])
    if rows := [
        row for row in signature if row.name in ("verdict", "chain") and row.value.startswith("broken")
    ]:
        yield Finding(id="broken-signature", severity="medium", evidence=shorten(rows[0].value, 200))
    if rows := [
        row for row in parts.get("embedded", []) if row.name in _PROGRAMS and not program.header.slices
    ]:
        evidence = (
            f"it holds {len(rows)} more programs, the first {rows[0].name.upper()} of {rows[0].size:,} bytes"
        )
        yield Finding(id="embedded-program", severity="low", addr=place(rows), evidence=evidence)
    if rows := [row for row in parts.get("toolchain", []) if row.name == "wrapper"]:
        evidence = f"{rows[0].value}; what it does is decided by its payload, not by this code"
        yield Finding(id="wrapper", severity="low", addr=place(rows), evidence=evidence)
    if rows := parts.get("overlay"):
        evidence = f"{rows[0].size:,} bytes follow the program: {rows[0].value}"
        yield Finding(id="overlay", severity="info", addr=place(rows), evidence=evidence)
    if rows := parts.get("crypto"):
        evidence = _listed([row.name for row in rows])
        yield Finding(id="crypto-constants", severity="info", addr=place(rows), evidence=evidence)
