"""Puts one case to a loaded backend, and records what it returned and what else it did."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

from opconform.conformance.backends.loading import Backend
from opconform.conformance.core.buffers import UNWRITTEN, Placement
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError, first_line
from opconform.conformance.core.geometry import copy_params
from opconform.conformance.generate.giants import sample_positions
from opconform.conformance.generate.specs import example
from opconform.conformance.judge.verdict import SHORT_OF_MEMORY, Outcome
from opconform.oracle import Tensor

_AMPLE = 2**28  # bytes beyond a case's tensors, with which no honest kernel runs out


class Staged(NamedTuple):
    """A tensor that was handed to the backend, and its buffer as it was beforehand."""

    name: str
    array: Any
    storage: Any
    place: Placement
    original: bytearray


class Call(NamedTuple):
    outcome: Outcome
    arrays: Mapping[str, Any] | None = None  # the results, as the backend returned them


def attempt(backend: Backend, case: Case) -> Outcome:
    if not (case.prior_calls or case.violation or case.repeat):
        return _call(backend, case).outcome
    earlier = [_call(backend, other.routed(case.route) if other.op is case.op else other) for other in case.prior_calls]
    for call in earlier:
        if call.outcome.error_kind == "crash":
            return call.outcome
    outcome = _call(backend, case).outcome
    if case.violation:
        if outcome.error_kind == "refused" and earlier and not earlier[-1].outcome.results:
            return Outcome(error_kind="unsupported", message="it refuses the valid sibling of an invalid case too")
        return outcome
    if not outcome.results:
        return outcome
    if any(call.arrays and _read(backend, call.arrays) != call.outcome.results for call in earlier):
        outcome.side_effects["clobbered"] = "the result of an earlier call has changed"
    elif case.repeat:
        second = _call(backend, case).outcome
        outcome.again = second.results or None
        outcome.error_kind, outcome.message = second.error_kind, second.message
        outcome.side_effects = second.side_effects | outcome.side_effects
        if second.error_kind in ("refused", "malformed", "unsupported"):
            outcome.error_kind = "unrepeatable"
    return outcome


def bytes_needed(case: Case) -> int:
    each_output = case.op.dtype_of(case.op.results[0], case.dtype).size + (8 if case.op.index_result else 0)
    return prod(case.result_shape) * each_output + sum(each.count * each.dtype.size for each in case.inputs.values())


def bound_function(backend: Backend, case: Case, *, timed_on: Sequence[Any] = ()) -> Callable[..., Any]:
    """Binds the backend's function to the case's parameters. Lists are copied, since a backend may change them.

    For timing, a backend that compiles does so once, for these arrays, and its wrapper is left out.
    """
    keywords = backend.capabilities.ops[case.op].keywords
    params = copy_params(case.params)
    if len(keywords) < len(params):
        params = {name: params[name] for name in params if name in keywords}
    function = backend.function(case.op, case.route)
    if backend.compiler and timed_on:
        compiled: Callable[..., Any] = backend.compiler(function, *timed_on, **params)
        return compiled
    return partial(backend.wrapper, function, **params) if backend.wrapper else partial(function, **params)


def _invoke(backend: Backend, case: Case, arrays: Sequence[Any], **extra: Any) -> Any:
    """Calls the backend's function. An absent operand arrives as None."""
    given = dict(zip(case.inputs, arrays, strict=True))
    return bound_function(backend, case)(*map(given.get, case.op.tensors), **extra)


def _call(backend: Backend, case: Case) -> Call:
    library, support = backend.library, backend.capabilities.ops[case.op]
    try:
        inputs = [] if case.giant else [_stage_input(backend, case, name) for name in case.inputs]
        arrays = [each.array for each in inputs] or list(map(library.tiled, case.inputs.values()))
    except Exception as error:
        outcome = _outcome_of_error(backend, case, error)
        if outcome.error_kind == "refused":  # which the backend has had no chance to do
            message = f"opconform cannot make the {case.dtype} tensors of {case.op}: {outcome.message}"
            raise UsageError(message) from None
        return Call(outcome)

    outs: list[Staged] = []
    try:
        if support.needs_out or ("out" in case.layouts and support.takes_out and library.mutable):
            outs = _stage_outs(backend, case, arrays)
            out = tuple(each.array for each in outs) if len(outs) > 1 else outs[0].array
            returned = _invoke(backend, case, arrays, out=out)
            returned = out if returned is None or library.mutable else returned
        else:
            if not case.violation and not case.giant:
                library.dirty(max(prod(case.result_shape) * case.dtype.size, 1))
            returned = _invoke(backend, case, arrays)
        library.synchronize()
    except BaseException as error:
        call = Call(_outcome_of_error(backend, case, error))
    else:
        call = Call(Outcome()) if case.violation else _read_returned(backend, case, returned)

    if library.mutable and not (case.violation or case.giant or call.outcome.error_kind == "crash"):
        call.outcome.side_effects = dict(_side_effects(backend, inputs, outs, call))
        call.outcome.kept_format = None if outs else _kept_format(backend, case, call)
    return call


