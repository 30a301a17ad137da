"""What kind of program a file is, in a few sentences."""

import re

from binloupe.analysis.triage.findings import Finding
from binloupe.model.capabilities import titled
from binloupe.model.survey import Detail
from binloupe.model.text import quoted, shorten
from binloupe.store.program import Program

_SYSTEMS = {"pe": "Windows", "elf": "ELF", "macho": "macOS", "coff": "Windows"}
_SUBSYSTEMS = {
    "windows_cui": "console program",
    "windows_gui": "graphical program",
    "efi_application": "EFI program",
}
_TYPES = {"executable": "program", "library": "library", "driver": "driver", "object": "object file"}
_COMMON_NAME = re.compile(r"CN=((?:\\.|[^,])+)")
_CXX_LIBRARY = re.compile(r"libstdc\+\+|libc\+\+|^msvcp\d", re.I)
_GO_UNNAMED = "command-line-arguments"
_OWN_NAMES = ("soname", "install_name", "export_name")


def _first(parts: dict[str, list[Detail]], part: str, name: str) -> str:
    return next((row.value for row in parts.get(part, []) if row.name == name), "")


def summary(
    program: Program, parts: dict[str, list[Detail]], findings: list[Finding], abilities: list[str]
) -> str:
    """What the file says about itself is quoted, so that it cannot pass for a conclusion."""
    header = program.header
    if header.format == "raw":
        sentences = [f"Raw {header.arch} code at {header.base:#x}."]
    else:
        kind = _SUBSYSTEMS.get(header.details.get("subsystem", "")) if header.type == "executable" else None
        linking = "statically linked " * (
            header.details.get("linking") == "static" and header.type == "executable"
        )
        maker = _first(parts, "runtime", "runtime") or _first(parts, "toolchain", "compiler")
        built = f", built with {quoted(shorten(maker, 70))}" if maker else ""
        built = ", written in C++" * _is_cxx(program) + built
        bits, name = 8 * header.arch.pointer_size, header.details.get("processor", header.arch)
        sentences = [
            f"A {linking}{bits}-bit {_SYSTEMS[header.format]} {kind or _TYPES[header.type]} for {name}{built}."
        ]
    sentences += _claims(program, parts)
    sentences += _signature(parts) if header.format in ("pe", "macho") and "signature" in parts else []
    if any(finding.id == "packed" for finding in findings):
        sentences.append("It is packed, so most of its code and strings cannot be seen yet.")
    if abilities:
        sentences.append(f"Its capabilities concern {_in_words(abilities, 6)}.")
    if serious := [quoted(titled(f.id, f.term)) for f in findings if f.severity == "high"]:
        sentences.append(f"Look first at {_in_words(serious, 2)}.")
    return " ".join(sentences)


def _is_cxx(program: Program) -> bool:
    """Other languages are named by their runtime."""
    return any(_CXX_LIBRARY.search(library) for library in program.header.libraries)


def _claims(program: Program, parts: dict[str, list[Detail]]) -> list[str]:
    """Its name, version and maker, from whichever of its records has them."""
    details = program.header.details
    name, version = (
        _first(parts, "version", "FileDescription").strip(),
        _first(parts, "version", "FileVersion"),
    )
    name = name or _first(parts, "version", "ProductName").strip()
    if not name and (assembly := _first(parts, "runtime", "assembly")):
        name, _, version = assembly.rpartition(" ")
    if not name and (name := _first(parts, "runtime", "main_package").removeprefix(_GO_UNNAMED)):
        version = _first(parts, "runtime", "module").partition(" ")[2].removeprefix("(devel)")
    name = name or next((details[key] for key in _OWN_NAMES if details.get(key)), "")
    claims = {"": name, "version ": version, "by ": _first(parts, "version", "CompanyName")}
    said = ", ".join(
        word + quoted(shorten(text.strip(), 80)) for word, text in claims.items() if text.strip()
    )
    return [f"It calls itself {said}."] if said else []


def _in_words(items: list[str], most: int) -> str:
    *first, last = items if len(items) <= most + 1 else [*items[:most], f"{len(items) - most} more"]
    return f"{', '.join(first)} and {last}" if first else last


def _signature(parts: dict[str, list[Detail]]) -> list[str]:
    verdict = _first(parts, "signature", "verdict").partition(":")[0]
    if verdict != "intact":
        return [f"Its signature is {verdict}." if verdict else "It has no embedded signature."]
    if _first(parts, "signature", "trust").startswith("none"):
        return ["It has an ad hoc signature, which names nobody."]
    signer = _COMMON_NAME.search(_first(parts, "signature", "signer"))
    name = signer[1] if signer else _first(parts, "signature", "team")
    return [f"Its signature is intact and names {quoted(shorten(name, 60))}, which was not verified."]
