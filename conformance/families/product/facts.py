"""Facts about the size of a product, in terms that no one of its dimensions gives."""

from math import prod

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import Fact
from opconform.oracle.product import Product


def _plan(case: Case) -> Product | None:
    return case.base if not case.violation and isinstance(case.base, Product) else None


def _terms(case: Case) -> int | None:
    return plan.terms_per_element if (plan := _plan(case)) else None


def _rows(case: Case) -> int | None:
    return prod(n for loop, n in plan.loops.items() if loop.startswith(_OF_ROWS)) if (plan := _plan(case)) else None


def _taps(case: Case) -> int | None:
    return prod(plan.loops[tap] for tap in plan.slides) if (plan := _plan(case)) else None


_OF_ROWS = "batch", "M", "sample", "position"
FACTS = {
    "terms": Fact(_terms, int, "the terms of a sum"),
    "rows": Fact(_rows, int, "the rows of the whole batch"),
    "taps": Fact(_taps, int, "the taps of a window"),
}
