"""An example of a known divergence for one op and dtype, from its pinned case or from the run's own cases."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.arrays import raw, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.conditions import holds
from opconform.conformance.core.errors import UsageError
from opconform.conformance.diagnose.known import Divergence, match_known
from opconform.conformance.diagnose.provenance import call_text, provenance
from opconform.conformance.formats.cases import case_from, case_to
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.paths import USUAL_VARIANTS, usual_count, usual_spec
from opconform.conformance.investigate.repro import repro
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.investigate.source import source_for
from opconform.conformance.judge.verdict import FATAL, WRONG_RESULT, Outcome, Trial, Verdict
from opconform.oracle import DType, Op, Tensor
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.parameters import Parameter
from opconform.reports.results.records import Example

_MOST_LISTED = 16  # elements of a case that is given whole
_MOST_USUAL = 6
_MOST_CHECKED = 4000  # elements, in a repro that has to check them all
_NEUTRAL = {"pad": 0, "scale": 1.0}  # what leaves a new axis of one element alone, by role; otherwise 1


class Unseen(NamedTuple):
    """The repro of a pinned case that the run did not see fail."""

    script: str


def example_candidates(
    backend: BackendUnderTest, entry: Divergence, op: Op, dtype: DType, sighted: Case | None
) -> Iterator[Case]:
    """Yields the cases that may show an entry for an op and a dtype, the smallest first."""
    fatal = not set(entry.kinds).isdisjoint(FATAL)
    # A guess must not cost a compilation or a worker.
    cheap = not fatal and not backend.capabilities.shapes and backend.relative_cost == 1
    pinned = _same_call_as(entry.case, op, dtype) if cheap else None
    if pinned:
        yield pinned
    if sighted and not (backend.restart_cost and (fatal or sighted.violation)):
        yield sighted
    if pinned and entry.causes and pinned.primary.count and dtype in (FLOAT32, entry.case.dtype):
        # A kernel may go wrong only on a path of its own, which the calls that models make are likely to take.
        for number in range(0, min(usual_count(op), _MOST_USUAL * len(USUAL_VARIANTS)), len(USUAL_VARIANTS)):
            case = usual_spec(Seeded(f"example/{number}"), op, dtype, number).materialize()
            values = with_raw(case.primary, np.resize(raw(pinned.primary), case.primary.count))
            yield case.with_inputs({op.tensors[0]: values})


def example_of(runner: CaseRunner, entry: Divergence, cases: Iterable[Case]) -> Example | None:
    """Returns the first of the cases that fails, when it is tried now, just as the entry says."""
    backend = runner.backend
    for case in filter(backend.takes, cases):
        if not any(holds(entry.when, each) for each in (case, *backend.capabilities.ops[case.op].on_each_route(case))):
            continue
        for trial in runner.on_each_route(case):
            if trial.verdict.fails and match_known([entry], trial, backend.standard):
                return _example(runner, entry, trial)
    return None


def _example(runner: CaseRunner, entry: Divergence, trial: Trial) -> Example:
    backend, case = runner.backend, trial.case
    elements, _ = provenance(trial, backend.standard.precision_for(case))
    is_small = sum(each.count for each in case.inputs.values()) <= _MOST_LISTED and not case.prior_calls
    return Example(
        call=call_text(case),
        route=case.route,
        message=trial.verdict.message,
        elements=elements[:1],
        smallest=case_to(case) if is_small else UNSET,
        script=repro(backend, trial, source_for(runner, case), entry.id),
    )


def unseen_repro(runner: CaseRunner, entry: Divergence) -> Unseen | None:
    """Writes the repro of a pinned case without its failure, which comes and goes or needs another machine.

    Since it is not known which elements go wrong, the repro checks them all.
    """
    backend, case = runner.backend, entry.case
    support = backend.capabilities.ops.get(case.op)
    if support is None or case.route not in support.routes or case.giant:
        return None
    kind = "value" if "value" in entry.kinds else entry.kinds[0]
    if kind in WRONG_RESULT and case.size > _MOST_CHECKED:
        return None
    case = next((each for each in support.on_each_route(case) if holds(entry.when, each)), case)
    outcome = Outcome({name: Tensor(case.dtype, (), b"") for name in support.results_due(case.op)})
    trial = Trial(case, outcome, Verdict("fails", kind))
    return Unseen(repro(backend, trial, source_for(runner, case), entry.reason))


def _same_call_as(case: Case, op: Op, dtype: DType) -> Case | None:
    """Returns the same valid call of a sibling op, or in another dtype, if it can be written so."""
    added = (op.rank or 0) - (case.op.rank or 0)
    if case.violation or case.giant or added < 0 or op.tensors != case.op.tensors or (added and not case.op.rank):
        return None
    document, given = case_to(case), {each.name: each for each in op.parameters}
    document["op"] = op.name
    for name, tensor in document["inputs"].items():
        tensor["dtype"] = op.dtype_of(name, dtype).name
        tensor["shape"] = _extend_shape(tensor["shape"], case.op, added)
    shared = {name: value for name, value in document["params"].items() if name in given}
    document["params"] = {name: _extend_parameter(given[name], value, case.op, added) for name, value in shared.items()}
    with suppress(UsageError):
        return case_from(document)
    return None


def _extend_shape(shape: list[int], op: Op, added: int) -> list[int]:
    first = len(shape) - (op.rank or 0)
    return [*shape[:first], *[1] * added, *shape[first:]]


def _extend_parameter(parameter: Parameter, value: Any, op: Op, added: int) -> Any:
    """Extends a parameter of `op` to a sibling with more spatial axes, which come first and have one element each."""
    if not added or not isinstance(value, list):
        return value
    if parameter.role == "shape":
        return _extend_shape(value, op, added)
    if len(value) == op.rank:
        return [_NEUTRAL.get(parameter.role, 1)] * added + value
    return value + [0, 0] * added  # pads come in pairs, the last axis first
