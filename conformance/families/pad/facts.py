"""Facts about a pad's crops and its fill."""

import math

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import Fact, by_role
from opconform.oracle.axes import Margins


def _cropped_away(case: Case) -> bool:
    axes = () if case.violation else case.base.axes
    return any(isinstance(axis.form, Margins) and -min(axis.form) >= max(axis.size, 1) for axis in axes)


def _fill(case: Case) -> str:
    value = by_role(case, "fill", 0)
    return "complex" if isinstance(value, complex) else "float" if isinstance(value, float) else "integer"


def _fill_class(case: Case) -> str:
    value, part = by_role(case, "fill", 0).real, case.dtype.part
    classes = {
        "nan": value != value,
        "infinity": abs(value) == math.inf,
        "negative_zero": repr(value) == "-0.0",
        "zero": value == 0,
        "lowest": value == part.lowest,
        "largest": value == part.largest,
        "fraction": value % 1 != 0,
        "past_2**53": abs(value) > 2**53,
        "past_2**24": abs(value) > 2**24,
    }
    return next((name for name, holds in classes.items() if holds), "whole")


FACTS = {
    "cropped_away": Fact(_cropped_away, bool, "a crop as long as its axis", "no crop as long as its axis"),
    "fill": Fact(_fill, str, "a fill of type"),
    "fill_class": Fact(_fill_class, str, "a fill that is"),
}
