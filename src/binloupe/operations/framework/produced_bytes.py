"""What `transform` and `extract` do with the bytes that they produce: show, open or save them."""

import hashlib
import os
from pathlib import Path
from typing import Annotated

from msgspec import UNSET, UnsetType

from binloupe.formats.sniff import kind_of
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line, quoted
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import PagedRequest, PagedResult, about
from binloupe.operations.framework.views import View, facts
from binloupe.operations.read_memory import fill_hex, hex_dump
from binloupe.store.files import write_atomically
from binloupe.workspace.load_options import load_options
from binloupe.workspace.paths import PathPolicy, resolve
from binloupe.workspace.source_file import naming

_PREVIEW = 256


class Delivery(PagedRequest, kw_only=True, frozen=True):
    open: Annotated[bool, about("Open it as a child")] = False
    child_arch: Annotated[str, about("To open it as raw code")] = ""
    child_base: str = ""
    out: Annotated[str, about("Save it as this new file")] = ""


class Produced(PagedResult, kw_only=True):
    size: int | UnsetType = UNSET
    sha256: str | UnsetType = UNSET
    kind: str | UnsetType = UNSET
    child: str | UnsetType = UNSET
    """The id of the child binary, or the path of a child that is not a program."""
    path: str | UnsetType = UNSET
    notes: list[str] = []
    text: str | UnsetType = UNSET
    hex: str | UnsetType = UNSET
    offset: int | UnsetType = UNSET

    def present(self) -> list[View]:
        shown = [(name, getattr(self, name)) for name in ("size", "kind", "sha256", "child", "path")]
        views: list[View] = [facts(pair for pair in shown if pair[1] is not UNSET), *self.notes]
        if self.text is not UNSET:
            views.append(quoted(self.text))
        elif self.hex is not UNSET:
            views.append(hex_dump(self.offset or 0, bytes.fromhex(self.hex)))
        return views


def deliver(call: Call, request: Delivery, result: Produced, data: bytes, how: str) -> None:
    """Bytes that are opened or saved are only previewed."""
    result.size, result.sha256 = len(data), hashlib.sha256(data).hexdigest()
    result.kind = kind_of(data[:4096]) or "data"
    wants_child = request.open or request.child_arch
    if request.out:
        check_new(call.workspace.policy, request.out)
    if wants_child:
        _open_child(call, request, result, data, how)
    if request.out:
        result.path = one_line(str(save_new(call.workspace.policy, request.out, data)))
    shown = data[:_PREVIEW] if wants_child or request.out else data
    text = shown.decode(errors="surrogateescape")
    if "".join(text.rstrip("\0").split()).isprintable():
        result.text = "".join(
            call.fill(result, range(0, len(text), 100), lambda start: text[start : start + 100])
        )
    else:
        result.offset = call.offset
        result.hex = fill_hex(call, result, len(shown), lambda start, size: shown[start : start + size])


def _open_child(call: Call, request: Delivery, result: Produced, data: bytes, how: str) -> None:
    workspace = call.workspace
    lineage = workspace.lineage_below(call.source, how)
    options = load_options(request.child_arch, request.child_base)
    try:
        child = workspace.open_child(data, lineage, options, call.control)
    except BinloupeError as error:
        if error.code != Code.UNKNOWN_FORMAT:
            raise
        result.child = result.path = one_line(str(workspace.keep_data(data, lineage)))
        result.notes = [
            *result.notes,
            "It is not a program: triage, extract and transform take it. To open it as raw code, give child_arch.",
        ]
    else:
        result.child, result.path = child.id, one_line(str(child.source.path))


def check_new(policy: PathPolicy, name: str) -> Path:
    path = resolve(name)
    with naming(name):
        policy.check(path)
        if os.path.lexists(path):
            raise BinloupeError(
                Code.STORAGE, "Cannot create it: File exists.", "Nothing is ever overwritten."
            )
        if not path.parent.is_dir():
            raise BinloupeError(Code.STORAGE, "Cannot create it: its folder does not exist.")
    return path


def save_new(policy: PathPolicy, name: str, data: bytes, mode: int = 0o600) -> Path:
    """The file appears whole or not at all. By default it is not executable."""
    path = check_new(policy, name)
    try:
        write_atomically(path, data, mode=mode, replace=False)
    except OSError as error:
        raise BinloupeError(Code.STORAGE, f"{name}: Cannot create it: {error.strerror}.") from None
    return path
