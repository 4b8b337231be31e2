"""For a backend that compiles for each shape: a few shapes that between them cover the most, with many values on each.

A *shape* here is all that such a backend may specialise on: sizes, parameters, dtype and layout.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from opconform.conformance.core.facts import entries, fact
from opconform.conformance.generate.coverage import classes_met
from opconform.conformance.generate.patterns import patterns_for
from opconform.conformance.generate.specs import CaseSpec
from opconform.conformance.generate.streams import Index

VALUES_PER_SHAPE = 16
_LATER = 0.35  # a trait that has been met n times is worth _LATER ** n


def best_shapes(candidates: Mapping[Index, CaseSpec], count: int) -> list[Index]:
    """Chooses greedily, each time the shape that adds most to what the others cover."""
    traits = {key: dict(_traits(spec)) for key, spec in candidates.items()}
    met, keys = Counter[object](), list[Index]()
    while traits and len(keys) < count:
        worth = {trait: _LATER**times for trait, times in met.items()}
        keys.append(max(traits, key=lambda key: sum(n * worth.get(each, 1) for each, n in traits[key].items())))
        met.update(list(traits.pop(keys[-1])))
    return keys


def with_values_of_turn(spec: CaseSpec, turn: int) -> CaseSpec:
    """Returns the shape with the next kind of values. Repeated and earlier calls stay on the same shape."""
    case = spec.case
    patterns = list(dict.fromkeys(patterns_for(case.op, case.dtype)))
    before = (case.with_layouts(case.layouts, (), repeat=False),) if turn == VALUES_PER_SHAPE - 1 else ()
    case = case.with_layouts(case.layouts, before, repeat=turn == VALUES_PER_SHAPE - 2)
    return CaseSpec(case, patterns[turn % len(patterns)], spec.seed + turn, spec.style)


def _traits(spec: CaseSpec) -> Iterator[tuple[object, float]]:
    """Yields what a shape covers, each with its weight. A trait counts most on a call that does something."""
    case = spec.case
    own = [each for each in classes_met(case, spec) if each[0] not in ("values", "repeated", "after_another")]
    yield from ((each, 3 if each[0] in ("long_axis", "large_product", "vast", "empty") else 1) for each in own)
    if not case.size:
        return
    params = [(name, _branch_class(value)) for name, value in case.geometry.params.items()]
    paths = [case.dtype, fact(case, "strides"), fact(case, "aligned"), len(case.shape), spec.style]
    paths += [("wide", case.shape[-1] > 32)] if case.shape else []
    sized = any(each.role in ("size", "window", "pad") for each in case.op.parameters)
    changes = (case.shape != case.output_shape or not sized) and sum(n > 1 for n in case.shape) > 1
    yield ("changes", changes), 1
    yield from (((each, changes), 3 if changes else 0.1) for each in (*paths, *params))
    yield from (((case.dtype, each), 0.4) for each in params if changes)
    yield from (((fact(case, "strides"), each), 0.4) for each in params if changes)
    yield (case.dtype, fact(case, "fill_class"), changes), 1
    yield (spec.style, case.dtype.size), 2 if changes else 0
    yield (fact(case, "out_strides"),), 2
    yield ("channels", min(fact(case, "channels") // 8, 2), fact(case, "channels") % 8 == 0, fact(case, "strides")), 2
    if spec.style == "usual":
        yield repr(case.geometry.params), 1
    if spec.style == "trap":
        yield ("trap", spec.seed % 8), 2


def _branch_class(value: object) -> object:
    """Returns what a kernel might branch on in a parameter."""
    if isinstance(value, str):
        return value
    numbers = [each.real for each in entries(value if value is not None else [])]
    sizes = frozenset(-1 if each < 0 else 2 if each > 1 else each // 1 for each in numbers if each == each)
    return sizes, len(set(numbers)) > 1
