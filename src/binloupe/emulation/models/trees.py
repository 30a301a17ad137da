"""Models of what libstdc++'s `map` and `set` call. The tree keeps its order, but is not balanced."""

from binloupe.emulation.models.process import Process, Stopped, model

_PARENT, _LEFT, _RIGHT = 1, 2, 3
"""In words, after the colour. The header's are the root, the first node and the last."""
_RED, _BLACK = 0, 1
_DEEPEST = 100_000


def _get(p: Process, node: int, field: int) -> int:
    return p.memory.integer(node + field * p.cpu.word, p.cpu.word)


def _set(p: Process, node: int, field: int, value: int) -> None:
    p.put(node + field * p.cpu.word, value, p.cpu.word)


def _furthest(p: Process, node: int, side: int) -> int:
    for _ in range(_DEEPEST):
        if not (child := _get(p, node, side)):
            return node
        node = child
    raise Stopped("fault", "A std::map has a cycle.")


def _is_header(p: Process, node: int) -> bool:
    """It is the one red node."""
    return p.memory.integer(node, 4) == _RED


def _neighbour(p: Process, node: int, side: int) -> int:
    if _is_header(p, node):
        return _get(p, node, _RIGHT)
    if child := _get(p, node, side):
        return _furthest(p, child, _LEFT + _RIGHT - side)
    for _ in range(_DEEPEST):
        parent = _get(p, node, _PARENT)
        if _is_header(p, parent) or _get(p, parent, side) != node:
            return parent
        node = parent
    raise Stopped("fault", "A std::map has a cycle.")


model("_ZSt18_Rb_tree_incrementPSt18_Rb_tree_node_base _ZSt18_Rb_tree_incrementPKSt18_Rb_tree_node_base")(
    lambda p, node: _neighbour(p, node, _RIGHT)
)
model("_ZSt18_Rb_tree_decrementPSt18_Rb_tree_node_base _ZSt18_Rb_tree_decrementPKSt18_Rb_tree_node_base")(
    lambda p, node: _neighbour(p, node, _LEFT)
)


@model("_ZSt29_Rb_tree_insert_and_rebalancebPSt18_Rb_tree_node_baseS0_RS_")
def insert(p: Process, is_left: int, node: int, parent: int, header: int) -> None:
    p.put(node, _BLACK)
    for field, value in ((_PARENT, parent), (_LEFT, 0), (_RIGHT, 0)):
        _set(p, node, field, value)
    side = _LEFT if is_left & 0xFF else _RIGHT
    if parent == header:
        for field in (_PARENT, _LEFT, _RIGHT):
            _set(p, header, field, node)
        return
    _set(p, parent, side, node)
    if _get(p, header, side) == parent:
        _set(p, header, side, node)


def _replace(p: Process, old: int, new: int) -> None:
    parent = _get(p, old, _PARENT)
    _set(
        p,
        parent,
        _PARENT if _is_header(p, parent) else _LEFT if _get(p, parent, _LEFT) == old else _RIGHT,
        new,
    )
    if new:
        _set(p, new, _PARENT, parent)


@model("_ZSt28_Rb_tree_rebalance_for_erasePSt18_Rb_tree_node_baseRS_")
def erase(p: Process, node: int, header: int) -> int:
    left, right = _get(p, node, _LEFT), _get(p, node, _RIGHT)
    if left and right:
        _set(p, first := _furthest(p, right, _LEFT), _LEFT, left)
        _set(p, left, _PARENT, first)
    _replace(p, node, right or left)
    root = _get(p, header, _PARENT)
    for side in (_LEFT, _RIGHT):
        _set(p, header, side, _furthest(p, root, side) if root else header)
    return node
