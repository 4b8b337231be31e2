"""From a call to a launch. All planning is done once for each layout and set of parameters."""

import contextlib
import marshal
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

from opconform.gpu_impl.checks import check
from opconform.gpu_impl.copy import copy_into
from opconform.gpu_impl.job import ITEMSIZES, SPECIALISED_FROM, Job, Launch, Operand, shapes_vary
from opconform.gpu_impl.runtime import Launcher, Runtime

_MOST_PREPARED = 8192
_MARSHAL_VERSION = 2  # the last whose bytes do not depend on reference counts

Extent = tuple[int, int]  # the bytes that a tensor spans, relative to its address


class Destination(NamedTuple):
    direct: bool
    extent: Extent
    copy: Callable[[], Launcher]


class Prepared(NamedTuple):
    job: Job
    extents: list[Extent]
    device: int
    dtypes: list[str]
    allocators: list[Callable[[], tuple[Any, int]]]
    run: Launcher
    outs: dict[Hashable, Destination]


class Traced:
    """Stands in for an array, to make an op return its Job instead of running it."""

    def __init__(self, operand: Operand) -> None:
        self.operand = operand


_runtimes: dict[type, Runtime] = {}
_prepared: dict[Hashable, Prepared] = {}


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

    # Spelt out for the first tensor, and below for one or two results: this is the path of every warm call.
    address, layouts = runtime.identify(arrays[0])
    addresses: tuple[int, ...] = (address,)
    for other in arrays[1:]:
        address, layout = runtime.identify(other)
        addresses, layouts = (*addresses, address), (layouts, layout)
    try:
        prepared = _prepared[planner, marshal.dumps(params, _MARSHAL_VERSION), layouts]
    except (KeyError, ValueError):
        prepared = _remembered(runtime, planner, arrays, params, layouts)
    if out is not None:
        return _run_into(runtime, prepared, addresses, out)
    result, target = prepared.allocators[0]()
    if not prepared.job.indices:
        prepared.run((*addresses, target))
        return result
    indices, index_target = prepared.allocators[1]()
    prepared.run((address, target, index_target))
    return result, indices


def _remembered(
    runtime: Runtime, planner: Callable[..., Job], arrays: Sequence[Any], params: tuple[Any, ...], layouts: Hashable
) -> Prepared:
    """Parameters are keyed by their spelling, since lists do not hash and 0.0 == -0.0."""
    key = (planner, repr(params), layouts)
    if prepared := _prepared.get(key):
        return prepared
    if len(_prepared) >= _MOST_PREPARED:
        _prepared.clear()
    prepared = _prepared[key] = _prepare(runtime, planner, arrays, params)
    # marshal spells them several times faster than repr, but is faithful only to built-in types.
    with contextlib.suppress(ValueError):
        spelling = marshal.dumps(params, _MARSHAL_VERSION)
        if repr(marshal.loads(spelling)) == repr(params):
            _prepared[planner, spelling, layouts] = prepared
    return prepared


def _prepare(runtime: Runtime, planner: Callable[..., Job], arrays: Sequence[Any], params: tuple[Any, ...]) -> Prepared:
    operands, devices = zip(*map(runtime.describe, arrays), strict=True)
    check(len(set(devices)) == 1, "the tensors are on different devices")
    for operand in operands:
        check(operand.dtype in ITEMSIZES, f"{operand.dtype} is not a supported dtype")
    job = planner(*operands, *params)
    dtypes = [operands[0].dtype, "int64"] if job.indices else [operands[0].dtype]
    allocators = [runtime.allocator(job, dtype, devices[0]) for dtype in dtypes]
    large = max(prod(job.shape), prod(operands[0].shape)) >= SPECIALISED_FROM
    specialised = large and not shapes_vary()
    run = _launcher(runtime, job, devices[0], specialised) if prod(job.shape) else lambda addresses: None
    return Prepared(job, [*map(_extent, operands)], devices[0], dtypes, allocators, run, {})


def _launcher(runtime: Runtime, job: Job, device: int, specialised: bool) -> Launcher:
    def ready(launch: Launch) -> Launcher:
        return runtime.launcher(launch.specialised() if specialised else launch, device)

    work = job.launch()
    if isinstance(work, Launch):
        return ready(work)
    launchers = [(ready(launch), buffers) for launch, buffers in work.launches]
    allocators = [runtime.allocator(job._replace(shape=(size,), order=(0,)), "uint8", device) for size in work.scratch]

    def run(addresses: Sequence[int]) -> None:
        # The libraries reuse memory in the order of the stream, so the scratch may be dropped before the kernels end.
        scratch = [allocate() for allocate in allocators]
        every = [*addresses, *(address for _, address in scratch)]
        for launch, buffers in launchers:
            launch([every[k] for k in buffers])

    return run


def _run_into(runtime: Runtime, prepared: Prepared, addresses: tuple[int, ...], out: Any) -> Any:
    """Writes straight into an `out` that is laid out like the result, and otherwise copies into it."""
    paired = prepared.job.indices
    check(not paired or (isinstance(out, tuple | list) and len(out) == 2), "out must be (output, indices)")
    outs = tuple(out) if paired else (out,)
    targets, copies = [], []
    for slot, array in enumerate(outs):
        address, layout = runtime.identify(array)
        if (slot, layout) not in prepared.outs:
            prepared.outs[slot, layout] = _destination(runtime, prepared, prepared.dtypes[slot], array)
        direct, (low, high), copy = prepared.outs[slot, layout]
        for input, (start, end) in zip(addresses, prepared.extents, strict=True):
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


def _destination(runtime: Runtime, prepared: Prepared, dtype: str, array: Any) -> Destination:
    job = prepared.job
    out, device = runtime.describe(array)
    if (out.dtype, out.shape, device) != (dtype, job.shape, prepared.device):
        raise ValueError(f"out must be {dtype} with shape {job.shape}, on the input's device")
    copy = cache(lambda: runtime.launcher(copy_into(out, job.order), device))
    if 0 in job.shape:
        return Destination(True, (0, 0), copy)
    check(all(stride or n == 1 for n, stride in zip(out.shape, out.strides, strict=True)), "out must not be broadcast")
    return Destination(not out.misalignment and out.is_dense(job.order), _extent(out), copy)


def _extent(operand: Operand) -> Extent:
    below = sum((n - 1) * stride for n, stride in zip(operand.shape, operand.strides, strict=True) if stride < 0)
    return below * operand.itemsize, (below + operand.reach + 1) * operand.itemsize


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