def _read_returned(backend: Backend, case: Case, returned: Any) -> Call:
    try:
        arrays = _by_name(backend, case, returned)
        if not case.giant:
            return Call(Outcome(_read(backend, arrays)), arrays)
        positions = sample_positions(prod(case.result_shape), case.primary.count)
        sampled = {name: backend.library.sample(array, positions) for name, array in arrays.items()}
        return Call(Outcome(sampled, positions=positions))
    except Exception as error:
        raised = _outcome_of_error(backend, case, error)
        return Call(replace(raised, error_kind="malformed") if raised.error_kind == "refused" else raised)


def _by_name(backend: Backend, case: Case, returned: Any) -> dict[str, Any]:
    """Names what a kernel returns: all of its op's results, or those that it declares. None is an absent one."""
    arrays = list(returned) if isinstance(returned, tuple | list) else [returned]
    if not 1 <= len(arrays) <= len(case.op.results):
        raise TypeError(f"expected {' and '.join(case.op.results)}, got {len(arrays)} results")
    declared = backend.capabilities.ops[case.op].results
    names = declared if len(arrays) == len(declared) else case.op.results
    given = {name: array for name, array in zip(names, arrays, strict=False) if array is not None}
    return given or {names[0]: None}  # which then cannot be read


def _stage_input(backend: Backend, case: Case, name: str) -> Staged:
    tensor = case.inputs[name]
    place = Placement.of(tensor.dtype, tensor.shape, case.layouts.get(name))
    buffer = place.holding(tensor)
    storage = backend.library.upload(buffer)
    return Staged(name, backend.library.view(storage, place, tensor.quantization), storage, place, buffer)


def valid_sibling(case: Case) -> Case:
    """Returns the case whose results give an `out` its shape."""
    if not case.violation:
        return case
    return case.prior_calls[-1] if case.prior_calls else example(case.op, case.dtype)


def _stage_outs(backend: Backend, case: Case, arrays: Sequence[Any]) -> list[Staged]:
    names = backend.capabilities.ops[case.op].results or case.op.results
    if len(names) > 1 and not backend.capabilities.ops[case.op].needs_out:
        spare = arrays if case.giant else [_stage_input(backend, case, name).array for name in case.inputs]
        names = names if isinstance(_invoke(backend, case, spare), tuple | list) else names[:1]
    like, staged = valid_sibling(case), []
    for name in names:
        shape = like.shape_of(name)
        place = Placement.of(case.op.dtype_of(name, case.dtype), shape, case.out_layout(shape))
        buffer = place.blank(UNWRITTEN)
        storage = backend.library.upload(buffer)
        staged.append(Staged(name, backend.library.view(storage, place), storage, place, buffer))
    return staged


def _read(backend: Backend, arrays: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name: backend.library.read(array) for name, array in arrays.items()}


def _outcome_of_error(backend: Backend, case: Case, error: BaseException) -> Outcome:
    message = first_line(error)
    try:
        backend.library.synchronize()
    except Exception:
        return Outcome(error_kind="crash", message=f"the device has failed: {message}")
    if not isinstance(error, Exception):
        return Outcome(error_kind="crash", message=f"it ends the process: {message}", killer="exit")
    if backend.library.is_out_of_memory(error):
        if case.violation:  # its sizes may well be absurd
            return Outcome(error_kind="unsupported", message="out of memory")
        if case.giant or backend.library.free_memory() < 16 * bytes_needed(case) + _AMPLE:
            return Outcome(error_kind="skipped", message=SHORT_OF_MEMORY)
    pattern = backend.unsupported_errors
    if isinstance(error, NotImplementedError) or (pattern and re.search(pattern, f"{type(error).__name__}: {error}")):
        return Outcome(error_kind="unsupported", message=message.partition(": ")[2] or message)
    return Outcome(error_kind="refused", message=message)


def _side_effects(
    backend: Backend, inputs: Sequence[Staged], outs: Sequence[Staged], call: Call
) -> Iterator[tuple[str, str]]:
    """Yields each kind with its message. A call that has raised may have had them too."""
    library = backend.library
    for each in outs:
        after = bytearray(library.download(each.storage))
        each.place.elements(after)[...] = each.place.elements(each.original)
        if stray := len(after) - after.count(UNWRITTEN):
            yield "overrun", f"{stray} bytes around the elements of `out` have changed"
    located = [library.locate(array) for name, array in (call.arrays or {}).items() if call.outcome.results[name].data]
    for each in inputs:
        if library.download(each.storage) != each.original:
            yield "mutated", f"the buffer of {each.name} has changed"
        start = library.address(each.storage)
        if any(found and 0 <= found[0] - start < len(each.original) for found in located):
            yield "aliased", f"the result is a view of {each.name}"


def _kept_format(backend: Backend, case: Case, call: Call) -> bool | None:
    """Whether the result is channels-last too. It is None unless there is a format to keep, and shapes show it."""
    layout = case.layouts.get(case.op.tensors[0]) if backend.has_strides else None
    if layout is None or layout.kinds != ("channels_last",) or case.op.channels_last or not case.op.is_on_images:
        return None
    first = case.op.results[0]
    if not call.arrays or first not in call.arrays:
        return None
    shapes = [case.primary.shape, call.outcome.results[first].shape]
    if any(len(shape) not in (4, 5) or min(shape[1:]) < 2 or not shape[0] for shape in shapes):
        return None
    found = backend.library.locate(call.arrays[first])
    return found[1][1] < found[1][-1] if found and len(shapes[0]) == (case.op.rank or len(shapes[0]) - 2) + 2 else None
