"""The values of inputs. Each pattern fills a tensor in place, on its device, since it may take gigabytes."""

from collections.abc import Callable
from math import inf, nan
from typing import Any, NamedTuple

import torch

from opconform.oracle.formulas.extras import terms_of
from opconform.oracle.formulas.nodes import Node, in_order

_FEW = 4  # elements that are not zero, in the longest sum of a sparse tensor
_MOST_SPIKES = 2**22
_SAMPLE = 4096  # elements, from which a tensor's kind of values is told


class Filler(NamedTuple):
    generator: Any
    terms: int  # of the longest sum that reads the tensor first
    longest: int  # likewise, of any sum

    def normal(self, x: Any, spread: float = 1, mean: float = 0) -> Any:
        return x.normal_(mean, spread, generator=self.generator)

    def integers(self, end: int, count: int) -> Any:
        return torch.randint(end, (count,), generator=self.generator, device=self.generator.device)

    def places(self, x: Any, count: int, at_edges: bool) -> tuple[Any, ...]:
        """Draws distinct elements. With `at_edges`, half of their coordinates lie at the ends of an axis or a block."""
        flat = self.integers(1, count)
        for size in x.shape:
            at = self.integers(size, count)
            if at_edges:
                block = 2 ** (3 + self.integers(10, count))
                edge = (at // block * block - self.integers(2, count)) % size
                at = torch.where(self.integers(2, count) == 0, at, edge.where(self.integers(2, count) == 0, size - 1))
            flat = flat * size + at
        ends = flat.new_tensor([x.numel() - 1] if at_edges else [])
        flat, places = torch.cat([flat, ends]).unique(), list[Any]()
        for size in x.shape[::-1]:
            flat, places = flat // size, [flat % size, *places]
        return tuple(places)

    def spikes(self, x: Any, terms: int, height: float, at_edges: bool) -> Any:
        """Puts a few values in each sum of so many `terms`. None is near 0."""
        places = self.places(x, min(max(_FEW * x.numel() // max(terms, 4 * _FEW), 2), _MOST_SPIKES), at_edges)
        values = self.normal(x.new_empty(len(places[0])))
        return x.index_put_(places, (values + values.sign() / 2) * height)

    def sprinkled(self, x: Any, *values: float) -> Any:
        """Puts in a few special values, and leaves most sums without one."""
        self.normal(x)
        for value in values:
            x[self.places(x, min(max(x.numel() // (8 * self.longest), 1), 64), at_edges=False)] = value
        return x

    def per_row(self, x: Any) -> Any:
        return self.normal(x.new_empty((*x.shape[:-1], 1)))


def _rising(fill: Filler, x: Any) -> Any:
    """Rises along every axis, so that each maximum comes late."""
    fill.normal(x)
    for axis, size in enumerate(x.shape):
        x += torch.linspace(-12, 12, size, device=x.device).reshape(-1, *(1,) * (x.dim() - axis - 1)).to(x.dtype)
    return x


def _masked(fill: Filler, x: Any) -> Any:
    """Has -inf here and there, and at the start of some rows for more than a block."""
    fill.spikes(fill.normal(x), 4 * _FEW, -inf, at_edges=True).nan_to_num_(-inf, -inf, -inf)
    x[(*[slice(None, None, 2)] * (x.dim() - 1), slice(x.shape[-1] * 3 // 4))] = -inf
    return x


def _height(terms: int) -> float:
    """Returns the size of a spike that gives a sum of products its usual size."""
    return float(min(max(terms / _FEW, 1) ** 0.5, 32))


PATTERNS: dict[str, Callable[[Filler, Any], Any]] = {
    "normal": lambda fill, x: fill.normal(x),
    "moderate": lambda fill, x: fill.normal(x, 6),
    "large": lambda fill, x: fill.normal(x, 60),
    "very large": lambda fill, x: fill.normal(x, 400),  # on which a product of two layers passes a finite mask
    "huge": lambda fill, x: fill.normal(x, 5000),
    "tiny": lambda fill, x: fill.normal(x, 0.002),
    "negative": lambda fill, x: fill.normal(x, 2).abs_().add_(0.5).neg_(),
    "far negative": lambda fill, x: fill.normal(x, 3, -200),
    "offset": lambda fill, x: fill.normal(x, 1, 300 if x.itemsize > 2 else 20),
    "far offset": lambda fill, x: fill.normal(x, 1, 2000 if x.itemsize > 2 else 100),
    "mixed": lambda fill, x: fill.normal(x).mul_(fill.per_row(x).mul_(5).clamp_(-14, 7).exp_()),
    "stepped": lambda fill, x: fill.normal(x, 4).round_().div_(2),  # which has ties, zeros and the usual thresholds
    "zero": lambda fill, x: x.zero_(),
    "sparse": lambda fill, x: fill.spikes(x.zero_(), fill.terms, _height(fill.terms), at_edges=False),
    "edge": lambda fill, x: fill.spikes(x.zero_(), fill.longest, _height(fill.longest), at_edges=True),
    "peaked": lambda fill, x: fill.spikes(fill.normal(x, 1, -40), fill.longest, 1, at_edges=True),
    "rising": _rising,
    "NaN": lambda fill, x: fill.sprinkled(x, nan),
    "infinite": lambda fill, x: fill.sprinkled(x, inf, -inf),
    "masked": _masked,
}


def sum_lengths(results: list[Node]) -> dict[str, tuple[int, int]]:
    """Returns, for each operand, the terms of the longest sum that reads it first, and of any that it reaches."""
    first: dict[Node, int] = {}
    longest: dict[Node, int] = {}
    nodes = in_order(results)
    for node in reversed(nodes):
        own = terms_of(node)
        for arg in node.args:
            first[arg] = max(first.get(arg, 1), own if own > 1 else first.get(node, 1))
            longest[arg] = max(longest.get(arg, 1), longest.get(node, 1), own)
    return {x.setting: (first.get(x, 1), longest.get(x, 1)) for x in nodes if x.primitive == "operand"}


class Structure(NamedTuple):
    """What every draw of an input has in common. A candidate may rely on that, so each pattern keeps it."""

    is_discrete: bool = False  # as a mask or a label is
    has_fixed_places: bool = False  # where it is always 0 or infinite, as in a triangular matrix
    is_symmetric: bool = False
    sums_to_one: bool = False

    @classmethod
    def of(cls, first: Any, second: Any) -> "Structure":
        if not first.is_floating_point() or first.itemsize == 1 or not first.numel():
            return cls(is_discrete=True)
        if first.numel() == 1 or first.shape != second.shape:
            return cls()
        values = first.flatten()[:: max(first.numel() // _SAMPLE, 1) | 1].double().unique()
        is_discrete = 1 < len(values) <= 3 and (first.numel() >= 8 or bool((values == values.round()).all()))
        fixed = _is_fixed(first)
        has_fixed_places = bool(fixed.any() and not fixed.all()) and torch.equal(fixed, _is_fixed(second))
        is_square = first.dim() > 1 and first.shape[-1] == first.shape[-2] > 1
        is_symmetric = len(values) > 1 and is_square and torch.equal(first, first.mT)
        sums = first.sum(-1, dtype=torch.float32)
        is_near_one = bool(((sums - 1).abs() < 8 * torch.finfo(first.dtype).eps ** 0.75).all())
        return cls(
            is_discrete, has_fixed_places, is_symmetric, len(values) > 1 and is_near_one and bool(values[0] >= 0)
        )


def _is_fixed(x: Any) -> Any:
    return (x == 0) | x.isinf()


def fill_input(x: Any, pattern: str, fill: Filler, structure: Structure, domain: str) -> None:
    """Replaces the given values by a pattern's, within a domain: "any", "positive", "unit" or "given"."""
    if pattern == "given" or domain == "given" or structure.is_discrete:
        return
    is_plain = domain == "any" and not structure.sums_to_one
    if not is_plain and pattern in ("NaN", "infinite", "masked"):
        pattern = "normal"
    places = _is_fixed(x) if structure.has_fixed_places else None
    kept = None if places is None else x[places]
    PATTERNS[pattern](fill, x if x.dim() else x[None])
    if structure.sums_to_one:
        x.copy_(x.clamp_(-8, 8).softmax(-1))
    elif domain == "unit":
        x.clamp_(-4, 4).sigmoid_()
    elif domain == "positive":
        x.abs_()
    if structure.is_symmetric:
        x.copy_(x.triu() + x.triu(1).mT)
    if places is not None:
        x[places] = kept
