"""A node as an engineer would write it. Steps that only move or round elements are not shown."""

from opconform.oracle.formulas.nodes import Node

SILENT = ("reshape", "broadcast", "stored", "either", "unless_overflow")
_OPERATORS = {"add": ("+", 1), "subtract": ("-", 1), "multiply": ("*", 2), "divide": ("/", 2), "matmul": ("@", 2)}
_FUNCTIONS = {"masked_softmax": "softmax", "absolute": "abs", "negate": "-", "take": "flip"}
_ATOM = 3


def expression(node: Node) -> str:
    """Returns the text of the node's own step, in which other values go by their names if they have any."""
    return _spelt_out(node)[0]


def mention(node: Node) -> str:
    return _mention(node)[0]


def shown(node: Node) -> Node:
    """Returns the node whose text stands for this one's."""
    return shown(node.args[0]) if node.primitive in SILENT and not node.name else node


def _mention(node: Node) -> tuple[str, int]:
    return (node.name, _ATOM) if node.name else _spelt_out(node)


def _spelt_out(node: Node) -> tuple[str, int]:
    """Returns the text, and how tightly it binds."""
    if node.primitive in SILENT:
        return _mention(node.args[0])
    if node.primitive in _OPERATORS:
        sign, binding = _OPERATORS[node.primitive]
        return f"{_at_least(node.args[0], binding)} {sign} {_at_least(node.args[1], binding + 1)}", binding
    if node.primitive == "permute":
        return f"{_at_least(node.args[0], _ATOM)}.T", _ATOM
    if not node.args:
        return node.name or (f"{float(node.setting):.6g}" if node.primitive == "constant" else node.primitive), _ATOM
    return f"{_FUNCTIONS.get(node.primitive, node.primitive)}({', '.join(map(mention, node.args))})", _ATOM


def _at_least(node: Node, binding: int) -> str:
    text, own = _mention(node)
    return text if own >= binding else f"({text})"
