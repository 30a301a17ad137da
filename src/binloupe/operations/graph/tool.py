"""Control flow inside a function, and calls between functions."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from binloupe.ir.graph import Dominators, in_order, strongly_connected
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import Block, Exit
from binloupe.model.text import shorten
from binloupe.operations.framework.call import Call, pieces
from binloupe.operations.framework.messages import PagedRequest, PagedResult, Target, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Source, Table, View, table_of
from binloupe.operations.graph.diagrams import Edge, Node, Route, dot, mermaid
from binloupe.queries.targets import find_address, find_function
from binloupe.queries.xrefs import callee_at, neighbours

_MOST_PATHS = 20
Element = Node | Edge | Route


class GraphRequest(PagedRequest, kw_only=True, frozen=True):
    target: Target = ""
    kind: Annotated[
        Literal["blocks", "loops", "dominators", "calls", "callers", "paths"],
        about("calls with no target is the whole program; paths are the shortest call chains to `to`"),
    ] = "blocks"
    to: Annotated[str, about("Where paths end: a function or an import")] = ""
    depth: Annotated[int, Meta(description="Levels of calls or callers", ge=1, le=64)] = 2
    format: Literal["data", "mermaid", "dot"] = "data"


class Graph(PagedResult, kw_only=True):
    kind: str
    nodes: list[Node] | UnsetType = UNSET
    edges: list[Edge] | UnsetType = UNSET
    paths: list[Route] | UnsetType = UNSET
    code: str | UnsetType = UNSET

    def present(self) -> list[View]:
        if self.code is not UNSET:
            return [Source(self.code, "text")]
        edges: dict[str, list[str]] = defaultdict(list)
        for edge in self.edges or []:
            edges[edge.source].append(f"{edge.target} ({edge.kind})")
        views: list[View] = []
        if self.paths is not UNSET:
            views.append(Table((), [[" -> ".join(path.names)] for path in self.paths], "Paths"))
        return [
            *views,
            table_of(self.nodes or [], "Nodes"),
            Table(("from", "to"), list(edges.items()), "Edges"),
        ]


def graph(call: Call, request: GraphRequest) -> Graph:
    """Show a control-flow graph (CFG) or a call graph. Gives basic blocks, loops, dominators or call paths, as
    data, Mermaid or DOT."""
    if not request.target and request.kind != "calls":
        raise BinloupeError(Code.BAD_ARGUMENT, f"A graph of {request.kind} needs a target.")
    if bool(request.to) != (request.kind == "paths"):
        raise BinloupeError(Code.BAD_ARGUMENT, "`to` goes with the kind paths, and each needs the other.")
    result = Graph(kind=request.kind)

    def elements() -> list[Element]:
        order: dict[type, int] = {Route: 0, Node: 1, Edge: 2}
        return sorted(_KINDS[request.kind](call, request), key=lambda element: order[type(element)])

    if request.format == "data":
        page = call.fill(result, call.remember(elements), lambda element: element)
        result.nodes = [element for element in page if isinstance(element, Node)]
        result.edges = [element for element in page if isinstance(element, Edge)]
        if request.kind == "paths":
            result.paths = [element for element in page if isinstance(element, Route)]
    else:
        draw = mermaid if request.format == "mermaid" else dot
        lines = call.remember(lambda: [piece for line in draw(elements()) for piece in pieces(line)])
        result.code = "".join(call.fill(result, lines, str))
    return result


# Inside a function


def _flow(call: Call, request: GraphRequest) -> tuple[int, dict[int, Block]]:
    function = find_function(call, request.target)
    parts = [function, *call.program.fragments(function.addr)]
    return function.addr, {block.start: block for part in parts for block in call.program.blocks(part.addr)}


def _block_node(block: Block) -> Node:
    exit_kind = Exit(block.exit).name.lower()
    return Node(
        addr=hex(block.start), size=block.end - block.start, instructions=block.instructions, exit=exit_kind
    )


def _blocks(call: Call, request: GraphRequest) -> Iterator[Element]:
    blocks = _flow(call, request)[1]
    for block in blocks.values():
        yield _block_node(block)
        for successor in dict.fromkeys(filter(blocks.__contains__, block.successors)):
            kind = Exit(block.exit).name.lower()
            if block.exit == Exit.BRANCH:
                kind = "false" if successor == block.end else "true"
            yield Edge(source=hex(block.start), target=hex(successor), kind=kind)


def _successors(blocks: dict[int, Block], start: int) -> list[int]:
    return [successor for successor in blocks[start].successors if successor in blocks]


def _dominators(call: Call, request: GraphRequest) -> Iterator[Element]:
    entry, blocks = _flow(call, request)
    parents = Dominators.of(entry, partial(_successors, blocks)).parent
    del parents[entry]
    yield from (_block_node(block) for start, block in blocks.items() if start == entry or start in parents)
    for block, parent in sorted(parents.items()):
        yield Edge(source=hex(parent), target=hex(block), kind="dominates")


def _loops(call: Call, request: GraphRequest) -> Iterator[Element]:
    """Each block in a loop, with its innermost loop's header and depth, and the edges back to headers.

    A loop is a strongly connected part; without its header, what is still connected is nested in
    it. Unlike a search by dominators, this also finds loops with several ways in.
    """
    entry, blocks = _flow(call, request)
    successors = partial(_successors, blocks)
    order = {block: rank for rank, block in enumerate(in_order(entry, successors))}
    nodes: dict[int, Node] = {}
    waiting = [(list(blocks), 1)]
    while waiting:
        region, depth = waiting.pop()
        call.control.check()
        for members in strongly_connected(region, successors):
            header = min(members, key=lambda block: (order.get(block, len(order)), block))
            latches = sorted(member for member in members if header in successors(member))
            if not latches:
                continue
            for member in members:
                node = nodes.setdefault(member, _block_node(blocks[member]))
                node.loop, node.depth = hex(header), depth
            yield from (Edge(source=hex(latch), target=hex(header), kind="back") for latch in latches)
            waiting.append(([member for member in members if member != header], depth + 1))
    yield from (nodes[start] for start in sorted(nodes))


# Between functions


def _call_node(call: Call, addr: int, depth: int | None = None) -> Node:
    imported = addr in call.program.import_slots
    return Node(addr=hex(addr), name=shorten(call.names.at(addr) or "", 200), imported=imported, depth=depth)


def _start(call: Call, target: str) -> int:
    found = callee_at(call.program, find_address(call, target))
    return find_function(call, target).addr if found is None else found


def _calls(call: Call, request: GraphRequest) -> Iterator[Element]:
    outward = request.kind == "calls"
    if request.target:
        level, depth_limit = [_start(call, request.target)], request.depth
    else:
        functions = call.program.functions()
        level, depth_limit = [f.addr for f in functions if f.kind not in ("thunk", "fragment")], 1
    depths = dict.fromkeys(level, 0)
    for depth in range(1, depth_limit + 1):
        current, level = level, []
        for addr in current:
            call.control.check()
            for other, kind in neighbours(call.program, addr, outward=outward).items():
                source, target = (addr, other) if outward else (other, addr)
                yield Edge(source=hex(source), target=hex(target), kind=kind)
                if other not in depths:
                    depths[other] = depth
                    level.append(other)
    yield from (_call_node(call, addr, depth if request.target else None) for addr, depth in depths.items())


def _paths(call: Call, request: GraphRequest) -> Iterator[Element]:
    """Searched backwards, since few functions reach the end and a start such as `main` reaches nearly all."""
    start, end = _start(call, request.target), _start(call, request.to)
    onward: dict[int, dict[int, str]] = {end: {}}
    level = [end]
    while level and start not in onward:
        reached: dict[int, dict[int, str]] = defaultdict(dict)
        for addr in level:
            call.control.check()
            for caller, kind in neighbours(call.program, addr, outward=False).items():
                if caller not in onward:
                    reached[caller][addr] = kind
        onward |= reached
        level = list(reached)

    def walk() -> Iterator[list[int]]:
        waiting = [[start]] if start in onward else []
        while waiting:
            path = waiting.pop()
            if path[-1] == end:
                yield path
            waiting += ([*path, step] for step in reversed(onward[path[-1]]))

    paths = list(islice(walk(), _MOST_PATHS))
    yield from (
        Route(names=[shorten(call.names.at(addr) or hex(addr), 80) for addr in path]) for path in paths
    )
    yield from (_call_node(call, addr) for addr in dict.fromkeys(addr for path in paths for addr in path))
    for source, target in dict.fromkeys(step for path in paths for step in pairwise(path)):
        yield Edge(source=hex(source), target=hex(target), kind=onward[source][target])


_KINDS = {
    "blocks": _blocks,
    "loops": _loops,
    "dominators": _dominators,
    "calls": _calls,
    "callers": _calls,
    "paths": _paths,
}


OPERATION = Operation(graph, "graph", ("target",))
