"""JSON schemas in the plain form that every MCP host accepts: flat, typed, with no references or unions."""

from typing import Any

from msgspec import NODEFAULT, Struct
from msgspec import inspect as types

_SIMPLE = {
    types.StrType: "string",
    types.IntType: "integer",
    types.FloatType: "number",
    types.BoolType: "boolean",
}
_BOUNDS = {"ge": "minimum", "le": "maximum"}
_MAIN_FIELDS = {
    "status", "next_cursor", "packed", "findings", "indicators", "functions", "strings", "code", "capabilities",
    "changed",
}  # fmt: skip


def _fields(struct: type[Struct]) -> tuple[types.Field, ...]:
    described = types.type_info(struct)
    assert isinstance(described, types.StructType)
    return described.fields


def _schema(kind: types.Type, *, output: bool = False) -> dict[str, Any]:
    if isinstance(kind, types.Metadata):
        return _schema(kind.type) | (kind.extra_json_schema or {})
    if isinstance(kind, types.StructType) and not output:
        return input_schema(kind.cls)
    if isinstance(kind, types.UnionType):
        (inner,) = (member for member in kind.types if not isinstance(member, types.NoneType))
        schema = _schema(inner)
        return schema | {"type": [schema["type"], "null"]} if output else schema
    if isinstance(kind, types.LiteralType):
        # Gemini rejects a request if any enum has an empty string. Leaving the field out means the same.
        return {"type": "string", "enum": list(filter(None, kind.values))}
    if isinstance(kind, types.ListType | types.VarTupleType):
        return {"type": "array", "items": _schema(kind.item_type, output=output)}
    bounds = {key: value for name, key in _BOUNDS.items() if (value := getattr(kind, name, None))}
    return {"type": _SIMPLE.get(type(kind), "object"), **bounds}


def input_schema(request: type[Struct]) -> dict[str, Any]:
    properties = {}
    for field in _fields(request):
        if isinstance(field.type, types.Metadata) and field.type.extra:
            continue  # It is `command_only`.
        properties[field.encode_name] = _schema(field.type)
        if field.default is not NODEFAULT and field.default:
            properties[field.encode_name]["default"] = field.default
    required = [field.encode_name for field in _fields(request) if field.required]
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}


def output_schema(result: type[Struct]) -> dict[str, Any]:
    """Only the main fields, since every schema costs an agent context. Only `status` is required, because any
    call may answer with a pending job instead."""
    properties = {f.name: _schema(f.type, output=True) for f in _fields(result) if f.name in _MAIN_FIELDS}
    properties["status"].pop("enum")
    return {"type": "object", "properties": properties, "required": ["status"]}
