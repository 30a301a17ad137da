"""A tool is a function. Its signature gives the schema, and the short forms that its arguments accept."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, get_origin

import msgspec
from msgspec import Meta, Struct
from msgspec import inspect as types

from binloupe.model.errors import BinloupeError, Code
from binloupe.server.schemas import input_schema

Json = dict[str, Any]
Texts = Annotated[list[str], Meta(extra={"whole": True})]
"""A list whose short form, one string, is not split on commas."""
Effect = Literal["reads", "sets", "changes"]
"""A tool that `sets` can be repeated with no further effect."""
F = TypeVar("F", bound=Callable[..., Any])


class Item(Struct, kw_only=True, omit_defaults=True):
    """An object in an argument. Unknown keys are ignored."""

    @classmethod
    def from_text(cls, text: str) -> object:
        """What a plain string means in its place. By default it is refused."""
        return text


@dataclass(frozen=True)
class Tool:
    run: Callable[..., Any]
    effect: Effect
    seconds: float
    database: Literal["required", "optional", "unchecked", "none"]

    @cached_property
    def _arguments(self) -> type[Struct]:
        fields: list[Any] = [
            (p.name, p.annotation) if p.default is p.empty else (p.name, p.annotation, p.default)
            for p in list(inspect.signature(self.run).parameters.values())[1:]
        ]
        return msgspec.defstruct(self.run.__name__, fields, kw_only=True)

    @cached_property
    def _fields(self) -> dict[str, types.Field]:
        described = types.type_info(self._arguments)
        assert isinstance(described, types.StructType)
        return {field.name: field for field in described.fields}

    def describe(self) -> Json:
        schema = input_schema(self._arguments)
        if self.database != "none":
            schema["properties"]["database"] = {"type": "string", "description": "A session_id from idb_open"}
        if self.database == "required":
            schema["required"] = [*schema.get("required", ()), "database"]
        output: Json = {"type": "object"}
        if get_origin(inspect.signature(self.run).return_annotation) is list:
            rows = {"type": "array", "items": {"type": "object"}}
            output |= {"properties": {"result": rows}, "required": ["result"]}
        return {
            "name": self.run.__name__,
            "description": " ".join((self.run.__doc__ or "").split()),
            "inputSchema": schema,
            "outputSchema": output,
            "annotations": {
                "readOnlyHint": self.effect == "reads",
                "idempotentHint": self.effect != "changes",
                # Every edit is in the journal, and can be undone. Only a saved file can replace anything.
                "destructiveHint": self.run.__name__ == "idb_save",
                "openWorldHint": False,
            },
        }

    def parse(self, given: Mapping[str, Any]) -> Json:
        fields = self._fields
        given = {name: value for name, value in given.items() if name != "database" or name in fields}
        if missing := [name for name, field in fields.items() if field.required and name not in given]:
            raise _invalid(f"missing required parameters: {missing}")
        if unknown := [name for name in given if name not in fields]:
            raise _invalid(f"unexpected parameters: {unknown}")
        shaped = {
            name: value if isinstance(fields[name].type, types.StrType) else _shaped(value, fields[name].type)
            for name, value in given.items()
        }
        try:
            return msgspec.structs.asdict(msgspec.convert(shaped, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            raise _invalid(str(error).replace("$.", "")) from None


TOOLS: dict[str, Tool] = {}


def tool(
    effect: Effect = "reads",
    *,
    seconds: float = 60,
    database: Literal["required", "optional", "unchecked", "none"] = "required",
) -> Callable[[F], F]:
    def register(run: F) -> F:
        TOOLS[run.__name__] = Tool(run, effect, seconds, database)
        return run

    return register


def _invalid(cause: str) -> BinloupeError:
    return BinloupeError(Code.BAD_ARGUMENT, f"Invalid params: {cause}")


def _shaped(value: Any, kind: types.Type, *, whole: bool = False) -> Any:
    """The long form of a value. What fits no form is left for validation to refuse."""
    if isinstance(kind, types.Metadata):
        return _shaped(value, kind.type, whole=bool(kind.extra))
    if isinstance(kind, types.UnionType):
        return _shaped(value, next(each for each in kind.types if not isinstance(each, types.NoneType)))
    if isinstance(kind, types.StrType):
        return str(value) if type(value) is int else value
    if isinstance(value, str):
        with suppress(ValueError):
            if isinstance(kind, types.IntType):
                return int(value, 0)
            if value.lstrip().startswith(("[", "{")):
                value = msgspec.json.decode(value)
    if isinstance(kind, types.ListType) and value is not None:
        if isinstance(value, str) and isinstance(kind.item_type, types.StrType) and not whole:
            value = [part.strip() for part in value.split(",") if part.strip()]
        return [_shaped(each, kind.item_type) for each in (value if isinstance(value, list) else [value])]
    if isinstance(kind, types.StructType) and issubclass(kind.cls, Item):
        value = kind.cls.from_text(value) if isinstance(value, str) else value
        if isinstance(value, dict):
            present = (field for field in kind.fields if value.get(field.encode_name) is not None)
            return {f.encode_name: _shaped(value[f.encode_name], f.type) for f in present}
    return value
