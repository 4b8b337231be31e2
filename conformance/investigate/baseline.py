"""A baseline: which of a fixed list of calls a backend gets right.

Where no cause and no region sets a fault apart, its entry has to excuse failures anywhere in the op. It then holds
only while each call of its baseline is still right, so a second fault shows there.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from opconform.conformance.core.case import Case
from opconform.conformance.generate.streams import GENERATOR, Index, Stream, dtype_at, spec_at
from opconform.conformance.investigate.runner import CaseRunner
from opconform.oracle import Op

_CALLS, _LEAST_RIGHT = 320, 60
_MOST_NUMBERS = 4000
_CHUNK = 1000  # which no run reaches


def measure_baseline(runner: CaseRunner, op: Op) -> str:
    """Returns the generator's version and a bit for each call, or nothing if too few are right or can be tried."""
    calls = _calls(runner, op, range(_MOST_NUMBERS))
    right = []
    for number, case in islice(calls, _CALLS):
        if not runner.takes(case):  # the time or the shapes have run out
            return ""
        if all(trial.verdict.status == "conforms" for trial in runner.on_each_route(case)):
            right.append(number)
    return f"{GENERATOR}:{sum(1 << number for number in right):x}" if len(right) >= _LEAST_RIGHT else ""


def baseline_holds(runner: CaseRunner, op: Op, baseline: str) -> bool:
    """Whether each call that was right, and is still in the domain, is right now."""
    version, _, digits = baseline.partition(":")
    if version != str(GENERATOR):
        return False
    bits = int(digits, 16)
    numbers = [number for number in range(min(bits.bit_length(), _MOST_NUMBERS)) if bits >> number & 1]
    trials = (trial for _, case in _calls(runner, op, numbers) for trial in runner.on_each_route(case))
    return not any(trial.verdict.fails for trial in trials)


def _calls(runner: CaseRunner, op: Op, numbers: Iterable[int]) -> Iterator[tuple[int, Case]]:
    support = runner.backend.capabilities.ops[op]
    for number in numbers:
        index = Index(Stream.REGULAR, _CHUNK, number)
        spec = spec_at(0, op, index) if support.has(dtype_at(0, op, index)) else None
        if spec is None:
            continue
        spec = spec._replace(case=support.fitted(spec.case.with_layouts(spec.case.layouts, ())))
        if not support.excludes(spec.case, values=False) and not support.excludes(case := spec.materialize()):
            yield number, case
