"""Parameters that are misread."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, defined_in, misreads
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import ExpectedResults
from opconform.oracle import OPS, Op, Params
from opconform.oracle.registry import family_of

_PER_AXIS: tuple[str, ...] = ("kernel_size", "stride", "padding", "dilation", "output_size", "scales", "block_shape")
_PER_AXIS += ("kernel_shape", "ksize", "strides", "dilations", "size")
Pairs = list[list[int]]


def _padded(op: Op) -> bool:
    return (
        family_of(op) == "pad"
        or any(each.kind == "pairs" for each in op.parameters)
        or any(each.halves and each.role == "pad" for each in op.parameters)
    )


def _per_axis(op: Op) -> bool:
    excluded = family_of(op) in ("pad", "own") or defined_in("onnx.resize")(op)  # whose lists cover the whole shape
    return not excluded and any(each.name in _PER_AXIS for each in op.parameters)


def _each_and_all(change: Callable[[list[Any]], list[Any]]) -> list[Predictor]:
    def changing(*names: str) -> list[Predictor]:
        return misreads(
            lambda params: {name: change(params[name]) for name in names if isinstance(params.get(name), list)}
        )

    return [variant for names in (_PER_AXIS, *([name] for name in _PER_AXIS)) for variant in changing(*names)]


def _pairs(change: Callable[[Pairs], Pairs]) -> list[Predictor]:
    def changed(params: Params) -> Params:
        name = next(name for name in ("pad", "padding", "paddings", "crops", "pads") if name in params)
        given = params[name]
        if given is None:
            return {}
        if name in ("paddings", "crops"):
            return {name: change(given)}
        if name == "pads":
            pairs = change([given[k :: len(given) // 2] for k in range(len(given) // 2)])
            return {name: [pair[side] for side in (0, 1) for pair in pairs]}
        return {name: [n for pair in change([given[k : k + 2] for k in range(0, len(given), 2)]) for n in pair]}

    return misreads(changed)


def _each_pair(change: Callable[[int, int], list[int]]) -> list[Predictor]:
    return _pairs(lambda pairs: list(starmap(change, pairs)))


def _all_first(entries: list[Any]) -> list[Any]:
    return entries[:1] * len(entries)


def _all_last(entries: list[Any]) -> list[Any]:
    return entries[-1:] * len(entries)


def _wrapped(bits: int, signed: bool) -> list[Predictor]:
    def wrap(value: Any) -> Any:
        if isinstance(value, list):
            return [wrap(each) for each in value]
        half = 2 ** (bits - 1) * signed
        return (value + half) % 2**bits - half if type(value) is int and abs(value) > 127 else value

    return misreads(lambda params: {name: wrap(value) for name, value in params.items() if "value" not in name})


def _ignored(name: str, description: str, *others: Callable[[Params], Any]) -> FaultModel:
    def applies(op: Op) -> bool:
        kinds = [each.kind for each in op.parameters if each.name == name]
        return bool(kinds) and (name == "ceil_mode" or (op.dialect == "torch" and kinds != ["integers"]))

    def taking(other: Callable[[Params], Any]) -> list[Predictor]:
        return misreads(lambda params: {name: other(params)})

    variants = [each for other in others for each in taking(other)]
    return FaultModel(f"{name.replace('_', '-')}-ignored", description, variants, applies)


def _at_default(name: str) -> FaultModel:
    """Of one of ONNX's attributes."""

    def predict(variant: int) -> Predictor:
        return lambda case: misreads(lambda params: case.op.normalize(params | {name: None}))[variant](case)

    def applies(op: Op) -> bool:
        return op.dialect == "onnx" and not op.index_operand and any(each.name == name for each in op.parameters)

    return FaultModel(f"{name.replace('_', '-')}-ignored", f"`{name}` is ignored", [predict(0), predict(1)], applies)


def other_values(ops: Iterable[Op]) -> Iterator[FaultModel]:
    """Each value of each flag and choice is a model of a kernel that always behaves so."""
    modes = [
        each for op in ops for each in op.parameters if each.kind in ("flag", "choice") and each.name != "ceil_mode"
    ]
    pairs = [(each.name, value) for each in modes for value in each.options]
    distinct = {
        (name, str(value).lower()): (name, value)
        for name, value in sorted(pairs, key=lambda pair: not str(pair[1]).isupper())
    }
    return starmap(_behaves_as, distinct.values())


def other_amounts(op: Op) -> Iterator[FaultModel]:
    """The usual slips with a number whose purpose is not known."""
    slips: dict[str, tuple[str, Callable[[int], int]]] = {
        "negated": ("has the other sign", lambda n: -n),
        "sign-lost": ("loses its sign", abs),
        "as-zero": ("is taken as 0", lambda n: 0),
        "one-more": ("is taken as one more", lambda n: n + 1),
        "one-less": ("is taken as one less", lambda n: n - 1),
    }
    for each in (each for each in op.parameters if each.role == "amount"):
        for id, (said, slip) in slips.items():
            yield _misreading(each.name, id, said, partial(_on_each_entry, slip))
        if each.length:
            yield _misreading(each.name, "reversed", "is read in reverse order", lambda value: value[::-1])


