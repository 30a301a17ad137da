"""A PE file's resources, version, Rich header, debug records, load configuration and overlay."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime

from lief import PE

from binloupe.formats import parts
from binloupe.formats.demangling import text
from binloupe.formats.details import authenticode
from binloupe.formats.entropy import entropy
from binloupe.formats.sniff import kind_of
from binloupe.model.survey import Detail

_MANIFEST = 24
_DEEPEST_RESOURCE = 4
_LOAD_CONFIG = (
    "size security_cookie se_handler_table se_handler_count guard_cf_check_function_pointer "
    "guard_cf_dispatch_function_pointer guard_cf_function_table guard_cf_function_count guard_flags "
    "guard_long_jump_target_count guard_eh_continuation_count dependent_load_flags global_flags_set "
    "global_flags_clear process_heap_flags chpe_metadata_pointer enclave_configuration_ptr"
)


def label(member: object) -> str:
    """An enumeration's member by name, or a value that LIEF does not know by number."""
    return str(getattr(member, "name", member))


class Details:
    """Each public method is a part."""

    def __init__(self, data: bytes, _arch: object) -> None:
        config = PE.ParserConfig()
        config.parse_reloc = config.parse_exceptions = False
        self._data = data
        self._binary = PE.parse(data, config) or parts.damaged("PE")

    def _leaves(
        self, node: PE.ResourceNode | None, path: tuple[str | int, ...] = ()
    ) -> Iterator[tuple[tuple[str | int, ...], PE.ResourceData]]:
        if isinstance(node, PE.ResourceData):
            yield path, node
        elif node is not None and len(path) < _DEEPEST_RESOURCE:
            for child in node.childs:
                yield from self._leaves(child, (*path, text(child.name) if child.has_name else child.id))

    def resources(self) -> Iterator[Detail]:
        """Named as type/name/language."""
        known = {member.value: name for name, member in PE.ResourcesManager.TYPE.__members__.items()}
        for (kind, *rest), leaf in self._leaves(self._binary.resources):
            content = leaf.content
            name = "/".join(map(str, (known.get(kind, kind), *rest)))  # type: ignore[arg-type]
            value = ", ".join(
                filter(None, [kind_of(bytes(content[:4096])), f"entropy {entropy(content):.2f}"])
            )
            yield Detail(name, value, offset=leaf.offset, size=len(content))

    def manifest(self) -> Iterator[Detail]:
        for path, leaf in self._leaves(self._binary.resources):
            if path[0] == _MANIFEST:
                xml = bytes(leaf.content).decode("utf-8-sig", "replace")
                yield Detail("manifest", xml.rstrip("\0 \r\n"), offset=leaf.offset, size=len(leaf.content))

    def version(self) -> Iterator[Detail]:
        manager = self._binary.resources_manager
        for version in manager.version if isinstance(manager, PE.ResourcesManager) else ():
            fixed = version.file_info
            halves = (fixed.file_version_ms, fixed.file_version_ls)
            yield Detail("version", ".".join(f"{half >> 16}.{half & 0xFFFF}" for half in halves))
            for table in version.string_file_info.children if version.string_file_info else ():
                yield from (
                    Detail(text(entry.key), text(entry.value).rstrip("\0")) for entry in table.entries
                )

    def rich(self) -> Iterator[Detail]:
        """The tools of Microsoft's that made each object file."""
        if (header := self._binary.rich_header) is None:
            return
        raw = bytes(header.raw(0))
        yield Detail("hash", hashlib.md5(raw[: raw.rindex(b"Rich")], usedforsecurity=False).hexdigest())
        for entry in header.entries:
            yield Detail(f"product {entry.id}", f"build {entry.build_id}, used {entry.count} times")

    def debug(self) -> Iterator[Detail]:
        for record in self._binary.debug:
            is_time = record.timestamp and not self._binary.is_reproducible_build
            stamp = datetime.fromtimestamp(record.timestamp, UTC).isoformat() if is_time else ""
            yield Detail(
                label(record.type).lower(), stamp, offset=record.pointerto_rawdata, size=record.sizeof_data
            )
            if isinstance(record, PE.CodeViewPDB):
                yield Detail("pdb", text(record.filename))
                yield Detail("pdb_guid", record.guid)
                yield Detail("pdb_age", str(record.age))

    def load_config(self) -> Iterator[Detail]:
        if config := self._binary.load_configuration:
            values = ((name, getattr(config, name)) for name in _LOAD_CONFIG.split())
            yield from (Detail(name, hex(value)) for name, value in values if value)
            if flags := config.guard_cf_flags_list:
                yield Detail("guard", ", ".join(map(label, flags)))

    def signature(self) -> Iterator[Detail]:
        return authenticode.details(self._binary)

    def overlay(self) -> Iterator[Detail]:
        """A signature and MinGW's symbols lie past the sections too, and are no payload."""
        binary = self._binary
        start = max(
            (s.pointerto_raw_data + s.sizeof_raw_data for s in binary.sections), default=len(self._data)
        )
        if (symbols := binary.header.pointerto_symbol_table) == start and binary.header.numberof_symbols:
            strings = symbols + 18 * binary.header.numberof_symbols
            start = strings + int.from_bytes(self._data[strings : strings + 4], "little")
        certificates = binary.cert_dir
        if certificates and certificates.size and certificates.rva >= start:
            yield from overlay_between(self._data, start, certificates.rva)
            start = certificates.rva + certificates.size
        yield from overlay_between(self._data, start, len(self._data))

    def imphash(self) -> Iterator[Detail]:
        if self._binary.has_imports:
            yield Detail("imphash", PE.get_imphash(self._binary, PE.IMPHASH_MODE.PEFILE))


def overlay_between(data: bytes, start: int, end: int) -> Iterator[Detail]:
    content = data[start:end]
    if content.strip(b"\0"):
        value = ", ".join(filter(None, [kind_of(content[:4096]), f"entropy {entropy(content):.2f}"]))
        yield Detail("overlay", value, offset=start, size=len(content))
