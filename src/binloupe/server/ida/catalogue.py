"""Every tool. Importing a family registers its tools."""

from importlib import import_module

from binloupe.server.ida.tool import TOOLS

__all__ = ["TOOLS"]

_FAMILIES = "databases survey lists listing code analysis xrefs search memory naming defining types retyping signatures"
for _family in _FAMILIES.split():
    import_module(f"{__package__}.{_family}")
