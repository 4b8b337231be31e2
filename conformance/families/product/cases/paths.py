"""Turns the paths of a product into cases that every seed meets."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.patterns import Pattern, patterns_for
from opconform.oracle import DType, Op

_KINDS = ("permuted", "sliced", "channels_last", "misaligned")


def in_patterns(
    op: Op, dtype: DType, calls: Iterable[Geometry], patterns: Sequence[Pattern]
) -> Iterator[tuple[Case, Pattern]]:
    """Yields each valid call with each of the patterns that the dtype has."""
    for call, pattern in product(calls, patterns):
        if pattern in patterns_for(op, dtype) and (case := valid_case_without_values(op, dtype, call)):
            yield case, pattern


def in_each_layout(op: Op, dtype: DType, calls: Iterable[Geometry]) -> Iterator[tuple[Case, Pattern]]:
    """Yields each valid call with one operand at a time transposed, sliced, channels-last or misaligned."""
    for case, pattern in in_patterns(op, dtype, calls, [Pattern.INTEGERS]):
        for (name, tensor), kind in product(case.inputs.items(), _KINDS):
            layout = Layout.of_kind(kind, len(tensor.shape))
            if kind in layout.kinds:
                yield case.with_layouts({name: layout}, ()), pattern
