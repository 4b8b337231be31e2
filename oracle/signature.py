"""An op's signature: its operands and its results, their named dimensions, and the dtypes that go together.

Dimensions are written as in `"N? C H W"`, and tensors that name the same one have the same size there. `N?` may be
absent, `batch...` stands for any number of axes, and a number is a fixed size. The engine draws, shrinks and
describes calls by these names. Which sizes are valid is for the op's own constraints to say.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from opconform.oracle.dtypes import DTYPES, FLOAT32, INT64, DType

# A row gives each tensor its dtype. A lone dtype is the row in which all have it, except that indices are int64
# and that a mask may be bool or float32 too.
# Where an operand may have any of several, the first is the usual one.
Row = DType | Mapping[str, DType | tuple[DType, ...]]


class Operand(NamedTuple):
    """A tensor that an op takes or returns. A result need not name its dimensions, since the plan gives its shape."""

    name: str
    dimensions: str = ""
    role: Literal["data", "bias", "index", "coordinates", "mask"] = "data"
    optional: bool = False
    reversed_by: str = ""  # a flag with which its dimensions come in the reverse order

    @property
    def words(self) -> list[str]:
        return self.dimensions.split()

    def under(self, params: Mapping[str, Any]) -> "Operand":
        """Returns the operand with its dimensions in the order that a call's parameters give them."""
        return self._replace(dimensions=" ".join(self.words[::-1])) if params.get(self.reversed_by) else self

    def shape_given(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """Returns its shape from the sizes of dimensions, under the names that `axis_names` gives them."""
        shape = []
        for word in self.words:
            if word.endswith("..."):
                shape += [size for name, size in sizes.items() if name.partition("[")[0] == word[:-3]]
            elif word.isdigit():
                shape.append(int(word))
            elif (name := word.removesuffix("?")) in sizes:
                shape.append(sizes[name])
        return tuple(shape)

    def axis_names(self, rank: int, absent: frozenset[str] = frozenset()) -> tuple[str, ...]:
        """Returns the dimension of each axis, given the optional ones that are known to be absent."""
        return _axis_names(self.dimensions, rank, absent)


@lru_cache(maxsize=4096)
def _axis_names(dimensions: str, rank: int, absent: frozenset[str]) -> tuple[str, ...]:
    """Gives spare axes to the optional dimensions first. A run such as `batch...` is numbered from its last."""
    words = [word for word in dimensions.split() if word not in absent]
    optional = [word for word in words if word.endswith("?")]
    spare = rank - sum(not word.endswith(("?", "...")) for word in words)
    names = []
    for word in words:
        if word.endswith("..."):
            names += [f"{word[:-3]}[{place}]" for place in range(len(optional) - spare, 0)]
        elif word not in optional or optional.index(word) < spare:
            names.append(word.removesuffix("?"))
    return tuple(names if len(names) == rank else (f"axis {axis}" for axis in range(rank)))


OUTPUT, INDICES = Operand("output"), Operand("indices", role="index")


def image(rank: int, batch: Literal["N", "N?"] = "N?") -> Operand:
    """Returns an input with its channels first, and `rank` spatial axes."""
    return Operand("input", " ".join([batch, "C", *"DHW"[-rank:]]))


ANY_IMAGE = Operand("input", "N C spatial...")


@dataclass(frozen=True, eq=False)
class Signature:
    operands: Sequence[Operand]
    dtypes: Sequence[Row]
    results: Sequence[Operand] = (OUTPUT,)
    broadcasts: str = ""  # a run of dimensions in which an operand may have a size of 1, or lack the leading axes
    is_linear: bool = True  # in each operand, so that the gradient of a lone one does not depend on it

    @cached_property
    def tensors(self) -> Mapping[str, Operand]:
        return {each.name: each for each in (*self.operands, *self.results)}

    @cached_property
    def dimension_names(self) -> list[str]:
        """The names of its operands' dimensions, but not of the runs or the fixed sizes."""
        names = (word.removesuffix("?") for each in self.operands for word in each.words)
        return [name for name in dict.fromkeys(names) if name.isidentifier()]

    @cached_property
    def legal_dtypes(self) -> Mapping[DType, Mapping[str, tuple[DType, ...]]]:
        """The dtypes that each tensor may have, by that of the first operand, which is called the dtype of the call."""
        given = [self._spelt_out(row) if isinstance(row, DType) else row for row in self.dtypes]
        rows = [{name: each if isinstance(each, tuple) else (each,) for name, each in row.items()} for row in given]
        by_first = {row[self.operands[0].name][0]: row for row in rows}
        if len(by_first) < len(rows):
            raise ValueError("two rows of dtypes start with the same one")
        return by_first

    @cached_property
    def rows(self) -> Mapping[DType, Mapping[str, DType]]:
        """The usual dtype of every tensor, by the dtype of the call."""
        return {dtype: {name: each[0] for name, each in row.items()} for dtype, row in self.legal_dtypes.items()}

    def uniform_row(self, dtype: DType) -> Mapping[str, DType]:
        return {name: INT64 if each.role == "index" else dtype for name, each in self.tensors.items()}

    def _spelt_out(self, dtype: DType) -> Mapping[str, DType | tuple[DType, ...]]:
        masks = [each.name for each in self.operands if each.role == "mask"]
        return {**self.uniform_row(dtype), **dict.fromkeys(masks, (dtype, DTYPES["bool"], FLOAT32))}

    @property
    def differentiable(self) -> list[Operand]:
        return [each for each in self.operands if each.role not in ("index", "mask")]

    def backward(self) -> "Signature":
        """Returns the signature of the backward, which takes the gradient and then what else it needs.

        That is any indices or, where a gradient depends on an operand, every operand but a bias.
        """
        output, *indices = self.results
        if len(self.differentiable) == 1 and self.is_linear:
            saved = [*self.operands[1:], *indices]
        else:
            saved = [each for each in self.operands if each.role != "bias"]
        return Signature(
            operands=[Operand("grad_output", output.dimensions), *saved],
            dtypes=[row for row in self.dtypes if isinstance(row, DType) and row.inexact],
            results=[each._replace(name=f"grad_{each.name}", optional=False) for each in self.differentiable],
        )
