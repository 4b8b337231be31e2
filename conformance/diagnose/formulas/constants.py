"""Finds the value that a kernel has for one of a formula's constants."""

from collections.abc import Iterator

import numpy as np

from opconform.conformance.core.arrays import Array, raw, real_parts
from opconform.conformance.diagnose.fault_models.model import outcome_of
from opconform.conformance.diagnose.formulas.edits import Edit, steps_of
from opconform.conformance.diagnose.formulas.text import expression
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.judge.formulas import Enclosed

_STEPS, _MOST_DIGITS = 12, 6
_CLOSER = 1 / 8  # the share of the error that a fit may leave


def constant_edits(failure: Observation) -> Iterator[Edit]:
    """Yields, for each constant that can account for most of the error, its fitted value with ever more digits."""
    constants = {expression(node): float(node.setting) for node in steps_of(failure.case) if not node.args}
    for text, value in constants.items():
        if np.isfinite(value) and (fitted := _fitted(failure, text, value)) is not None:
            values = dict.fromkeys(f"{fitted:.{digits}g}" for digits in range(1, _MOST_DIGITS + 1))
            yield from (Edit("constant", f"{float(each):g}", (text,)) for each in values)


def _fitted(failure: Observation, text: str, value: float) -> float | None:
    """Takes damped Gauss-Newton steps. Each element counts by its error as a share of its own size."""
    got = np.concatenate([real_parts(raw(each), each.dtype) for each in failure.results.values()])
    usable = np.isfinite(got)
    weights = 1 / (np.abs(got[usable]) + np.median(np.abs(got[usable])) + 1e-30) if usable.any() else 0

    def residuals(guess: float) -> Array:
        answers = outcome_of(Edit("constant", repr(guess), (text,)).predict, failure.case)
        if not isinstance(answers, dict) or any(answers[k].shape != each.shape for k, each in failure.results.items()):
            return np.full(1, np.nan)
        middles = [each.middles for name in failure.results if isinstance(each := answers[name], Enclosed)]
        return np.asarray((np.concatenate(middles).astype(float) - got)[usable] * weights)

    with np.errstate(all="ignore"):
        now = residuals(value)
        at_first = now @ now
        for _ in range(_STEPS):
            nudge = max(abs(value) * 1e-4, 1e-9)
            slope = (residuals(value + nudge) - now) / nudge
            step = -float(slope @ now / (slope @ slope)) if slope.shape == now.shape else np.nan
            tries = ((value + step * share) for share in (1, 0.9, 0.5, 0.1) if np.isfinite(step))
            better = next(((each, new) for each in tries if (new := residuals(each)) @ new < now @ now), None)
            if better is None:
                break
            value, now = better
    return value if now @ now < at_first * _CLOSER**2 else None
