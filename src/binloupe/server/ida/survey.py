"""A first look at a binary."""

import heapq
import re

from binloupe.model.text import one_line
from binloupe.queries.function_metrics import callees_of, callers_of
from binloupe.server.ida.context import IdaCall
from binloupe.server.ida.shapes import all_imports, entry_points, segments
from binloupe.server.ida.tool import Json, tool
from binloupe.store.program import StoredFunction

_TOP, _MOST_ROOTS = 15, 100
_CATEGORIES = {
    "crypto": r"(?i:crypt|cipher)|^(?:EVP|AES|SHA\d*|MD5|RSA|SSL|TLS|HMAC)_|^Cert",
    "network": r"^(?:WSA|Internet|WinHttp|Http|Ftp|URLDownload|Dns|curl_|inet_|gethostby)"
    r"|^(?:socket|connect|bind|listen|accept4?|(?:send|recv)(?:to|from|msg)?|closesocket|getaddrinfo|[gs]etsockopt)$",
    "registry": r"^(?:Reg[A-Z]|(?:Nt|Zw)\w+Key$)",
    "process": r"Process|Thread|^(?:ShellExecute|WinExec|VirtualAlloc|VirtualProtect|LoadLibrary|posix_spawn)"
    r"|^(?:v?fork|exec[lv]p?e?|system|popen|kill|wait(?:pid)?|ptrace|dlopen|clone|pthread_create)$",
    "file_io": r"File|Directory|^(?:f?(?:open|close|read|write|stat|seek)|open(?:at|dir)|readdir|lseek|lstat"
    r"|unlink|rename|mkdir|rmdir|fgets|fputs)(?:64)?$",
}


def image_size(call: IdaCall) -> int:
    spans = call.program.memory.segments
    return spans[-1].end - spans[0].start


def _role(function: StoredFunction, callees: int) -> str:
    if function.kind == "thunk":
        return "thunk"
    if callees == 1 and function.size < 100:
        return "wrapper"
    return "leaf" if not callees else "dispatcher" if callees > 10 else "complex"


def _details(call: IdaCall, functions: list[StoredFunction]) -> Json:
    program = call.program
    callees = {}
    for function in functions:
        call.control.check()
        callees[function.addr] = callees_of(program, function.addr) if function.parent is None else []
    called = {target for targets in callees.values() for target in targets}
    own = [function for function in functions if function.kind == "function"]
    roots = (f for f in own if f.addr not in called and not callers_of(program, f.addr))
    used = ((len(program.references_to(s.addr, s.addr + s.size)), s) for s in program.strings())
    categories: dict[str, list[Json]] = {name: [] for name in (*_CATEGORIES, "other")}
    for row in all_imports(call):
        name = row["imported_name"]
        category = next((key for key, pattern in _CATEGORIES.items() if re.search(pattern, name)), "other")
        categories[category].append({"addr": row["addr"], "name": name, "module": row["module"]})
    return {
        "interesting_strings": [
            {"addr": hex(string.addr), "string": string.text, "xref_count": count}
            for count, string in heapq.nlargest(_TOP, used, key=lambda pair: pair[0])
            if count
        ],
        "interesting_functions": [
            {
                "addr": hex(function.addr),
                "name": call.names.of_function(function),
                "size": function.size,
                "xref_count": function.refs,
                "callee_count": len(callees[function.addr]),
                "type": _role(function, len(callees[function.addr])),
            }
            for function in heapq.nlargest(_TOP, own, key=lambda function: function.refs)
        ],
        "imports_by_category": categories,
        "call_graph_summary": {
            "total_edges": sum(map(len, callees.values())),
            "max_depth_estimate": None,
            "root_functions": [
                call.names.of_function(f) for f, _ in zip(roots, range(_MOST_ROOTS), strict=False)
            ],
            "leaf_functions_count": sum(not callees[function.addr] for function in own),
        },
    }


@tool(seconds=120)
def survey_binary(call: IdaCall, detail_level: str = "standard") -> Json:
    """Start here: metadata, segments and counts; unless detail_level is minimal, also the most used strings and
    functions, and imports by category."""
    program = call.program
    functions, regions = list(program.functions()), segments(call)
    library = sum(function.kind == "library" for function in functions)
    named = sum(bool(function.name) and function.kind != "library" for function in functions)
    return {
        "metadata": {
            "path": one_line(str(call.session.path)),
            "module": one_line(call.session.path.name),
            "arch": str(program.memory.pointer_size * 8),
            "base_address": hex(program.header.base),
            "image_size": hex(image_size(call)),
            "md5": program.summary.file.md5,
            "sha256": program.summary.file.sha256,
        },
        "segments": regions,
        "entrypoints": entry_points(call),
        "statistics": {
            "total_functions": len(functions),
            "named_functions": named,
            "library_functions": library,
            "unnamed_functions": len(functions) - named - library,
            "total_strings": program.summary.strings,
            "total_segments": len(regions),
        },
        **({} if detail_level == "minimal" else _details(call, functions)),
    }
