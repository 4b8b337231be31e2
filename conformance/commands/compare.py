import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.arrays import raw, with_raw
from opconform.conformance.case import Case
from opconform.conformance.commands.options import shape_from
from opconform.conformance.errors import UsageError
from opconform.conformance.files import limits
from opconform.conformance.files.cases import params_from
from opconform.conformance.files.dumps import Hints, read_beside, read_dump
from opconform.conformance.files.text import at, parse_document, read_document
from opconform.conformance.names import dtype_named, op_named
from opconform.conformance.offline import assess
from opconform.conformance.vectors import judge_outputs, within_planes
from opconform.conformance.verdict import Outcome, Standard, comparable, judge
from opconform.oracle import Op, Params, Shape, Tensor
from opconform.reports.explanation import explanation
from opconform.reports.text import one_line
from opconform.reports.verdict import Exit


def main(arguments: Namespace) -> Exit:
    needed = ["output"] if arguments.vectors else ["op", "input", "output"]
    if missing := [f"--{name}" for name in needed if not getattr(arguments, name)]:
        raise UsageError(f"compare needs {' and '.join(missing)}")
    if arguments.vectors:
        return _directory(arguments)
    verdict = _verdict(arguments)
    if arguments.json:
        print(json.dumps(verdict))
    else:
        print(f"conforms: {verdict['call']}" if verdict["conforms"] else explanation(verdict))
        if verdict["not_judged"]:
            print("warning: no indices were given, so only the values were judged; give them with --indices")
    return Exit.CONFORMS if verdict["conforms"] else Exit.FINDINGS


def _directory(arguments: Namespace) -> Exit:
    verdict = judge_outputs(
        arguments.vectors, Path(arguments.output), arguments.accumulate == "storage", arguments.byte_order == "big"
    )
    if arguments.json:
        print(json.dumps(verdict))
    else:
        print(
            *(explanation(each, brief=True) for each in verdict["findings"]), one_line(verdict["summary"]), sep="\n\n"
        )
    return Exit.CONFORMS if verdict["conforms"] else Exit.FINDINGS if verdict["judged"] else Exit.NOTHING_CHECKED


def _verdict(arguments: Namespace) -> dict[str, Any]:
    op, text = op_named(arguments.op), (arguments.params or "{}").strip()
    with at("--params"):
        params = params_from(op, parse_document(text) if text[:1] in "{[" else read_document(Path(text)))
    layout = arguments.layout or _own_layout(op)
    try:
        case, results = _dumped(arguments, op, params, layout, layout)
    except UsageError as error:
        mixed_up = _layout_mix_up(arguments, op, params, layout)
        raise UsageError(f"{error} It seems that {mixed_up}." if mixed_up else str(error)) from None
    verdict = assess(case, results, storage=arguments.accumulate == "storage", source=arguments.output)
    unclear = verdict.get("kind") == "shape" or verdict.get("cause_id") in ("unknown", "result-layout")
    if unclear and (mixed_up := _layout_mix_up(arguments, op, params, layout)):
        return verdict | {"cause": mixed_up, "cause_id": "other-layout", "alternatives": []}
    return verdict


def _layout_mix_up(arguments: Namespace, op: Op, params: Params, layout: str) -> str:
    """What is in the other layout, if the dumps conform when read so."""
    other = "nhwc" if layout == "nchw" else "nchw"
    for inward, which, advice in (
        (other, "the dumps are", f"give --layout {other}"),
        (layout, "the output alone is", "transpose it"),
    ):
        try:
            case, results = _dumped(arguments, op, params, inward, other)
        except UsageError:
            continue
        shaped = all(each.shape == case.result_shape for each in results.values())
        if shaped and not judge(case, Outcome(results), Standard(arguments.accumulate == "storage")).fails:
            return f"{which} {other.upper()}, not {layout.upper()}, and read so it conforms: {advice}"
    return ""


def _own_layout(op: Op) -> str:
    return "nhwc" if op.channel_axis == -1 else "nchw"


def _dumped(arguments: Namespace, op: Op, params: Params, inward: str, outward: str) -> tuple[Case, dict[str, Tensor]]:
    """The case and its results in the op's own layout, from dumps in the layouts `inward` and `outward`."""
    own = _own_layout(op)
    dtype, big = dtype_named(arguments.dtype) if arguments.dtype else None, arguments.byte_order == "big"
    shape = shape_from(arguments.shape, "--shape") if arguments.shape else None
    first = read_dump(arguments.input, op.tensors[0], Hints(dtype, shape, big))
    if shape and first.shape != shape:
        raise UsageError(f"{arguments.input}: it has shape {list(first.shape)}, not {list(shape)} as --shape says")
    index_type = dtype_named(arguments.indices_dtype)
    inputs = {op.tensors[0]: first}
    if "indices" in op.tensors:
        if not arguments.indices:
            raise UsageError(f"{op.name} needs --indices")
        inputs["indices"] = comparable(
            "indices", read_dump(arguments.indices, "indices", Hints(index_type, first.shape, big))
        )
    elif arguments.indices and not op.selects:
        raise UsageError(f"{op.name} has no indices")
    case = Case(op, params, {name: _moved(each, inward, own) for name, each in inputs.items()})
    if case.broken:
        raise UsageError(str(case.broken))
    limits.check_case(case)

    stored = (
        shape_from(arguments.output_shape, "--output-shape")
        if arguments.output_shape
        else _moved_shape(case.result_shape, own, outward)
    )
    hints = Hints(first.dtype, stored, big, stated=dtype is first.dtype)
    results = {op.results[0]: read_dump(arguments.output, op.results[0], hints)}
    if "indices" in op.results:
        hints = Hints(index_type, stored, big)
        given = arguments.indices
        if indices := read_dump(given, "indices", hints) if given else read_beside(arguments.output, "indices", hints):
            results["indices"] = indices
    results = {name: _moved(each, outward, own) for name, each in results.items()}
    frame = arguments.index_frame or ("tensor" if (arguments.indices or "").lower().endswith(".pb") else "plane")
    if frame == "tensor" and "indices" in results:
        results["indices"] = within_planes(case, comparable("indices", results["indices"]))
    return case, results


def _order(rank: int, source: str, target: str) -> list[int]:
    axes = list(range(rank))
    if source != target and rank >= 3:
        axes.insert(*((1, axes.pop()) if source == "nhwc" else (rank, axes.pop(1))))
    return axes


def _moved_shape(shape: Shape, source: str, target: str) -> Shape:
    return tuple(shape[axis] for axis in _order(len(shape), source, target))


def _moved(tensor: Tensor, source: str, target: str) -> Tensor:
    if source == target:
        return tensor
    moved = np.transpose(raw(tensor).reshape(tensor.shape), _order(len(tensor.shape), source, target))
    return with_raw(tensor, moved, moved.shape)
