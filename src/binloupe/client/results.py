"""Tools and their results."""

import json
from typing import Any, NamedTuple


class Tool(NamedTuple):
    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None
    annotations: dict[str, Any]

    @classmethod
    def from_json(cls, tool: dict[str, Any]) -> "Tool":
        schemas = tool.get("inputSchema") or {}, tool.get("outputSchema")
        return cls(tool["name"], tool.get("description") or "", *schemas, tool.get("annotations") or {})

    @property
    def repeatable(self) -> bool:
        """Whether the server says that calling it twice does no more than calling it once."""
        return True in (self.annotations.get("readOnlyHint"), self.annotations.get("idempotentHint"))


class ToolResult(NamedTuple):
    content: list[dict[str, Any]]
    structured: Any
    is_error: bool
    meta: dict[str, Any]

    @property
    def text(self) -> str:
        return "\n".join(str(item.get("text", "")) for item in self.content if item.get("type") == "text")

    @property
    def payload(self) -> Any:
        """The structured content, else the text read as JSON, else the text."""
        if self.structured is not None:
            return self.structured
        try:
            return json.loads(self.text)
        except ValueError:
            return self.text
