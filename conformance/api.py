"""The Python API for single calls."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from opconform.conformance.arrays import to_numpy
from opconform.conformance.backends.target import target_named
from opconform.conformance.case import Case
from opconform.conformance.errors import unknown
from opconform.conformance.foreign import case_of, tensor_and_layout
from opconform.conformance.names import op_named
from opconform.oracle import Op, Tensor
from opconform.oracle import evaluate as oracle


def evaluate(op: str, /, *tensors: Any, backend: str = "oracle", **params: Any) -> Any:
    """Runs an op on NumPy arrays, and returns a NumPy array, or for pooling `(output, indices)`.

    `backend` is as for `--backend`, and gets the arrays with their strides. Raises InvalidCase if the op is not
    defined for the arguments, NotImplementedError if the backend does not support them, and RuntimeError if it
    refuses them, crashes or hangs.
    """
    case = _case(op_named(op), tensors, params)
    results = oracle.evaluate(case.op, case.inputs, case.params) if backend == "oracle" else _run(backend, case)
    arrays = tuple(to_numpy(tensor).copy() for tensor in results.values())
    return arrays if len(arrays) > 1 else arrays[0]


def assert_conforms(
    op: str, /, *tensors: Any, result: Any, accumulate: Literal["float32", "storage"] = "float32", **params: Any
) -> None:
    """Raises AssertionError, with the cause and the first wrong elements, unless `result` is right for the call.

    Tensors may be NumPy's, torch's, CuPy's or JAX's. For pooling, `result` is the output or `(output, indices)`.
    """
    from opconform.conformance.offline import assess
    from opconform.reports.explanation import explanation

    __tracebackhide__ = True
    if accumulate not in ("float32", "storage"):
        raise unknown("accumulate", accumulate, ["float32", "storage"])
    case = _case(op_named(op), tensors, params)
    arrays = result if isinstance(result, tuple) else (result,)
    if not 1 <= len(arrays) <= len(case.op.results):
        raise TypeError(f"{op} returns {' and '.join(case.op.results)}, got {len(arrays)} results")
    results = {name: tensor_and_layout(array)[0] for name, array in zip(case.op.results, arrays, strict=False)}
    verdict = assess(case, results, storage=accumulate == "storage")
    if not verdict["conforms"]:
        raise AssertionError(explanation(verdict))


def _case(op: Op, arrays: Sequence[Any], params: Mapping[str, Any]) -> Case:
    if len(arrays) != len(op.tensors):
        raise TypeError(f"{op.name} takes {' and '.join(op.tensors)} by position, and the rest by keyword")
    case = case_of(op, arrays, params)
    if case.broken:
        raise case.broken
    return case


def _run(backend: str, case: Case) -> Mapping[str, Tensor]:
    from opconform.conformance.run.settings import Settings
    from opconform.conformance.run.subjects import subject_for
    from opconform.conformance.workers.examiner import Examiner
    from opconform.conformance.workers.pool import shared_pool

    target = target_named(backend)
    with shared_pool().borrow(target) as worker:
        subject = subject_for(target, worker.declaration(), Settings(strict=True))
        outcome = Examiner(subject, worker).trial(case).outcome if subject.takes(case) else None
    if outcome is None or outcome.trouble in ("unsupported", "skipped"):
        raise NotImplementedError(f"{backend} does not support this call" + (f": {outcome.message}" if outcome else ""))
    if not outcome.results:
        raise RuntimeError(f"{backend}: {outcome.message}")
    return outcome.results
