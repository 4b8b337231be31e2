"""Cuts a formula down to a box of its result, so that a result of gigabytes can be judged in parts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import prod
from typing import NamedTuple

from opconform.conformance.check.trials import Box
from opconform.oracle import Shape
from opconform.oracle.formulas.exact import BY_ROWS, ELEMENTWISE
from opconform.oracle.formulas.nodes import Node, in_order
from opconform.oracle.product import Access, Product
from opconform.oracle.tensor import unravel

_FREE = ("reshape", "permute", "broadcast")  # NumPy only makes a view for these
_PRODUCTS_PER_ELEMENT = 300  # that BLAS adds up while a rule goes over one element
_WORTH_HALVING = 0.9


class Piece(NamedTuple):
    """The box of an operand that a part of a formula reads. It is the setting of that operand's node."""

    name: str
    box: Box


def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def _shape(box: Box) -> Shape:
    return tuple(map(len, box))


def part_of(result: Node, box: Box) -> Node:
    """Returns a formula for a box of the result, which reads only what that needs."""
    wanted: dict[Node, dict[Box, None]] = {result: {box: None}}
    order, made = in_order([result]), dict[tuple[Node, Box], Node]()

    @cache
    def step(node: Node, box: Box) -> "_Step":
        return _step(node, box)

    for node in reversed(order):
        for each in wanted.get(node, ()):
            for arg, part in zip(node.args, step(node, each).reads, strict=True):
                wanted.setdefault(arg, {})[part] = None
    for node in order:
        for each in wanted.get(node, ()):
            reads, setting, covered = step(node, each)
            args = tuple(made[arg, part] for arg, part in zip(node.args, reads, strict=True))
            made[node, each] = _cropped(replace(node, args=args, shape=_shape(covered), setting=setting), covered, each)
    return made[result, box]


def _cropped(node: Node, covered: Box, box: Box) -> Node:
    for axis, (has, wants) in enumerate(zip(covered, box, strict=True)):
        if has != wants:
            node = node.take(axis, range(wants.start - has.start, wants.stop - has.start))
    return node


class _Step(NamedTuple):
    reads: Sequence[Box]  # of each argument
    setting: object
    covered: Box  # what the primitive then gives, which holds the box that is wanted


def _step(node: Node, box: Box) -> _Step:
    primitive, setting, full = node.primitive, node.setting, whole(node.shape)
    if primitive == "operand":
        return _Step((), Piece(setting, box), box)
    if box != full and all(box):
        if primitive in ELEMENTWISE or primitive == "broadcast":
            return _Step([_broadcast_from(each.shape, box) for each in node.args], setting, box)
        if primitive in BY_ROWS or primitive in ("gather", "concatenate"):
            axes = (setting,) if primitive == "concatenate" else setting
            reads = [_whole_along(axes, each.shape, box) for each in node.args]
            return _Step(reads, setting, _whole_along(axes, node.shape, box))
        if primitive in _STEPS:
            return _STEPS[primitive](node, box)
    return _Step([whole(each.shape) for each in node.args], setting, full)


def _broadcast_from(shape: Shape, box: Box) -> Box:
    return tuple(
        range(1) if size == 1 else each for size, each in zip(shape, box[len(box) - len(shape) :], strict=True)
    )


def _whole_along(axes: Sequence[int], shape: Shape, box: Box) -> Box:
    return tuple(range(size) if axis in axes else box[axis] for axis, size in enumerate(shape))


def _permute(node: Node, box: Box) -> _Step:
    return _Step([tuple(box[node.setting.index(axis)] for axis in range(len(box)))], node.setting, box)


def _take(node: Node, box: Box) -> _Step:
    axis, picked = node.setting
    picked = picked[box[axis].start : box[axis].stop]
    if isinstance(picked, range):
        first, last = sorted((picked[0], picked[-1]))
        moved: Sequence[int] = range(picked.start - first, picked.stop - first, picked.step)
    else:
        first, last = min(picked), max(picked)
        moved = [each - first for each in picked]
    return _Step([(*box[:axis], range(first, last + 1), *box[axis + 1 :])], (axis, moved), box)


def _matmul(node: Node, box: Box) -> _Step:
    (left, right), (*batch, rows, columns) = (each.shape for each in node.args), box
    batches = [_broadcast_from(shape[:-2], tuple(batch)) for shape in (left, right)]
    return _Step([(*batches[0], rows, range(left[-1])), (*batches[1], range(left[-1]), columns)], None, box)


