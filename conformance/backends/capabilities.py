"""What a backend says of itself, and so which cases it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import EITHER, Condition, about_values, parse_condition, passes, unmet
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.facts import is_fact, is_operand
from opconform.conformance.core.names import ops_matching
from opconform.conformance.generate.family import cases_of
from opconform.conformance.generate.pinned import exact_shape
from opconform.conformance.generate.specs import examples
from opconform.conformance.judge.verdict import Standard
from opconform.oracle import DType, Op, Precision

Domain = Sequence[tuple[str, Condition]]  # conditions, each with a glob of the ops that it applies to
NATIVE = "native"  # a built-in backend's route that leaves indices in the framework's own frame, to measure that frame
MOST_SHAPES = 2000
_MOST_DRAWS = 600


@dataclass(frozen=True)
class Support:
    """What a backend takes of one op."""

    dtypes: tuple[DType, ...]
    keywords: frozenset[str]  # the parameters that the function takes
    takes_out: bool = False
    needs_out: bool = False
    routes: tuple[str, ...] = ("",)
    conditions: tuple[Condition, ...] = ()
    precisions: Mapping[DType, Precision] = field(default_factory=dict)  # where it has declared one
    results: tuple[str, ...] = ()  # those that it returns, if it has declared them
    _examples: dict[DType, Case | None] = field(default_factory=dict, init=False, repr=False, compare=False)

    def allows(self, fact: str, value: object) -> bool:
        return all(passes(each[fact], value) for each in self.conditions if fact in each)

    def results_due(self, op: Op) -> tuple[str, ...]:
        """Returns the results that have to come back. Pooling indices do only if they are declared."""
        return self.results or tuple(name for name in op.results if name != op.index_result)

    def has(self, dtype: DType) -> bool:
        return dtype in self._allowed_dtypes

    @cached_property
    def _allowed_dtypes(self) -> frozenset[DType]:
        return frozenset(dtype for dtype in self.dtypes if self.allows("dtype", dtype.name))

    @classmethod
    def of_everything(cls, op: Op, dtypes: Sequence[DType] = ()) -> "Support":
        """Returns the support of a function that takes every parameter."""
        return cls(tuple(dtypes or op.dtypes), frozenset(each.name for each in op.parameters))

    @cached_property
    def looks_at_values(self) -> bool:
        return any(map(about_values, self.conditions))

    def excludes(self, case: Case, *, values: bool = True) -> str | None:
        """Returns the fact that puts a case outside the domain. With `values` false, the case need have none yet."""
        if not self.has(case.dtype):
            return "dtype"
        if case.route not in self.routes:
            return "route"
        for parameter in case.op.parameters:
            if parameter.name not in self.keywords and parameter.role != "shape":
                given, default = case.params[parameter.name], parameter.default_among(case.params)
                if given != default or (parameter.kind == "number" and repr(given) != repr(default)):
                    return parameter.name
        for condition in self.conditions:
            if not values and self.looks_at_values:
                condition = {name: test for name, test in condition.items() if not about_values({name: test})}
            if name := unmet(condition, case):
                return name
        if values and self.looks_at_values:
            return next(filter(None, (self.excludes(other) for other in case.prior_calls if other.op is case.op)), None)
        return None

    def fitted(self, case: Case) -> Case:
        """Drops what is optional in a case and not for this backend: an `out`, and earlier calls."""
        unwanted = "out" in case.layouts and not (self.takes_out and self.allows("out", True))
        before = [each for each in case.prior_calls if each.op is not case.op or not self.excludes(each, values=False)]
        if not unwanted and len(before) == len(case.prior_calls):
            return case
        layouts = {name: layout for name, layout in case.layouts.items() if name != "out" or not unwanted}
        return case.with_layouts(layouts, tuple(before))

    def on_each_route(self, case: Case) -> list[Case]:
        """Returns the case on each route that it is for. It has to be in the domain on its own route."""
        others = () if case.route else map(case.routed, self.routes[1:])
        return [case, *(other for other in others if not self.excludes(other))]

    def with_sibling(self, case: Case) -> Case:
        """Puts a valid call before an invalid one, since a backend that refuses both has shown nothing."""
        if not case.violation or case.prior_calls or case.dtype not in case.op.dtypes:
            return case
        sibling = self.example(case.op, case.dtype)
        return case.with_layouts(case.layouts, (sibling,)) if sibling else case

    def example(self, op: Op, dtype: DType) -> Case | None:
        """Returns a plain valid case within the domain."""
        if dtype not in self._examples:
            inside = (case for case in islice(examples(op, dtype), _MOST_DRAWS) if not self.excludes(case))
            self._examples[dtype] = next(inside, None)
        return self._examples[dtype]


@dataclass(frozen=True)
class Capabilities:
    ops: Mapping[Op, Support]
    arrays: str
    device: str
    storage: bool  # sums in the storage dtype
    versions: Mapping[str, str]  # the library under test first
    hardware: str
    timeout: float
    budget: float  # its share of a profile's examples
    note: str = ""
    absent: Mapping[str, str] = field(default_factory=dict)  # why it lacks an op, by glob
    native: bool = False  # has a NATIVE route
    shapes: int | None = None  # distinct shapes for each op, if it compiles for each
    warnings: Sequence[str] = ()
    wrapped: bool = False  # has a WRAPPER
    may_decline_ops: bool = False  # it is an engine, and has not said which ops it has
    code: Mapping[str, str] = field(default_factory=dict)  # digests of its files

    @property
    def version(self) -> str:
        return next(iter(self.versions.values()), "")

    def standard(self, required: Sequence[str] = ()) -> Standard:
        declared = {(op, dtype): each for op, own in self.ops.items() for dtype, each in own.precisions.items()}
        return Standard(required=tuple(required), declared=declared)

    def fitted(self, case: Case) -> Case:
        """Drops those earlier calls of a given case, of whatever op, that are not for this backend."""
        before = [each for each in case.prior_calls if each.op in self.ops and not self.ops[each.op].excludes(each)]
        return case.with_layouts(case.layouts, tuple(before)) if len(before) < len(case.prior_calls) else case

    def narrowed(self, domain: Domain, dtypes: Sequence[DType] = ()) -> "Capabilities":
        ops = {}
        for op, support in self.ops.items():
            conditions = [condition for glob, condition in domain if fnmatchcase(op.name, glob)]
            kept = tuple(dtype for dtype in support.dtypes if not dtypes or dtype in dtypes)
            ops[op] = replace(support, dtypes=kept, conditions=(*support.conditions, *conditions))
        return replace(self, ops=ops)


def parse_domain(table: Any) -> Domain:
    """Reads a table of facts. A key that is an op or a glob holds a table for those ops alone."""
    if not isinstance(table, Mapping):
        raise UsageError(f"a domain must be a table, got {table!r:.60}")
    globs = [key for key in table if not is_fact(key) and not is_operand(key) and _names_ops(key, table[key])]
    ops_matching(globs)
    general = {key: test for key, test in table.items() if key not in globs}
    tables = [("*", general)] * bool(general) + [(glob, table[glob]) for glob in globs]
    domain: list[tuple[str, Condition]] = []
    for glob, own in tables:
        if "shape" in repr(own):  # whether a list is one shape depends on the op
            domain += [(op.name, parse_condition(_with_exact_shapes(own, op))) for op in ops_matching([glob])]
        else:
            domain.append((glob, parse_condition(own)))
    return domain


def _with_exact_shapes(table: Any, op: Op) -> Any:
    """Spells out each test of a shape that is one whole shape, or a list of them, as tests of its entries."""
    if not isinstance(table, Mapping):
        return table
    plain: dict[Any, Any] = {}
    for name, test in table.items():
        nested = is_operand(name) and isinstance(test, Mapping)
        plain |= {f"{name}.{about}": each for about, each in test.items()} if nested else {name: test}
    if isinstance(plain.get(EITHER), list | tuple):
        plain[EITHER] = [_with_exact_shapes(each, op) for each in plain[EITHER]]
    for name, test in list(plain.items()):
        operand, _, about = str(name).rpartition(".")
        if about != "shape" or not isinstance(test, list | tuple) or not test:
            continue
        if all(isinstance(each, list | tuple) for each in test):
            del plain[name]
            rest = {EITHER: plain[EITHER]} if EITHER in plain else {}
            plain[EITHER] = [exact_shape(each, operand) | rest for each in test]
        elif operand or len(test) in cases_of(op).ranks():
            del plain[name]
            plain |= exact_shape(test, operand)
    return plain


def _names_ops(key: Any, value: Any) -> bool:
    is_table = isinstance(value, Mapping) and not {"min", "max", "multiple_of", "not", "any"} & set(value)
    return isinstance(key, str) and is_table
