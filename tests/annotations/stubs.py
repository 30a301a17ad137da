"""Mocks of another tool's API, built from the type stubs that its makers publish.

A name that the stubs lack, or a call that fits none of its overloads, is recorded as a misuse and raises.
"""

import ast
import builtins
import re
import warnings
from functools import cache
from importlib import metadata
from pathlib import Path

_PLAIN = {str: r"\bstr\b", bool: r"\bbool\b", int: r"\b(?:int|short|ea_t)\b", bytes: r"\bbytes\b"}


@cache
def _module(name):
    if name.startswith("ghidra."):
        folder = metadata.distribution("ghidra-stubs").locate_file("ghidra-stubs")
        path = Path(folder, *name.split(".")[1:], "__init__.pyi")
    else:
        path = Path(metadata.distribution("idapro").locate_file(f"idapro/stubs/{name}.pyi"))
    # Ghidra's documentation has backslashes that are no escapes.
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(path.read_text(encoding="utf-8") if path.exists() else "")


def _declared(scope, name):
    return [
        node
        for node in scope.body
        if getattr(node, "name", None) == name or getattr(getattr(node, "target", None), "id", None) == name
    ]


@cache
def _lineage(module, spelled):
    """The class that an annotation names and its bases, each with its module. Empty for any other type."""
    spelled = re.sub(r"^(?:Optional|typing\.Final)\[(.*)\]$", r"\1", spelled).partition("[")[0]
    package, _, name = spelled.rpartition(".")
    for place in (package,) if package.startswith("ghidra.") else (module, "ida_typeinf"):
        outer = [node for node in _module(place).body if isinstance(node, ast.ClassDef)]
        for node in (*outer, *(inner for each in outer for inner in each.body)):
            if isinstance(node, ast.ClassDef) and node.name == name:
                return [
                    (place, node),
                    *(each for b in node.bases for each in _lineage(place, ast.unparse(b))),
                ]
    return []


def _fits(value, parameter):
    spelled = ast.unparse(parameter.annotation) if parameter.annotation else "Any"
    if spelled == "Any" or value is None:
        return spelled == "Any" or not re.search(r"\b(?:int|bool|ea_t)\b", spelled)
    if isinstance(value, Mock):
        return any(re.search(rf"\b{node.name}\b", spelled) for _, node in value.lineage)
    return bool(re.search(_PLAIN[type(value)], spelled))


def _takes(function, arguments):
    parameters = [parameter for parameter in function.args.args if parameter.arg != "self"]
    enough = len(arguments) >= len(parameters) - len(function.args.defaults)
    return (
        enough
        and (function.args.vararg or len(arguments) <= len(parameters))
        and all(map(_fits, arguments, parameters))
    )


class Mock:
    """A module, a class or an instance. `state` is the test's own."""

    def __init__(self, tool, lineage, state=None):
        vars(self).update(tool=tool, lineage=lineage, state=state)

    def __getattr__(self, name):
        # Java's classes inherit overloads.
        if found := [(module, node) for module, scope in self.lineage for node in _declared(scope, name)]:
            return self.tool.member(self, found[0][0], [node for _, node in found])
        raise self.tool.misuse(f"{name} is not in the stubs")

    def __setattr__(self, name, value):
        getattr(self, name)
        vars(self)[name] = value

    def __call__(self, *arguments):
        node = self.lineage[0][1]
        if not any(_takes(overload, arguments) for overload in _declared(node, "__init__")):
            raise self.tool.misuse(f"No constructor of {node.name} takes {arguments}")
        return Mock(self.tool, self.lineage, (node.name, *arguments))


class Tool:
    """A subclass answers a function or a property with a method of its name. Others succeed, unless `failing`."""

    def __init__(self, failing=()):
        self.calls, self.misuses, self.failing = [], [], failing

    def misuse(self, message):
        self.misuses.append(message)
        return TypeError(message)

    def instance(self, module, name, state=None):
        return Mock(self, _lineage(module, name), state)

    def arguments_of(self, name):
        return [arguments for called, *arguments in self.calls if called == name]

    def member(self, owner, module, nodes):
        first = nodes[0]
        if isinstance(first, ast.ClassDef):
            return self.instance(module, first.name)
        if isinstance(first, ast.AnnAssign):
            name = first.target.id
            return (
                getattr(self, name) if hasattr(self, name) else self._result(module, first.annotation, True)
            )

        def call(*arguments):
            overload = next((node for node in nodes if _takes(node, arguments)), None)
            if overload is None:
                raise self.misuse(f"No overload of {first.name} takes {arguments}")
            self.calls.append((first.name, *arguments))
            if first.name not in self.failing and hasattr(self, first.name):
                return getattr(self, first.name)(owner.state, *arguments)
            return self._result(module, overload.returns, first.name not in self.failing)

        return call() if "property" in map(ast.unparse, first.decorator_list) else call

    def _result(self, module, annotation, succeeds):
        spelled = ast.unparse(annotation)
        if lineage := _lineage(module, spelled):
            return Mock(self, lineage) if succeeds else None
        if re.search(r"\bstr\b", spelled):
            return "" if succeeds else None
        return None if spelled == "None" else succeeds if spelled == "bool" else int(succeeds)

    def run(self, script, predefined=""):
        """Returns the lines that it prints. `predefined` is the module whose names it has without an import."""
        printed, given = [], Mock(self, [(predefined, _module(predefined))] if predefined else [])

        def load(name, *rest):
            is_ours = name.startswith(("ghidra", "ida_", "idc"))
            return Mock(self, [(name, _module(name))]) if is_ours else __import__(name, *rest)

        class Names(dict):
            def __missing__(self, name):
                return getattr(builtins, name) if hasattr(builtins, name) else getattr(given, name)

        exec(script, Names(__builtins__={"__import__": load}, print=printed.append))
        assert not self.misuses, self.misuses
        return printed