def _reshape(node: Node, box: Box) -> _Step:
    """Within each run of axes that are merged or split together, it reads one stretch that both shapes can hold."""
    source, read, covered = node.args[0].shape, list[range](), list[range]()
    i = j = 0
    while i < len(source) or j < len(box):
        end_i, end_j = min(i + 1, len(source)), min(j + 1, len(box))
        while (have := prod(source[i:end_i])) != (want := prod(node.shape[j:end_j])):
            end_i, end_j = (end_i + 1, end_j) if have < want else (end_i, end_j + 1)
        ours, theirs = node.shape[j:end_j], source[i:end_i]
        stretch = _stretch(box[j:end_j], ours)
        while stretch != (wider := _stretch(_holding(_stretch(_holding(stretch, theirs), theirs), ours), ours)):
            stretch = wider
        read += _holding(stretch, theirs)
        covered += _holding(stretch, ours)
        i, j = end_i, end_j
    return _Step([tuple(read)], None, tuple(covered))


def _stretch(box: Box, shape: Shape) -> range:
    """Returns the row-major positions from a box's first element to its last."""
    first = last = 0
    for each, size in zip(box, shape, strict=True):
        first, last = first * size + each[0], last * size + each[-1]
    return range(first, last + 1)


def _holding(stretch: range, shape: Shape) -> Box:
    """Returns the least box that holds a stretch of row-major positions, and is such a stretch itself."""
    box: list[range] = []
    for first, last, size in zip(unravel(stretch[0], shape), unravel(stretch[-1], shape), shape, strict=True):
        box.append(range(size) if any(len(each) > 1 for each in box) else range(first, last + 1))
    return tuple(box)


def _product(node: Node, box: Box) -> _Step:
    """Keeps of each loop the values that can reach the box, and of each factor what those read."""
    plan: Product = node.setting
    loops = {name: range(extent) for name, extent in plan.loops.items()}
    for index, wanted in zip(plan.result.indices, box, strict=True):
        for loop, step in index.steps.items():
            others = [(loops[name], each) for name, each in index.steps.items() if name != loop]
            least = wanted[0] - index.offset - sum(values[-1] * each for values, each in others)
            most = wanted[-1] - index.offset - sum(values[0] * each for values, each in others)
            first = min(max(-(-least // step), 0), plan.loops[loop] - 1)
            loops[loop] = range(first, max(min(most // step + 1, plan.loops[loop]), first + 1))
    firsts, lasts = ({name: values[end] for name, values in loops.items()} for end in (0, -1))

    def read_by(access: Access) -> Box:
        ends = [
            [min(max(index.at(at), 0), size - 1) for at in (firsts, lasts)]
            for size, index in zip(*access[1:], strict=True)
        ]
        return tuple(range(first, last + 1) for first, last in ends)

    def within(access: Access, part: Box) -> Access:
        pairs = zip(access.indices, part, strict=True)
        return Access(access.tensor, _shape(part), [x._replace(offset=x.at(firsts) - each.start) for x, each in pairs])

    reads = list(map(read_by, plan.factors))
    extents = {name: len(values) for name, values in loops.items()}
    cut = Product.over(extents, within(plan.result, box), *map(within, plan.factors, reads), slides=plan.slides)
    return _Step(reads, cut, box)


_STEPS = {"permute": _permute, "take": _take, "matmul": _matmul, "reshape": _reshape, "product": _product}


def cost_of(result: Node) -> int:
    """Estimates the work of enclosing a formula, in elements that a rule goes over."""
    total = 0
    for node in in_order([result]):
        if node.primitive not in _FREE:
            total += max(prod(each.shape) for each in (node, *node.args))
        if node.primitive == "matmul":
            total += prod(node.shape) * node.args[0].shape[-1] // _PRODUCTS_PER_ELEMENT
        if node.primitive == "product":
            plan = node.setting
            total += prod(plan.loops.values()) // _PRODUCTS_PER_ELEMENT
            total += max(prod(plan.loops[loop] for loop in each.loops) for each in (plan.result, *plan.factors))
    return total


def affordable_shape(result: Node, budget: int) -> Shape:
    """Halves a box's axes, the most costly first, until it is within the budget or halving no longer helps."""
    shape, cost = result.shape, cost_of(result)
    while cost > budget:
        halved = [(*shape[:axis], -(-size // 2), *shape[axis + 1 :]) for axis, size in enumerate(shape) if size > 1]
        # Of axes that save as much the longest goes first, which leaves a box with several elements along each.
        costs = [(cost_of(part_of(result, whole(each))), each) for each in halved]
        least = min((each for each, _ in costs), default=cost)
        if least > _WORTH_HALVING * cost:
            break
        cost, shape = min((each for each in costs if each[0] <= 1.1 * least), key=lambda each: max(each[1]))
    return shape


def box_at(position: int, size: Shape, shape: Shape) -> Box:
    """Returns the tile of a given size that holds an element."""
    tiles = zip(unravel(position, shape), size, shape, strict=True)
    return tuple(range(at // step * step, min(at // step * step + step, end)) for at, step, end in tiles)
