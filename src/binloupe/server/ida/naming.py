"""Names, comments and bookmarks."""

import msgspec

from binloupe.operations.annotate.draft import Action, Edit
from binloupe.queries.frames import declared_slots, frame_of
from binloupe.server.ida.code import as_text, pseudocode
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.shapes import At, echo
from binloupe.server.ida.tool import Item, Json, tool


class Renaming(At, kw_only=True):
    func_addr: str = ""
    func: str = ""
    old: str = ""
    old_name: str = ""
    name: str = ""
    new: str = ""
    new_name: str = ""


class Renamings(Item, kw_only=True):
    func: list[Renaming] | None = None
    data: list[Renaming] | None = None
    global_: list[Renaming] | None = msgspec.field(default=None, name="global")
    globals: list[Renaming] | None = None
    local: list[Renaming] | None = None
    stack: list[Renaming] | None = None
    stop_on_error: bool = False
    dry_run: bool = False
    allow_overwrite: bool = False


def variable_named(call: IdaCall, function: int, name: str) -> str:
    """A stack slot may be unknown to the decompiler, so it goes by its key."""
    slots = declared_slots(call, function)
    if name.startswith(("var_", "arg_")) and all(slot.name != name for slot in slots):
        slots = frame_of(call, call.function(hex(function)))
    return next((f"key:{slot.key}" for slot in slots if slot.name == name), name)


def _give_name(call: IdaCall, addr: int, name: str, batch: Renamings) -> None:
    edits = [Edit(action="rename", target=hex(addr), value=name)]
    same = call.program.import_places.get(addr, [addr])
    for holder in call.program.named(name) if batch.allow_overwrite else ():
        if holder.addr not in same and call.names.at(holder.addr) == name:
            # A name from the file cannot be removed, only replaced.
            other = "" if call.program.given_name(holder.addr) else f"{name}_{holder.addr:x}"
            edits.insert(0, Edit(action="rename", target=hex(holder.addr), value=other))
    call.edit(*edits, dry_run=batch.dry_run)


def _rename_one(call: IdaCall, group: str, item: Renaming, batch: Renamings) -> Json:
    new = item.new or item.new_name
    if group == "func":
        place, new = item.addr or item.func_addr or item.func, item.name or new
        row: Json = {"addr": place, "old": None, "name": new}
    elif group == "data":
        old, new = item.old or item.old_name or (item.name if new else ""), new or (item.addr and item.name)
        place = item.addr or old
        row = {"addr": item.addr or None, "old": old or None, "new": new}
    else:
        place = item.func_addr or item.func
        row = {"func_addr": place, "old": item.old or item.name, "new": new}

    def work() -> Json:
        if not place or not new or row["old"] == "":
            raise refusal(f"A {group} rename needs what to rename, and its new name")
        if group == "data":
            addr = call.mapped(place)
            row.update(addr=hex(addr), old=call.names.at(addr) or row["old"])
            _give_name(call, addr, new, batch)
        elif group == "func":
            function = call.program.function_at(call.address(place)) or call.function(place)
            row["old"] = call.names.of_function(function)
            _give_name(call, function.addr, new, batch)
        else:
            addr = call.function(place).addr
            variable = variable_named(call, addr, row["old"])
            call.edit(
                Edit(action="rename", target=hex(addr), variable=variable, value=new), dry_run=batch.dry_run
            )
        return row | ({"dry_run": True} if batch.dry_run else {})

    return call.soft(work, row)


