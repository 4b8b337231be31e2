"""Draws an op's calls by its signature and the roles of its parameters. The oracle says which are valid."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

from opconform.conformance.core.arrays import Array, raw, with_raw
from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.geometry import Geometry, spatial_axes, with_size
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.patterns import Pattern, plainest_pattern
from opconform.conformance.generate.sizes import ParamStyle, at_least, leaves_alone, wide_amount
from opconform.conformance.generate.values import first_operand, in_pattern
from opconform.oracle import DType, Op, Params, Shape, Tensor
from opconform.oracle.parameters import REQUIRED, Parameter

MOST_DRAWS = 300
_MOST_USUAL, _MOST_SWEPT = 24, 40_000
_LEAST_SIZES = (0, 2, 3, 4, 6, 9, 13, 21)  # to which short axes are grown in turn, until the parameters fit
_USUAL_WINDOWS = ((2, 2, 0), (3, 2, 1), (3, 1, 1), (3, 2, 0), (3, 3, 0), (5, 1, 2))  # size, stride and padding
_USUAL_FACTORS = (2, 0.5, 0, 1.3)  # of an output size to the input's, where 0 gives a size of 1

# Cuts or repeats the elements of a case's tensor of this name, to give them a new shape.
Cut = Callable[[Array, str, Shape], Array]


class Sweep(NamedTuple):
    """Every combination of these sizes and parameter entries. Those that the oracle rejects are passed over."""

    shape: Sequence[Sequence[int]]  # the options for each axis
    params: Mapping[str, Any]  # like the parameters, with a range or a tuple of options for each entry


class Cases:
    """Serves any op whose operands all have their shapes from the first. A family overrides what it knows better."""

    RANKS: Sequence[int] = 4, 4, 3, 5  # drawn from where the signature fixes none; a repeat makes one likelier
    BASES_TO_BREAK = 2  # the valid calls on which `params_breaking` is tried
    SAME_SIGN_IF_WIDE = 0.5  # the share of long sums whose terms all have one sign, so that rounding errors pile up

    def __init__(self, op: Op) -> None:
        self.op = op.forward_op
        self.rank = self.op.rank or 0  # the number of spatial axes, where that is fixed
        self.parameters = self.op.parameters  # what `draw_params` draws

    def ranks(self) -> Sequence[int]:
        """Returns the ranks of the first operand to draw from, the commonest first."""
        if self.op.rank is None:
            return self.RANKS
        batched = self.op.rank + 2
        return (batched, batched, batched, batched - 1) if self.op.dimensions[0] == "N?" else (batched,)

    def call(self, shape: Sequence[int], params: Params) -> Geometry:
        return Geometry.of(self.op, tuple(shape), params)

    def drawn(self, draw: Draw, dtype: DType, shape: Sequence[int], style: ParamStyle) -> Geometry:
        """Returns a valid call whose first operand has about this shape."""
        adjusted = list(shape)
        params = self.draw_params(draw, dtype, adjusted, style)
        return self.call(adjusted, params)

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        """Returns valid parameters, and adjusts `shape` to suit them."""
        for _ in range(MOST_DRAWS):
            own = list(shape)
            if style == "usual":
                drawn = self._usual_params(tuple(shape), draw.integer(0, 10**6))
            else:
                drawn = self.draw_any_params(draw, own, style)
            if (valid := self._fitted(tuple(own), drawn, dtype)) is not None:
                shape[:] = valid
                return drawn
        raise self.none_valid(shape)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        """Returns the calls that models make, and that kernels have fast paths for, each on a shape near this one."""
        count = min(len(list(self._usual_amounts(shape))) * len(self._modes), _MOST_USUAL)
        calls = (self._usual_params(shape, number) for number in range(count))
        return [self.call(valid, each) for each in calls if (valid := self._fitted(shape, each)) is not None]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        """Returns a plain call that changes this axis and no other, on a shape near this one, if there is such."""
        axes, params = spatial_axes(self.op, len(shape)), self.plain_params(shape)
        sized = [each for each in self.parameters if each.kind == "per_axis" and each.role in ("window", "size")]
        if not sized or len(axes) != sized[0].length:
            return self.usual_calls(shape)[0] if axis == len(shape) - (2 if self.op.channels_last else 1) else None
        if axis not in axes:
            return None
        n = self.sizes_for(sized[0], shape)[axes.index(axis)]
        params[sized[0].name][axes.index(axis)] = 2 if sized[0].role == "window" else 2 * n if n < 1000 else n // 2
        return self.call(self._fitted(at_least(shape, axis, 2), params) or shape, params)

    def sweep(self) -> Sweep:
        """Returns as many sizes, and values of each parameter, as keep an exhaustive sweep short."""
        rank = self.ranks()[0]
        spatial = spatial_axes(self.op, rank)
        for most in range(12, 0, -1):
            shape: list[Sequence[int]] = [range(1, most + 2) if k in spatial else (2,) for k in range(rank)]
            shape[0] = (1,)
            if self.op.nearest_valid_shape:
                shape[-1 if self.op.channels_last else 1] = range(1, 10)
            options = {each.name: _options_to_sweep(each, most) for each in self.parameters}
            entries = [entry for each in options.values() for entry in (each if isinstance(each, list) else [each])]
            if prod(map(len, [*shape, *entries])) <= _MOST_SWEPT:
                break
        return Sweep(shape, options)

    def params_breaking(self, base: Case, constraint: str) -> Params:
        """Returns changes to a valid case's parameters that break a constraint where no change to an integer would."""
        return {}

    def completed(self, draw: Draw, geometry: Geometry, dtype: DType) -> Geometry:
        """Returns a call with whatever depends on its dtype, such as zero points."""
        return geometry

    def consistent(self, old: Geometry, new: Geometry) -> Geometry:
        """Returns a changed geometry, with whatever has to follow from that change."""
        nearest = self.op.nearest_valid_shape
        return new.with_shape(nearest(new.shape, new.params)) if nearest else new

    def is_cheap(self, case: Case, style: ParamStyle) -> bool:
        """Whether a drawn case is quick enough to judge."""
        grows_little = prod(case.output_shape) <= max(2 * prod(case.shape), 600)
        return grows_little or (style != "small" and case.size < 150_000)

    def cost(self, case: Case) -> int:
        return case.size

    def usual_patterns(self, op: Op, dtype: DType) -> Sequence[Pattern]:
        """Returns the patterns that the usual calls take in turn."""
        return [plainest_pattern(op) if op.computes else Pattern.PATCHWORK]

    def pattern_for(self, case: Case, pattern: Pattern) -> Pattern:
        """Returns a drawn pattern, or another if that one would be slow to judge on this case."""
        is_slow = case.op.sums and pattern == Pattern.EXTREMES and case.size > 1000  # overflows are judged one by one
        return Pattern.INTEGERS if is_slow else pattern

    def edges(self, op: Op, dtype: DType) -> Iterator[tuple[Case, Pattern]]:
        """Yields valid cases without values that every seed has to meet, besides those of `generate/edges.py`."""
        return iter(())

    def values(self, case: Case, pattern: Pattern, seed: int) -> dict[str, Tensor]:
        """Returns each operand with values. The case may be one of the backward."""
        others = {name: self.later_operand(case, name, seed) for name in case.op.tensors[1:]}
        first = first_operand(case.with_inputs(others) if others else case, pattern, seed)
        return {case.op.tensors[0]: first, **others}

    def later_operand(self, case: Case, name: str, seed: int) -> Tensor:
        draw = Seeded(f"{name}/{seed}")
        pattern = draw.choice((Pattern.ORDINARY, Pattern.ORDINARY, Pattern.INTEGERS, Pattern.IMPULSES))
        return in_pattern(case.inputs[name], pattern, draw)

    def carried_over(self, old: Case, new: Case, name: str, cut: Cut) -> Tensor:
        """Returns an operand of a case that has been reshaped, with values from the old one."""
        tensor, shape = old.inputs[name], new.inputs[name].shape
        return with_raw(tensor, cut(raw(tensor).reshape(tensor.shape), name, shape), shape)

    def sizes_for(self, parameter: Parameter, shape: Sequence[int]) -> list[int]:
        """Returns the size of the axis that each of a parameter's entries is for, and 1 where there is no axis."""
        sizes = [shape[axis] for axis in spatial_axes(self.op, len(shape))]
        return ([1] * (parameter.length or 0) + sizes)[len(sizes) :]

    def plain_params(self, shape: Sequence[int]) -> Params:
        """Returns the parameters that change least."""
        plain: Params = {}
        for each in self.parameters:
            if each.role == "size" and each.length:
                plain[each.name] = [max(n, 1) for n in self.sizes_for(each, shape)]
            elif each.default is REQUIRED or callable(each.default):
                plain[each.name] = [each.options[0]] * each.length if each.length else each.options[0]
            else:
                plain[each.name] = each.default_among(plain)
        return plain

    def draw_any_params(self, draw: Draw, shape: list[int], style: ParamStyle) -> Params:
        """Returns parameters that may not be valid. It may grow `shape`."""
        drawn, axes = self.plain_params(shape), spatial_axes(self.op, len(shape))
        extreme, large = style in ("wide", "vast"), prod(shape) > 20_000
        alone = [
            extreme or (large and shape[axis] <= 2) or (style != "trap" and leaves_alone(draw, shape, shape[axis]))
            for axis in axes
        ]
        for each in self.parameters:
            if not each.options or (each.default is None and draw.chance(0.75)):
                continue
            if not each.length:
                drawn[each.name] = draw.choice(each.options)
            elif each.default is not REQUIRED and style != "trap" and draw.chance(0.3):
                drawn[each.name] = each.default_among(drawn)  # many kernels take only some of the parameters
            else:
                for k, n in enumerate(self.sizes_for(each, shape)):
                    if len(alone) != each.length or not alone[k]:
                        drawn[each.name][k] = self._entry(draw, each, drawn, k, n)
        if extreme and axes:
            self._widen(draw, shape, drawn, wide_amount(draw, style))
        return drawn

    def none_valid(self, shape: Sequence[int]) -> UsageError:
        return UsageError(f"{self.op} has no valid case among {MOST_DRAWS} drawn near the shape {list(shape)}")

    def _fitted(self, shape: Shape, params: Params, dtype: DType | None = None) -> Shape | None:
        """Returns the nearest shape for which the parameters are valid, if one turns up."""
        op = self.op

        def valid(sizes: Shape) -> Shape | None:
            sizes = op.nearest_valid_shape(sizes, params) if op.nearest_valid_shape else sizes
            return sizes if valid_case_without_values(op, dtype or op.dtypes[0], self.call(sizes, params)) else None

        axes = spatial_axes(op, len(shape))
        grown = (tuple(max(n, least) if k in axes else n for k, n in enumerate(shape)) for least in _LEAST_SIZES)
        found = next((each for each in map(valid, dict.fromkeys(grown)) if each is not None), None)
        for k in axes:  # an axis that had no need to grow goes back
            if found and len(axes) > 1 and not op.nearest_valid_shape and found[k] != shape[k]:
                found = valid(with_size(found, k, shape[k])) or found
        return found

    def _usual_params(self, shape: Shape, number: int) -> Params:
        """Returns a usual call's parameters. Its number runs through the modes first, and then the amounts."""
        amounts = list(self._usual_amounts(shape))
        turn, place = divmod(number, len(self._modes))
        return self.plain_params(shape) | amounts[(turn + place) % len(amounts)] | self._modes[place]

    @cached_property
    def _modes(self) -> list[Params]:
        modes = {each.name: each.options for each in self.parameters if each.kind in ("flag", "choice")}
        return [dict(zip(modes, values, strict=True)) for values in product(*modes.values())]

    def _usual_amounts(self, shape: Shape) -> Iterator[Params]:
        by_role = {each.role: each for each in self.parameters if each.holds_integers}
        if "window" in by_role:
            given = {role: by_role[role] for role in ("window", "stride", "pad") if role in by_role}
            for kernel, stride, pad in _USUAL_WINDOWS:
                amounts = {"window": kernel, "stride": stride, "pad": pad}
                yield {each.name: [amounts[role]] * (each.length or 1) for role, each in given.items()}
        elif (size := by_role.get("size")) and size.length:
            for factor in _USUAL_FACTORS:
                yield {size.name: [max(int(n * factor), 1) for n in self.sizes_for(size, shape)]}
        else:
            ranged = [each for each in self.parameters if each.holds_integers and each.values]
            for k in (1, 2, 3):
                values = [(each, each.values[k % len(each.values)]) for each in ranged]
                yield {each.name: [n] * each.length if each.length else n for each, n in values}

    def _entry(self, draw: Draw, parameter: Parameter, drawn: Params, k: int, n: int) -> int:
        entry: int = draw.choice(parameter.values)
        if parameter.role == "size" and (n > 8 or draw.chance(0.3)):
            return max(draw.choice((n // 2, n // 3 + 1, n - 1, n + 1, n + n // 3, 2 * n if n < 300 else n, entry)), 1)
        if parameter.role == "window" and n > 1000:
            return min(entry, 3)
        if parameter.role == "pad" and (window := self.op.parameter("window")) and draw.chance(0.9):
            return min(entry, int(drawn[window.name][k]) // 2)
        return entry

    def _widen(self, draw: Draw, shape: list[int], drawn: Params, amount: int) -> None:
        """Makes one window, output size or input size large."""
        axes = spatial_axes(self.op, len(shape))
        k = draw.integer(0, len(axes) - 1)
        by_role = {each.role: drawn[each.name] for each in self.parameters if each.length == len(axes)}
        if "window" in by_role:
            shape[axes[k]], by_role["window"][k] = amount + draw.integer(0, 3), amount
            if "pad" in by_role and amount < 100 and draw.chance(0.5):
                by_role["pad"][k] = amount // 2
        elif "size" in by_role and (amount > 10_000 or draw.chance(0.5)):
            by_role["size"][k] = amount
        elif "size" in by_role:
            shape[axes[k]], by_role["size"][k] = amount, draw.integer(1, 3)


def _options_to_sweep(parameter: Parameter, most: int) -> Any:
    options = parameter.options[: max(most - 2 if parameter.role in ("pad", "dilation", "stride") else most, 2)]
    if parameter.default is None:
        return (None, *options[1:2])
    return [options] * parameter.length if parameter.length else parameter.options[:6]
