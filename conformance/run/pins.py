"""Which sizes a run pins for an op, by `--shape` or by a backend's domain."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import Condition, holds
from opconform.conformance.core.errors import at
from opconform.conformance.core.layout import KINDS
from opconform.conformance.formats import limits
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.pinned import Pin, alternatives, exact_shape, on_sizes, pinned_call
from opconform.conformance.generate.sizes import REGULAR
from opconform.conformance.generate.specs import drawn_case
from opconform.oracle import DType, Op, Shape

_MOST_ALTERNATIVES = 200
_SAMPLE, _ENOUGH = 120, 8  # random calls, and those of them that have to lie in a domain for it to need no aiming


def shape_name(shape: Shape) -> str:
    return f"shape {','.join(map(str, shape))}"


def pins_for(op: Op, support: Support, dtype: DType, shapes: Sequence[Shape]) -> Iterator[tuple[Pin, Case]]:
    """Yields each pin that has a valid call, with one such. Without `shapes`, they are the domain's own."""
    layouts = tuple(kind for kind in KINDS if support.allows("layout", [kind]) and _allows_strides(support, kind))
    for conditions in islice(alternatives(support.conditions), _MOST_ALTERNATIVES):
        pin = Pin(conditions, layouts or KINDS, support.keywords)
        pins = [pin._replace(conditions=(exact_shape(each), *conditions), name=shape_name(each)) for each in shapes]
        for each in pins if shapes else [pin] * _is_rarely_drawn(op, on_sizes(op, conditions)):
            if case := pinned_call(Seeded(f"pin/{op}"), op, dtype, each):
                with at(f"{op} at {shape_name(case.shape)}"):
                    limits.check_shape(case.shape)
                    limits.check_shape(case.output_shape)
                yield each, case


def aim_of(op: Op, pin: Pin) -> str:
    """Names the rare sizes that a pin aims at. Several `either`s in one domain give many pins with the same aim."""
    sizes = on_sizes(op, pin.conditions)
    return pin.name or repr([each for each in sizes if _is_rarely_drawn(op, [each])] or sizes)


def _allows_strides(support: Support, kind: str) -> bool:
    strides = {"permuted": "strided", "sliced": "strided", "misaligned": "contiguous"}.get(kind, kind)
    return support.allows("strides", strides) and support.allows("aligned", kind != "misaligned")


def _is_rarely_drawn(op: Op, conditions: Sequence[Condition]) -> bool:
    if all(name == "rank" for each in conditions for name in each):
        return False
    inside = (case for case in _random_calls(op) if all(holds(each, case) for each in conditions))
    return len(list(islice(inside, _ENOUGH))) < _ENOUGH


@cache
def _random_calls(op: Op) -> list[Case]:
    draw = Seeded(f"pins/{op}")
    return [drawn_case(draw, op, op.dtypes[0], focus) for focus in REGULAR[:_SAMPLE]]
