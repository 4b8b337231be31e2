"""From a call to a launch. All planning is done once for each layout and set of parameters."""

import contextlib
import marshal
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

from opconform.gpu_impl.checks import check
from opconform.gpu_impl.copy import copy_into
from opconform.gpu_impl.job import ITEMSIZES, Job, Operand
from opconform.gpu_impl.prepared import Prepared
from opconform.gpu_impl.recent import Recent
from opconform.gpu_impl.runtime import Launcher, Runtime

Extent = tuple[int, int]  # the bytes that a tensor spans, relative to its address


class Destination(NamedTuple):
    direct: bool
    extent: Extent
    input_extents: list[Extent]
    copy: Callable[[], Launcher]


class Traced:
    """Stands in for an array, to make an op return its Job instead of running it."""

    def __init__(self, operand: Operand) -> None:
        self.operand = operand


_runtimes: dict[type, Runtime] = {}
_prepared: Recent[Hashable, Prepared] = Recent(8192)
_destinations: Recent[Hashable, Destination] = Recent(1024)


def call(planner: Callable[..., Job], arrays: Sequence[Any], params: tuple[Any, ...], out: Any) -> Any:
    kind = type(arrays[0])
    if kind is Traced:
        return planner(*(array.operand for array in arrays), *params)
    runtime = _runtimes.get(kind) or _runtime_for(arrays[0])
    if runtime is None:
        imported = [_from_dlpack(array) for array in arrays]
        given = (
            out if out is None else [*map(_from_dlpack, out)] if isinstance(out, tuple | list) else _from_dlpack(out)
        )
        return call(planner, imported, params, given)

    # Spelt out for the first tensor: this is the path of every warm call.
    address, layouts = runtime.identify(arrays[0])
    addresses: tuple[int, ...] = (address,)
    for other in arrays[1:]:
        address, layout = runtime.identify(other)
        addresses, layouts = (*addresses, address), (layouts, layout)
    try:
        prepared = _prepared[planner, _spelling(params), layouts]
    except (KeyError, ValueError):
        prepared = _remembered(runtime, planner, arrays, params, layouts)
    return prepared.results(addresses) if out is None else _run_into(runtime, prepared, addresses, out)


def forget_plans() -> None:
    """Makes every later call plan afresh, and so read the environment again."""
    _prepared.clear()


def _spelling(params: tuple[Any, ...]) -> bytes:
    """Returns a key for parameters of built-in types. Unlike them it hashes, and tells 0.0 from -0.0."""
    return marshal.dumps(params, 2)  # the last version whose bytes do not depend on reference counts


def _remembered(
    runtime: Runtime, planner: Callable[..., Job], arrays: Sequence[Any], params: tuple[Any, ...], layouts: Hashable
) -> Prepared:
    """Parameters are keyed by their spelling, since lists do not hash and 0.0 == -0.0."""
    key = (planner, repr(params), layouts)
    if prepared := _prepared.get(key):
        return prepared
    prepared = _prepare(runtime, planner, arrays, params)
    _prepared.add(key, prepared, prepared.cache_weight)
    # marshal spells them several times faster than repr, but is faithful only to built-in types.
    with contextlib.suppress(ValueError):
        if repr(marshal.loads(_spelling(params))) == repr(params):
            _prepared.add((planner, _spelling(params), layouts), prepared, prepared.cache_weight)
    return prepared


def _prepare(runtime: Runtime, planner: Callable[..., Job], arrays: Sequence[Any], params: tuple[Any, ...]) -> Prepared:
    operands, devices = zip(*map(runtime.describe, arrays), strict=True)
    check(len(set(devices)) == 1, "the tensors are on different devices")
    for operand in operands:
        check(operand.dtype in ITEMSIZES, f"{operand.dtype} is not a supported dtype")
    return Prepared(runtime, planner(*operands, *params), operands, devices[0])


def _run_into(runtime: Runtime, prepared: Prepared, addresses: tuple[int, ...], out: Any) -> Any:
    """Writes straight into an `out` that is laid out like the result, and otherwise copies into it."""
    paired = prepared.job.indices
    check(not paired or (isinstance(out, tuple | list) and len(out) == 2), "out must be (output, indices)")
    outs = tuple(out) if paired else (out,)
    targets, copies = [], []
    for slot, array in enumerate(outs):
        address, layout = runtime.identify(array)
        key = prepared, slot, layout
        found = _destinations.get(key)
        if found is None:
            found = _destinations.add(key, _destination(prepared, prepared.dtypes[slot], array), prepared.cache_weight)
        direct, (low, high), extents, copy = found
        for input, (start, end) in zip(addresses, extents, strict=True):
            direct = direct and not (address + low < input + end and input + start < address + high)
        if direct:
            targets.append(address)
        else:
            scratch, scratch_address = prepared.allocators[slot]()
            targets.append(scratch_address)
            copies.append((scratch, copy(), (scratch_address, address)))
    prepared.run((*addresses, *targets))
    for _, run, ends in copies:
        run(ends)
    return outs if paired else out


def _destination(prepared: Prepared, dtype: str, array: Any) -> Destination:
    runtime, job, extents = prepared.runtime, prepared.job, [*map(_extent, prepared.operands)]
    out, device = runtime.describe(array)
    if (out.dtype, out.shape, device) != (dtype, job.shape, prepared.device):
        raise ValueError(f"out must be {dtype} with shape {job.shape}, on the input's device")
    copy = cache(lambda: runtime.launcher(copy_into(out, job.order), device))
    if 0 in job.shape:
        return Destination(True, (0, 0), extents, copy)
    check(all(stride or n == 1 for n, stride in zip(out.shape, out.strides, strict=True)), "out must not be broadcast")
    return Destination(not out.misalignment and out.is_dense(job.order), _extent(out), extents, copy)


def _extent(operand: Operand) -> Extent:
    below = sum((n - 1) * stride for n, stride in zip(operand.shape, operand.strides, strict=True) if stride < 0)
    return below * operand.itemsize, (below + operand.reach + 1) * operand.itemsize


def runtime_of(array: Any) -> Runtime:
    """Returns the runtime of an array of CuPy or of torch."""
    runtime = _runtimes.get(type(array)) or _runtime_for(array)
    assert runtime
    return runtime


def _runtime_for(array: Any) -> Runtime | None:
    """None for an array of another library, which comes in through DLPack."""
    libraries = {base.__module__.partition(".")[0] for base in type(array).__mro__}
    runtime: Runtime
    if "opconform" in libraries:
        from opconform.gpu_impl.emulation import HostRuntime

        runtime = HostRuntime()
    elif libraries & {"torch", "cupy"}:
        from opconform.gpu_impl.cuda import CupyRuntime, TorchRuntime

        runtime = TorchRuntime() if "torch" in libraries else CupyRuntime()
    else:
        return None
    return _runtimes.setdefault(type(array), runtime)


def _from_dlpack(array: Any) -> Any:
    cuda_kinds = (2, 13)  # DLPack's device and managed memory
    if not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] not in cuda_kinds:
        raise TypeError(f"expected an array on a CUDA device, got {type(array).__name__}")
    import cupy

    return cupy.from_dlpack(array)
