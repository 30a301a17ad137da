"""What Go and Rust record about how a program was built."""

import re
from collections.abc import Iterator

from binloupe.formats.demangling import text
from binloupe.model.survey import Detail
from binloupe.store.program import Program

_GO_MAGIC = re.compile(rb"\xff Go buildinf:([\x04\x08])([\x00-\x03])")
_GO_INLINE, _GO_SENTINEL = 2, 16
_GO_PACKAGE = re.compile(r"((?:[\w.~-]+/)*[\w%-]+)\.")
_GO_KEYS = {
    "path": "main_package",
    "mod": "module",
    "dep": "dependency",
    "=>": "replaced_by",
    "build": "setting",
}
_RUSTC = re.compile(rb"/rustc/([0-9a-f]{40})[/\\]")
_RUST_VERSION = re.compile(rb"rustc[ -](?:version )?(1\.\d+\.\d+(?:-nightly|-beta)?)")
_CRATE = re.compile(
    rb"(?:registry[/\\]src[/\\][\w.-]{1,60}|/rust/deps|/vendor)[/\\]([\w-]{1,64}?)-(\d+\.\d+\.\d+[\w.+-]{0,40})[/\\]src"
)


def go(program: Program) -> Iterator[Detail]:
    """Obfuscators remove the build information, but the function table has to stay."""
    names = [
        function.name
        for function in program.functions()
        if function.name and function.source in ("go", "symbol")
    ]
    if "runtime.main" not in names and not any(function.source == "go" for function in program.functions()):
        return
    version, modules = _go_build_information(program)
    yield Detail("runtime", f"Go {version.removeprefix('go')}".strip())
    for line in modules.splitlines():
        key, _, rest = line.partition("\t")
        if key in _GO_KEYS:
            yield Detail(_GO_KEYS[key], " ".join(rest.split("\t")[:2]))
    packages = {match[1] for name in names if (match := _GO_PACKAGE.match(name))} - {"go", "type"}
    # The standard library's packages have no dot in their first part, and say least about a program.
    for package in sorted(
        packages, key=lambda name: (name != "main" and "." not in name.partition("/")[0], name)
    ):
        yield Detail("package", package)


def _go_build_information(program: Program) -> tuple[str, str]:
    memory = program.memory
    for segment, content in memory:
        for found in (match for match in _GO_MAGIC.finditer(content) if match.start() % 16 == 0):
            addr, size = segment.start + found.start(), found[1][0]
            if found[2][0] & _GO_INLINE:
                version, addr = _counted(program, addr + 32)
                modules, _ = _counted(program, addr)
            else:
                headers = (memory.pointer(addr + 16 + size * n) or 0 for n in range(2))
                version, modules = (
                    bytes(memory.view(memory.pointer(h) or 0, memory.pointer(h + size) or 0)) for h in headers
                )
            return text(version[:100]), text(modules[_GO_SENTINEL:-_GO_SENTINEL])
    return "", ""


def _counted(program: Program, addr: int) -> tuple[bytes, int]:
    """Bytes that follow their number, written seven bits at a time, and the address after them."""
    length = 0
    for position, byte in enumerate(program.memory.read(addr, 4)):
        length |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return bytes(program.memory.view(addr + position + 1, length)), addr + position + 1 + length
    return b"", addr


def rust(data: bytes) -> Iterator[Detail]:
    """The paths in panic messages name the compiler and the crates."""
    commit = _RUSTC.search(data)
    if (
        commit is None
        and b"library/core/src/panicking.rs" not in data
        and b"RUST_BACKTRACE=1` environment" not in data
    ):
        return
    version = _RUST_VERSION.search(data)
    yield Detail("runtime", f"Rust {text(version[1]) if version else ''}".strip())
    if commit:
        yield Detail("compiler_commit", text(commit[1]), offset=commit.start())
    crates = {f"{text(match[1])} {text(match[2])}": match.start() for match in _CRATE.finditer(data)}
    yield from (Detail("crate", name, offset=offset) for name, offset in sorted(crates.items()))