def _on_each_entry(slip: Callable[[int], int], value: Any) -> Any:
    return list(map(slip, value)) if isinstance(value, list) else slip(value)


def _misreading(name: str, id: str, said: str, change: Callable[[Any], Any]) -> FaultModel:
    def applies(op: Op) -> bool:
        return any(
            (each.name, each.role) == (name, "amount") and (each.length or id != "reversed") for each in op.parameters
        )

    predict = misreads(lambda params: {name: change(params[name])})[:1]
    return FaultModel(f"{name.replace('_', '-')}-{id}", f"`{name}` {said}", predict, applies)


def _behaves_as(name: str, value: Any) -> FaultModel:
    id = re.sub(r"[^a-z0-9.]+", "-", f"as-{name}-{value}".lower())

    def applies(op: Op) -> bool:
        return any(each.name == name and str(value).lower() in _lowered(each.options) for each in op.parameters)

    def misreading(case: Case) -> Params:
        options = next(each.options for each in case.op.parameters if each.name == name)
        own = options[_lowered(options).index(str(value).lower())]
        # A kernel that has only one mode is not bothered by what would contradict it.
        return {key: False for key in _EXCLUDED.get((name, own), ()) if key in case.params} | {name: own}

    def changed(case: Case, variant: int) -> ExpectedResults | None:
        return misreads(lambda params: misreading(case))[variant](case)

    variants = [partial(changed, variant=k) for k in (0, 1)]
    return FaultModel(id, f"it behaves as with {name}={value}", variants, applies, misreading=misreading)


def _lowered(options: Sequence[Any]) -> list[str]:
    """One model serves for the dialects' spellings of a mode."""
    return [str(each).lower() for each in options]


_EXCLUDED: dict[tuple[str, Any], list[str]] = {
    ("align_corners", True): ["half_pixel_centers"],
    ("half_pixel_centers", True): ["align_corners"],
    ("mode", "nearest"): ["antialias"],
}


FAULT_MODELS = Table([*other_values(OPS.values()), *map(_at_default, ("dilations", "strides", "axes"))])
add = FAULT_MODELS.adder(_padded)
add(
    "pads-read-as-pairs",
    "`pads` is read as a (start, end) pair for each axis, and not as all the starts and then all the ends",
    *misreads(lambda params: {"pads": params["pads"] and params["pads"][::2] + params["pads"][1::2]}),
    applies=lambda op: _padded(op) and op.dialect == "onnx",
)
add("pad-pairs-reversed", "pad pairs are in the wrong order: the axes are reversed", *_pairs(lambda pairs: pairs[::-1]))
add("pad-sides-swapped", "the two sides of each pad or crop are swapped", *_each_pair(lambda a, b: [b, a]))
add("pad-symmetric", "the leading pad is used on both sides", *_each_pair(lambda a, b: [a, a]))
_uncropped = _each_pair(lambda a, b: [max(a, 0), max(b, 0)])
_is_pad = defined_in("torch.edge_pad", "torch.constant_pad", "onnx.pad", "tf.pad")
add("negative-pad-ignored", "a negative pad is taken as 0, and crops nothing", *_uncropped, applies=_is_pad)
_at_the_end = _each_pair(lambda a, b: [0, a + b])[0]
add("leading-margin-ignored", "the leading pad or crop is ignored, and all of it falls at the end", _at_the_end)
add("one-pad-pair-for-all", "one axis's pads or crops are used for every axis", *_pairs(_all_first), *_pairs(_all_last))
add = FAULT_MODELS.adder(_per_axis)
add("axes-swapped", "a per-axis parameter is read with its axes swapped", *_each_and_all(lambda each: each[::-1]))
_one_for_all = [*_each_and_all(_all_first), *_each_and_all(_all_last)]
add("one-axis-for-all", "one axis's parameter is used for every axis", *_one_for_all)
_wrapping = [variant for bits in (8, 16, 32) for signed in (True, False) for variant in _wrapped(bits, signed)]
FAULT_MODELS.add("parameter-wraps", "a parameter wraps, as it is held in too narrow an integer", *_wrapping)
FAULT_MODELS += [
    _ignored("divisor_override", "divisor_override is ignored", lambda params: None),
    _ignored("dilation", "dilation is ignored", lambda params: [1] * len(params["dilation"])),
    _ignored(
        "stride",
        "the stride is ignored, and the kernel size used instead",
        lambda params: params.get("kernel_size", params["stride"]),
    ),
    _ignored("padding", "padding is ignored", lambda params: [0] * len(params["padding"])),
    _ignored("ceil_mode", "ceil_mode is ignored", lambda params: False, lambda params: True),
    _ignored("scales", "the given scales are ignored, and derived from the sizes", lambda params: None),
]
