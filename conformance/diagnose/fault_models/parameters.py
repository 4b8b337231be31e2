"""Parameters that are misread."""

from collections.abc import Callable, Iterator
from typing import Any

from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, family, misreads
from opconform.oracle import OPS, Op, Params
from opconform.oracle.parameters import Parameter

_PER_AXIS = ("kernel_size", "stride", "padding", "dilation", "output_size", "scales", "block_shape")
_PAIRED = ("pad", "padding", "paddings", "crops")
_padded = family("edge_pad", "constant_pad", "space_batch")


def _per_axis(op: Op) -> bool:
    return op.family not in ("edge_pad", "constant_pad") and any(each.name in _PER_AXIS for each in op.parameters)


def _each_and_all(change: Callable[[list[Any]], list[Any]]) -> list[Predictor]:
    def changing(*names: str) -> list[Predictor]:
        return misreads(lambda params: {name: change(params[name]) for name in names if params.get(name)})

    return [variant for names in (_PER_AXIS, *([name] for name in _PER_AXIS)) for variant in changing(*names)]


def _pairs(change: Callable[[list[list[int]]], list[list[int]]]) -> list[Predictor]:
    def changed(params: Params) -> Params:
        name = next(name for name in _PAIRED if name in params)
        given = params[name]
        if name in ("paddings", "crops"):
            return {name: change(given)}
        return {name: [n for pair in change([given[k : k + 2] for k in range(0, len(given), 2)]) for n in pair]}

    return misreads(changed)


def _wrapped(bits: int, signed: bool) -> list[Predictor]:
    def wrap(value: Any) -> Any:
        if isinstance(value, list):
            return [wrap(each) for each in value]
        half = 2 ** (bits - 1) * signed
        return (value + half) % 2**bits - half if type(value) is int and abs(value) > 127 else value

    return misreads(lambda params: {name: wrap(value) for name, value in params.items() if name != "value"})


def _ignored(name: str, description: str, instead: Callable[[Params], Any]) -> FaultModel:
    def applies(op: Op) -> bool:
        return any(each.name == name and each.kind != "integers" for each in op.parameters)

    return FaultModel(
        f"{name.replace('_', '-')}-ignored", description, misreads(lambda params: {name: instead(params)}), applies
    )


def _other_values() -> Iterator[FaultModel]:
    """Each value of each flag and choice is a model of a kernel that always behaves so."""
    modes = {each.name: each for op in OPS.values() for each in op.parameters if each.kind in ("flag", "choice")}
    del modes["ceil_mode"]  # which has a model of its own
    for name, parameter in modes.items():
        yield from (_behaves_as(parameter, name, value) for value in parameter.options)


def _behaves_as(parameter: Parameter, name: str, value: Any) -> FaultModel:
    id = f"as-{name}-{value}".lower().replace("_", "-")
    return FaultModel(
        id,
        f"it behaves as with {name}={value}",
        misreads(lambda params: {name: value}),
        lambda op: parameter in op.parameters,
    )


FAULT_MODELS = [
    *_other_values(),
    _ignored("divisor_override", "divisor_override is ignored", lambda params: None),
    FaultModel(
        "pad-pairs-reversed",
        "pad pairs are in the wrong order: the axes are reversed",
        _pairs(lambda pairs: pairs[::-1]),
        _padded,
    ),
    FaultModel(
        "pad-sides-swapped",
        "the two sides of each pad or crop are swapped",
        _pairs(lambda pairs: [pair[::-1] for pair in pairs]),
        _padded,
    ),
    FaultModel(
        "pad-symmetric",
        "the leading pad is used on both sides",
        _pairs(lambda pairs: [[pair[0]] * 2 for pair in pairs]),
        _padded,
    ),
    FaultModel(
        "negative-pad-ignored",
        "a negative pad is taken as 0, and crops nothing",
        _pairs(lambda pairs: [[max(n, 0) for n in pair] for pair in pairs]),
        family("edge_pad", "constant_pad"),
    ),
    FaultModel(
        "leading-margin-ignored",
        "the leading pad or crop is ignored, and all of it falls at the end",
        _pairs(lambda pairs: [[0, sum(pair)] for pair in pairs])[:1],
        _padded,
    ),
    FaultModel(
        "axes-swapped",
        "a per-axis parameter is read with its axes swapped",
        _each_and_all(lambda each: each[::-1]),
        _per_axis,
    ),
    FaultModel(
        "one-axis-for-all",
        "one axis's parameter is used for every axis",
        _each_and_all(lambda each: each[:1] * len(each)) + _each_and_all(lambda each: each[-1:] * len(each)),
        _per_axis,
    ),
    FaultModel(
        "one-pad-pair-for-all",
        "one axis's pads or crops are used for every axis",
        _pairs(lambda pairs: pairs[:1] * len(pairs)) + _pairs(lambda pairs: pairs[-1:] * len(pairs)),
        _padded,
    ),
    FaultModel(
        "parameter-wraps",
        "a parameter wraps, as it is held in too narrow an integer",
        [variant for bits in (8, 16, 32) for signed in (True, False) for variant in _wrapped(bits, signed)],
    ),
    _ignored("dilation", "dilation is ignored", lambda params: [1] * len(params["dilation"])),
    _ignored("stride", "the stride is ignored, and the kernel size used instead", lambda params: params["kernel_size"]),
    _ignored("padding", "padding is ignored", lambda params: [0] * len(params["padding"])),
    _ignored("ceil_mode", "ceil_mode is ignored", lambda params: not params["ceil_mode"]),
    _ignored("scales", "the given scales are ignored, and derived from the sizes", lambda params: None),
]
