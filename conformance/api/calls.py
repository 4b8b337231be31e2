"""The Python API for single calls."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from opconform.conformance.backends.precision import accumulator_precision, precision_from
from opconform.conformance.backends.reference import backend_named
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import at
from opconform.conformance.core.interop import case_of, tensor_and_layout
from opconform.conformance.core.names import op_named
from opconform.conformance.core.sampling import check_coordinates
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.oracle import Op, Tensor
from opconform.oracle import evaluate as oracle

_MOST_EXACT = 500  # elements


def evaluate(op: str, /, *tensors: Any, backend: str = "oracle", **params: Any) -> Any:
    """Runs an op on NumPy arrays, and returns a NumPy array, or for pooling `(output, indices)`.

    `backend` is as for `--backend`, and gets the arrays with their strides. Raises InvalidCase if the op is not
    defined for the arguments, NotImplementedError if the backend does not support them, and RuntimeError if it
    refuses them, crashes or hangs.
    """
    case = _valid_case(op_named(op), tensors, params)
    results = _oracle_results(case) if backend == "oracle" else _backend_results(backend, case)
    arrays = tuple(to_numpy(tensor).copy() for tensor in results.values())
    return arrays if len(arrays) > 1 else arrays[0]


def assert_conforms(
    op: str,
    /,
    *tensors: Any,
    result: Any,
    accumulate: Literal["float32", "storage"] = "float32",
    precision: Mapping[str, Any] | None = None,
    **params: Any,
) -> None:
    """Raises AssertionError, with the cause and the first wrong elements, unless `result` is right for the call.

    Tensors may be NumPy's, torch's, CuPy's or JAX's. For pooling, `result` is the output or `(output, indices)`.
    A dict gives results by name, and leaves the others out on purpose. It also raises, saying INCONCLUSIVE, where a
    wrong result would have passed too.
    `precision` declares narrower arithmetic, as in `{"intermediates": "float16"}`.
    """
    from opconform.conformance.diagnose.assess import assess
    from opconform.reports.explanation import call_report

    __tracebackhide__ = True
    with at("accumulate"):
        declared = accumulator_precision(accumulate)
    declared = precision_from(precision or {}, declared)
    case = _valid_case(op_named(op), tensors, params)
    results = {name: tensor_and_layout(array)[0] for name, array in _results_by_name(case.op, result).items()}
    verdict = assess(case, results, declared, only=list(result) if isinstance(result, Mapping) else ())
    if not verdict.conforms:
        raise AssertionError(call_report(verdict))


def _results_by_name(op: Op, result: Any) -> dict[str, Any]:
    """Returns the results that are there, in the op's order."""
    arrays = result if isinstance(result, tuple) else (result,)
    given = result if isinstance(result, Mapping) else dict(zip(op.results, arrays, strict=False))
    if not given or len(arrays) > len(op.results) or not set(given) <= set(op.results):
        got = list(given) if isinstance(result, Mapping) else f"{len(arrays)} results"
        raise TypeError(f"{op} returns {' and '.join(op.results)}, got {got}")
    if all(array is None for array in given.values()):
        raise AssertionError(f"{op} returns {' and '.join(op.results)}, but the result is None")
    return {name: given[name] for name in op.results if given.get(name) is not None}


def _valid_case(op: Op, arrays: Sequence[Any], params: Mapping[str, Any]) -> Case:
    if not sum(not each.optional for each in op.signature.operands) <= len(arrays) <= len(op.tensors):
        raise TypeError(f"{op.name} takes {' and '.join(op.tensors)} by position, and the rest by keyword")
    case = case_of(op, arrays, params)
    if case.violation:
        raise case.violation
    check_coordinates(case)
    return case


def _oracle_results(case: Case) -> Mapping[str, Tensor]:
    if (case.op.weighs or case.op.is_formula) and case.size > _MOST_EXACT:  # exact fractions would take minutes
        return {name: as_tensor(each) for name, each in expected(case).items()}
    return oracle.evaluate(case.op, case.inputs, case.params)


def _backend_results(backend: str, case: Case) -> Mapping[str, Tensor]:
    from opconform.conformance.investigate.runner import CaseRunner
    from opconform.conformance.run.backends import prepare_backend
    from opconform.conformance.run.scheduler import shared_pool
    from opconform.conformance.run.settings import Settings

    ref = backend_named(backend)
    with shared_pool().borrow(ref) as worker:
        tested = prepare_backend(ref, worker.capabilities(), Settings(strict=True))
        outcome = CaseRunner(tested, worker).trial(case).outcome if tested.takes(case) else None
    if outcome is None or outcome.error_kind in ("unsupported", "skipped"):
        raise NotImplementedError(f"{backend} does not support this call" + (f": {outcome.message}" if outcome else ""))
    if not outcome.results:
        raise RuntimeError(f"{backend}: {outcome.message}")
    return outcome.results
