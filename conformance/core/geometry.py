"""The geometry of a call: the shapes of the forward op's operands, and its parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from opconform.oracle import DType, Op, Params, Shape, Tensor

IntegerPath = tuple[Any, ...]  # leads to one integer among the parameters


class Dimension(NamedTuple):
    """The axes that have one name and one size. Where an operand is broadcast, its axis is a dimension of its own."""

    name: str
    size: int


@dataclass(frozen=True)
class Geometry:
    """Shapes and parameters. Each change keeps the operands consistent, though the call may still be invalid."""

    op: Op  # the forward one
    shapes: Mapping[str, Shape]  # of the operands that are present
    params: Params
    dtypes: Mapping[str, DType] = field(default_factory=dict)  # of the operands that do not have their usual one

    @classmethod
    def of(cls, op: Op, shape: Shape, params: Params, **others: Shape) -> "Geometry":
        """Takes the first operand's shape, which also serves for any other that has the same dimensions."""
        first, *rest = op.forward_op.signature.operands
        alike = {each.name: shape for each in rest if each.dimensions == first.dimensions}
        return cls(op.forward_op, {first.name: shape} | alike | others, params)

    @property
    def shape(self) -> Shape:
        """The shape of the first operand."""
        return self.shapes[self.op.tensors[0]]

    @property
    def dimensions(self) -> list[Dimension]:
        """The dimensions whose size may change, starting with the axes of the first operand."""
        every = (each for name in self.shapes for each in self.axes(name))
        return [each for each in dict.fromkeys(every) if not each.name.isdigit()]

    def axes(self, operand: str) -> list[Dimension]:
        shape = self.shapes[operand]
        return list(map(Dimension, self.op.signature.tensors[operand].under(self.params).axis_names(len(shape)), shape))

    def resized(self, dimension: Dimension, size: int) -> "Geometry":
        return self.with_sizes({dimension: size})

    def with_sizes(self, sizes: Mapping[Dimension, int]) -> "Geometry":
        shapes = {name: tuple(sizes.get(each, each.size) for each in self.axes(name)) for name in self.shapes}
        params = params_for_shape(self.op, self.shape, shapes[self.op.tensors[0]], self.params)
        return Geometry(self.op, shapes, params, self.dtypes)

    def with_shape(self, shape: Shape) -> "Geometry":
        """Gives the first operand another shape, of any rank."""
        first = self.op.tensors[0]
        if len(shape) == len(self.shape):
            return self.with_sizes(dict(zip(self.axes(first), shape, strict=True)))
        return self.with_shapes(Geometry.of(self.op, shape, self.params).shapes)

    def with_shapes(self, changes: Mapping[str, Shape]) -> "Geometry":
        """Changes some operands' shapes, and leaves the rest as they are."""
        return Geometry(self.op, {**self.shapes, **changes}, self.params, self.dtypes)

    def with_params(self, changes: Params) -> "Geometry":
        return Geometry(self.op, self.shapes, self.params | changes, self.dtypes)

    def integers(self) -> Iterator[tuple[IntegerPath, int]]:
        counted = {each.name for each in self.op.parameters if each.holds_integers}
        for name, value in self.params.items():
            if name in counted:
                yield from _integers_in(value, (name,))

    def with_integer(self, path: IntegerPath, number: int) -> "Geometry":
        params = holder = copy_params(self.params)
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = number
        return Geometry(self.op, self.shapes, params, self.dtypes)

    def without_dimension(self, dimension: Dimension) -> "Geometry":
        shapes = {name: tuple(each.size for each in self.axes(name) if each != dimension) for name in self.shapes}
        return self.with_shapes(shapes)

    def without_operand(self, operand: str) -> "Geometry":
        return replace(self, shapes={name: each for name, each in self.shapes.items() if name != operand})

    def operands(self, dtype: DType) -> dict[str, Tensor]:
        """Returns the forward op's operands, without values."""
        dtypes = {name: self.dtypes.get(name) or self.op.dtype_of(name, dtype) for name in self.shapes}
        return {name: Tensor(dtypes[name], shape, b"") for name, shape in self.shapes.items()}


def params_for_shape(op: Op, old: Shape, new: Shape, params: Params) -> Params:
    """Returns the parameters for a new input shape. One that states the output's batch and channels follows those."""
    sizes = op.parameter("size")
    given = params.get(sizes.name) if sizes and sizes.length is None and op.rank is None else None
    if not sizes or not given or not len(given) == len(old) == len(new):
        return params
    return params | {sizes.name: [new[k] if k < 2 and n == old[k] else n for k, n in enumerate(given)]}


def channel_axis(op: Op, rank: int) -> int | None:
    if not op.is_on_images:
        return None
    axis = -1 if op.channels_last else 1 if op.rank is None else rank - op.rank - 1
    return axis % rank if rank and -rank <= axis < rank else None


def spatial_axes(op: Op, rank: int) -> range:
    if not op.is_on_images:
        return range(0)
    if op.channels_last:
        return range(1, rank - 1)
    return range(max(rank - op.rank, 0) if op.rank else 2, rank)


@cache
def axis_labels(op: Op, rank: int) -> Sequence[str]:
    """Returns what a report calls each axis of the forward's first operand."""
    names = op.forward_op.signature.operands[0].axis_names(rank)
    if not op.is_on_images or op.rank is not None:
        return names
    if rank == 4:
        return "NHWC" if op.channels_last else "NCHW"
    return [f"axis {axis}" for axis in range(rank)]


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def copy_params(params: Params) -> Params:
    """Returns parameters with lists of their own. It is many times quicker than `copy.deepcopy`."""
    copy = params.copy()
    for name, value in params.items():
        if type(value) is list:
            copy[name] = list(map(list, value)) if value and type(value[0]) is list else value.copy()
    return copy


def _integers_in(value: Any, path: IntegerPath) -> Iterator[tuple[IntegerPath, int]]:
    if isinstance(value, list):
        for k, each in enumerate(value):
            yield from _integers_in(each, (*path, k))
    elif value is not None:
        yield path, value
