"""For a backend that compiles for each shape: a few shapes that between them cover the most, with many values on each.

A *shape* here is all that such a backend may specialise on: sizes, parameters, dtype and layout.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TypeVar

from opconform.conformance.facts import entries, fact
from opconform.conformance.generate.coverage import classes_met
from opconform.conformance.generate.draft import Draft
from opconform.conformance.generate.values import patterns_for

VALUES_PER_SHAPE = 16
_LATER = 0.35  # a trait that has been met n times is worth _LATER ** n
Key = TypeVar("Key")


def chosen(candidates: Mapping[Key, Draft], count: int) -> list[Key]:
    """Greedily, each time the one that adds most to what the others cover."""
    traits = {key: dict(_traits(draft)) for key, draft in candidates.items()}
    met, keys = Counter[object](), list[Key]()
    while traits and len(keys) < count:
        worth = {trait: _LATER**times for trait, times in met.items()}
        keys.append(max(traits, key=lambda key: sum(n * worth.get(each, 1) for each, n in traits[key].items())))
        met.update(list(traits.pop(keys[-1])))
    return keys


def revalued(draft: Draft, turn: int) -> Draft:
    """The shape with the next kind of values. Repeated and earlier calls stay on the same shape."""
    case = draft.case
    patterns = list(dict.fromkeys(patterns_for(case.op, case.dtype)))
    before = (case.relaid(case.layouts, (), twice=False),) if turn == VALUES_PER_SHAPE - 1 else ()
    case = case.relaid(case.layouts, before, twice=turn == VALUES_PER_SHAPE - 2)
    return Draft(case, patterns[turn % len(patterns)], draft.seed + turn, draft.mood)


def _traits(draft: Draft) -> Iterator[tuple[object, float]]:
    """What a shape covers, each with its weight. A trait counts most on a call that does something."""
    case = draft.case
    own = [each for each in classes_met(case, draft) if not each.startswith(("values", "behaviour"))]
    yield from ((each, 3 if "65,535" in each or "empty" in each else 1) for each in own)
    if not case.size:
        return
    params = [(name, _manner(value)) for name, value in case.forward_params.items()]
    paths = [case.dtype, fact(case, "strides"), fact(case, "aligned"), len(case.shape), draft.mood]
    paths += [("wide", case.shape[-1] > 32)] if case.shape else []
    changes = case.plan.input.shape != case.plan.output.shape and sum(n > 1 for n in case.shape) > 1
    yield ("changes", changes), 1
    yield from (((each, changes), 3 if changes else 0.1) for each in (*paths, *params))
    yield from (((case.dtype, each), 0.4) for each in params if changes)
    yield from (((fact(case, "strides"), each), 0.4) for each in params if changes)
    yield (case.dtype, fact(case, "fill_class"), changes), 1
    yield (draft.mood, case.dtype.size), 2 * changes
    yield (fact(case, "out_strides"),), 2
    yield ("channels", min(fact(case, "channels") // 8, 2), fact(case, "channels") % 8 == 0, fact(case, "strides")), 2
    if draft.mood == "usual":
        yield repr(case.forward_params), 1
    if draft.mood == "trap":
        yield ("trap", draft.seed % 8), 2


def _manner(value: object) -> object:
    """A parameter, as far as a kernel might branch on it."""
    numbers = [each.real for each in entries(value if value is not None else [])]
    return frozenset(-1 if each < 0 else 2 if each > 1 else each // 1 for each in numbers if each == each), len(
        set(numbers)
    ) > 1
