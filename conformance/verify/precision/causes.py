"""Says why one node's narrow arithmetic spoils the outputs. Each cause is tried out by applying its remedy."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.load.graph import QuantGrid
from opconform.conformance.verify.precision.quantized import grid_constants
from opconform.conformance.verify.precision.twin import INTEGER_PRODUCTS, Recipe, Twin, Unit

_REMOVED = 0.5  # A remedy has to leave less than this share of the error.
_CROWDED = 0.25  # of the nonzero values lie within a step or two of zero
_RECALIBRATE = "calibrate on inputs like these"


class Cause(NamedTuple):
    kind: Literal["saturation", "shared range", "calibration", "overflow", "range", "rounding"]
    text: str
    remedy: str = ""  # besides keeping the node in float32


ROUNDING = Cause("rounding", "its rounding reaches the outputs")


class CauseFinder:
    def __init__(self, twin: Twin, values: Mapping[str, Array], error_of: Callable[[Recipe], float]) -> None:
        """`values` are those of the sites and of the products' inputs, in float32."""
        self.twin, self.values, self.error_of = twin, values, error_of

    def of_the_calibration(self, budget: float) -> Cause | None:
        """Returns a cause if ranges taken from this sample are all that it takes to meet the budget."""
        twin = self.twin
        as_it_is = Recipe((), twin.sites.keys(), twin.switchable)
        if not twin.quantized or not twin.sites or (before := self.error_of(as_it_is)) <= budget:
            return None
        after = self.error_of(as_it_is._replace(constants=self._recalibrated(*twin.sites)))
        if after > min(budget, _REMOVED * before):
            return None
        text = f"the calibration does not fit these inputs: with ranges taken from them the error is {after:.2g}"
        return Cause("calibration", text, _RECALIBRATE)

    def of_unit(self, unit: Unit, error: float) -> Cause:
        """Returns the cause of `error`, which the outputs have while only this unit is narrow."""
        alone = self.twin.recipe([unit])
        if (unsigned := self._weights_as_uint8(unit)) and self.error_of(
            alone._replace(constants=unsigned)
        ) < _REMOVED * error:
            text = "the kernel saturates on int8 weights on this CPU; with the same weights in uint8 it does not"
            return Cause("saturation", text, "quantize with reduce_range=True, or with uint8 weights")
        if unit.weights and self.error_of(Recipe(rounded=[unit])) > (1 - _REMOVED**2) * error:
            return self._of_weights(unit)
        sites = [name for name in (*unit.reads, *unit.writes) if name in alone.sites]
        by_site = {name: self.error_of(Recipe(sites=[name])) for name in sites}
        site = max(by_site, key=by_site.__getitem__, default="")
        if site and self.twin.quantized and by_site[site] > (1 - _REMOVED**2) * error:
            return self._of_site(site, "result" if site in unit.writes else "input", by_site[site])
        operand = self.values.get(unit.wide[0].input[0]) if unit.op in INTEGER_PRODUCTS else None
        if operand is not None and self.error_of(Recipe(rounded=[unit])) < _REMOVED * error:
            return _shared_range_cause(operand, _calibrated_grid(operand, np.dtype(np.uint8)), "input") or ROUNDING
        return ROUNDING

    def _weights_as_uint8(self, unit: Unit) -> dict[str, Array]:
        for weight in (self.twin.weights[name] for name in unit.weights):
            arrays = {name: self.twin.constants.get(name) for name in weight.integers}
            signed = {name: each for name, each in arrays.items() if each is not None and each.dtype == np.int8}
            if len(signed) == 2:
                return {name: np.asarray(each.view(np.uint8) ^ np.uint8(0x80)) for name, each in signed.items()}
        return {}

    def _of_weights(self, unit: Unit) -> Cause:
        for weight in (self.twin.weights[name] for name in unit.weights):
            if weight.exact is None:
                continue
            lost = np.count_nonzero((weight.rounded == 0) & (weight.exact != 0)) / max(weight.exact.size, 1)
            if self.twin.quantized and lost >= _CROWDED and weight.exact.ndim > 1:
                return Cause("shared range", f"its weights share a range in which {lost:.0%} of them round to zero")
            if not self.twin.quantized and not np.allclose(weight.rounded, weight.exact, rtol=0.01, atol=0):
                worst = np.argmax(np.abs(weight.rounded - weight.exact))
                if abs((now := weight.rounded.flat[worst]) - (was := weight.exact.flat[worst])) > 0.01 * abs(was):
                    return Cause("range", f"its constant {was:.4g} is out of range, and has become {now:.4g}")
        return Cause("rounding", "the rounding of its weights reaches the outputs")

    def _of_site(self, site: str, role: str, error: float) -> Cause:
        grid, values = self.twin.sites[site].grid, self.values[site]
        assert grid is not None
        (low, high), fitted = grid.ends, _calibrated_grid(values, grid.dtype)
        if self.error_of(Recipe(sites=[site], constants=self._recalibrated(site))) < _REMOVED * error:
            spans = f"the range of its {role}, {low:.4g} to {high:.4g},"
            actual = f"values from {fitted.ends[0]:.4g} to {fitted.ends[1]:.4g}"
            clipped = np.linalg.norm(values - np.clip(values, low, high))
            if clipped > np.linalg.norm(np.clip(values, low, high) - grid.real(grid.stored(values))):
                return Cause("saturation", f"{spans} saturates on {actual}", _RECALIBRATE)
            if grid.scale > 1.5 * fitted.scale:
                return Cause("calibration", f"{spans} was calibrated too wide for {actual}", _RECALIBRATE)
        return _shared_range_cause(values, grid, role) or ROUNDING

    def _recalibrated(self, *sites: str) -> dict[str, Array]:
        constants: dict[str, Array] = {}
        for name in sites:
            if grid := self.twin.sites[name].grid:
                constants |= grid_constants(name, _calibrated_grid(self.values[name], grid.dtype))
        return constants


def _calibrated_grid(values: Array, dtype: np.dtype[np.generic]) -> QuantGrid:
    """Returns the grid that a calibration by the least and the largest value gives."""
    finite, limits = values[np.isfinite(values)], np.iinfo(dtype.name)
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    scale = (high - low) / (limits.max - limits.min) or 1.0
    return QuantGrid(scale, round(limits.min - low / scale), dtype)


def _shared_range_cause(values: Array, grid: QuantGrid, role: str) -> Cause | None:
    share = np.count_nonzero((values != 0) & (np.abs(values) < 1.5 * grid.scale)) / (np.count_nonzero(values) or 1)
    if share < _CROWDED:
        return None
    low, high = grid.ends
    shared = f"the values of its {role} share one range, {low:.4g} to {high:.4g}"
    return Cause("shared range", f"{shared}, in which {int(100 * share)}% of them round to zero or to the next step")
