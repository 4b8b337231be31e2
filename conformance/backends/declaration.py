"""What a backend says of itself, and so which cases it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from opconform.conformance.case import Case
from opconform.conformance.conditions import Condition, parse_condition, passes, unmet
from opconform.conformance.errors import UsageError
from opconform.conformance.facts import FACTS, OF_VALUES, PARAMETERS
from opconform.conformance.names import ops_matching
from opconform.oracle import DType, Op

Domain = Sequence[tuple[str, Condition]]  # conditions, each with a glob of the ops that it applies to
NATIVE = "native"  # a route that leaves indices in the framework's own frame, to measure that frame


@dataclass(frozen=True)
class Support:
    """Of one op."""

    dtypes: tuple[DType, ...]
    keywords: frozenset[str]  # the parameters that the function takes
    takes_out: bool = False
    needs_out: bool = False
    routes: tuple[str, ...] = ("",)
    conditions: tuple[Condition, ...] = ()

    def allows(self, fact: str, value: object) -> bool:
        return all(passes(each[fact], value) for each in self.conditions if fact in each)

    def has(self, dtype: DType) -> bool:
        return dtype in self._allowed_dtypes

    @cached_property
    def _allowed_dtypes(self) -> frozenset[DType]:
        return frozenset(dtype for dtype in self.dtypes if self.allows("dtype", dtype.name))

    @classmethod
    def of_everything(cls, op: Op, dtypes: Sequence[DType] = ()) -> "Support":
        """Of a function that takes every parameter."""
        return cls(tuple(dtypes or op.dtypes), frozenset(each.name for each in op.parameters))

    @cached_property
    def looks_at_values(self) -> bool:
        return any(name in OF_VALUES for each in self.conditions for name in each)

    def excludes(self, case: Case, *, values: bool = True) -> str | None:
        """The fact that puts a case outside the domain. With `values` false, the case need have none yet."""
        if not self.has(case.dtype):
            return "dtype"
        for parameter in case.op.parameters:
            if parameter.name not in self.keywords and parameter.name != "input_shape":
                given, default = case.params[parameter.name], parameter.default_among(case.params)
                if given != default or (parameter.kind == "number" and repr(given) != repr(default)):
                    return parameter.name
        for condition in self.conditions:
            if not values and self.looks_at_values:
                condition = {name: test for name, test in condition.items() if name not in OF_VALUES}
            if name := unmet(condition, case):
                return name
        return None

    def fitted(self, case: Case) -> Case:
        """Drops what is optional in a case and not for this backend: an `out`, and earlier calls."""
        unwanted = "out" in case.layouts and not (self.takes_out and self.allows("out", True))
        before = case.before and tuple(other for other in case.before if not self.excludes(other, values=False))
        if not unwanted and len(before) == len(case.before):
            return case
        layouts = {name: layout for name, layout in case.layouts.items() if name != "out" or not unwanted}
        return case.relaid(layouts, before)


@dataclass(frozen=True)
class Declaration:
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

    def narrowed(self, domain: Domain, dtypes: Sequence[DType] = ()) -> "Declaration":
        ops = {}
        for op, support in self.ops.items():
            conditions = [condition for glob, condition in domain if fnmatchcase(op.name, glob)]
            kept = tuple(dtype for dtype in support.dtypes if not dtypes or dtype in dtypes)
            ops[op] = replace(support, dtypes=kept, conditions=(*support.conditions, *conditions))
        return replace(self, ops=ops)


def parse_domain(table: Any) -> Domain:
    """A table of facts. A key that is an op or a glob holds a table for those ops alone."""
    if not isinstance(table, Mapping):
        raise UsageError(f"a domain must be a table, got {table!r:.60}")
    globs = [key for key in table if key not in FACTS and key not in PARAMETERS and _names_ops(key, table[key])]
    ops_matching(globs)
    general = parse_condition({key: test for key, test in table.items() if key not in globs})
    specific = [(glob, parse_condition(table[glob])) for glob in globs]
    return [("*", general), *specific] if general else specific


def _names_ops(key: Any, value: Any) -> bool:
    return (
        isinstance(key, str)
        and isinstance(value, Mapping)
        and not {"min", "max", "multiple_of", "not", "any"} & set(value)
    )