@tool("changes", seconds=120)
def rename(call: IdaCall, batch: Renamings) -> Json:
    """Rename functions (func: addr, name), globals (data: old or addr, new) and variables (local or stack:
    func_addr, old, new)."""
    data = [items for items in (batch.data, batch.global_, batch.globals) if items is not None]
    groups = {
        "func": batch.func,
        "data": [item for items in data for item in items] if data else None,
        "local": batch.local,
        "stack": batch.stack,
    }
    result: Json = {}
    summary: Json = {"total": 0, "ok": 0, "failed": 0, "stopped": False}
    for group, items in groups.items():
        if items is None or summary["stopped"]:
            continue
        result[group] = []
        for item in items:
            result[group].append(row := _rename_one(call, group, item, batch))
            summary["total"] += 1
            summary["failed" if "error" in row else "ok"] += 1
            if "error" in row and batch.stop_on_error:
                summary |= {"stopped": True, "stopped_at": group}
                break
    if "data" in result and (batch.global_ is not None or batch.globals is not None):
        result["global"] = result["data"]
    options = {name: True for name in ("stop_on_error", "dry_run", "allow_overwrite") if getattr(batch, name)}
    return result | {"summary": summary | options}


class Comment(At, kw_only=True):
    comment: str = ""


@tool("sets")
def set_comments(call: IdaCall, items: list[Comment]) -> list[Json]:
    """Set comments, which show in the listing and in pseudocode. Empty text clears one."""

    def plan(item: Comment) -> Json:
        return echo(item) | {
            "edit": Edit(action="comment", target=hex(call.mapped(item.addr)), value=item.comment)
        }

    return call.edit_each(items, plan, echo)


class Addition(Comment, kw_only=True):
    scope: str = "auto"
    dedupe: bool = True


@tool("changes")
def append_comments(call: IdaCall, items: list[Addition]) -> list[Json]:
    """Add a line to comments. scope is line, func, or auto: func at a function's entry."""

    def one(item: Addition) -> Json:
        if item.scope not in ("auto", "func", "line"):
            raise refusal(f"Unsupported scope: {item.scope}")
        addr = call.function(item.addr).addr if item.scope == "func" else call.mapped(item.addr)
        scope = item.scope if item.scope != "auto" else "func" if call.program.function(addr) else "line"
        with call.session.merging:
            old = call.binary.database.current().get("comment", addr) or ""
            if item.dedupe and f"\n{item.comment.strip()}\n" in f"\n{old}\n":
                return {"addr": item.addr, "scope": scope, "skipped": True}
            call.edit(Edit(action="comment", target=hex(addr), value=f"{old}\n{item.comment}"))
        return {"addr": item.addr, "scope": scope, "appended": True}

    return call.each(items, one, echo)


@tool("sets")
def add_bookmark(call: IdaCall, addr: str, name: str, prefix: str = "idaMCP: ") -> Json:
    """Bookmark an address, replacing any bookmark that it has."""
    place = call.mapped(addr)
    row = {
        "addr": addr,
        "ea": hex(place),
        "slot": None,
        "title": prefix + name,
        "prefix": prefix,
        "ok": False,
    }

    def work() -> Json:
        call.edit(Edit(action="bookmark", target=hex(place), value=prefix + name))
        return row | {"slot": len(call.program.annotations.within("bookmark", 0, place)), "ok": True}

    return call.soft(work, row)


class Change(Item, kw_only=True):
    name: str | None = None
    type: str | None = None
    comment: str | None = None


@tool("sets", seconds=120)
def diff_before_after(call: IdaCall, addr: str, action: str, action_args: Change) -> Json:
    """Make one edit (rename_func: name; set_type: type; set_comment: comment), keep it, and show the function's
    pseudocode before and after."""
    actions: dict[str, tuple[Action, str | None]] = {
        "rename_func": ("rename", action_args.name),
        "set_type": ("type", action_args.type),
        "set_comment": ("comment", action_args.comment),
    }

    def work() -> Json:
        if action not in actions:
            raise refusal(f"Invalid action {action!r}. Use {', '.join(actions)}.")
        kind, value = actions[action]
        start = hex(call.function(addr).addr)
        before = as_text(pseudocode(call, call.function(start)))
        call.edit(
            Edit(action=kind, target=hex(call.address(addr)) if kind == "comment" else start, value=value)
        )
        after = as_text(pseudocode(call, call.function(start)))
        applied = f"{action}: {value}"
        return {
            "before": before,
            "after": after,
            "action_applied": applied,
            "changes_detected": before != after,
        }

    return call.soft(work, {})
