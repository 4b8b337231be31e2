import json
from argparse import Namespace
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from opconform.conformance.backends.precision import accumulator_precision, precision_from
from opconform.conformance.cli.options import shape_from
from opconform.conformance.core.arrays import as_indices, raw, with_int64_indices, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError, at, unknown
from opconform.conformance.core.names import dtype_named, op_named
from opconform.conformance.diagnose.assess import assess, verdict_from_evidence
from opconform.conformance.diagnose.cause import IN_PART
from opconform.conformance.diagnose.registry import FAULT_MODELS
from opconform.conformance.diagnose.slips import gains, input_noise, slip
from opconform.conformance.formats import limits
from opconform.conformance.formats.cases import params_from
from opconform.conformance.formats.dumps import Hints, read_beside, read_dump
from opconform.conformance.formats.text import parse_document, read_document
from opconform.conformance.formats.text_dumps import refuse_rounded_text
from opconform.conformance.judge.verdict import CONFORMS, Outcome, Standard, Trial, judge
from opconform.conformance.tools.vectors import judge_outputs, within_planes
from opconform.oracle import Op, Params, Precision, Tensor
from opconform.reports.explanation import call_report, explanation
from opconform.reports.results.findings import CallFailure, CallVerdict
from opconform.reports.text import one_line
from opconform.reports.verdict import STATUS, Exit


def main(arguments: Namespace) -> Exit:
    needed = ["output"] if arguments.vectors else ["op", "input", "output"]
    if missing := [f"--{name}" for name in needed if not getattr(arguments, name)]:
        raise UsageError(f"compare needs {' and '.join(missing)}")
    if arguments.noise is not None and (arguments.vectors or not 0 <= arguments.noise < 1e30):
        raise UsageError("--noise takes a size such as 1e-6, and is for one dump")
    if arguments.vectors:
        return _compare_vectors(arguments)
    verdict = _compare_call(arguments)
    if arguments.json:
        print(json.dumps(verdict.document()))
    else:
        print(call_report(verdict))
        for name in verdict.not_judged:
            if arguments.only and name not in arguments.only:
                print(f"not checked, as --only says: {name}")
            elif name == op_named(arguments.op).index_result:
                print("warning: no indices were given, so only the values were judged; give them with --indices")
            else:
                print(f"warning: {name} was not judged; give it with --tensor {name}=FILE, or leave it out with --only")
    return STATUS[verdict.verdict]


def _precision(arguments: Namespace) -> Precision:
    with at("--precision"):
        return precision_from(parse_document(arguments.precision or "{}"), accumulator_precision(arguments.accumulate))


def _compare_vectors(arguments: Namespace) -> Exit:
    big_endian = arguments.byte_order == "big"
    verdict = judge_outputs(arguments.vectors, Path(arguments.output), _precision(arguments), big_endian)
    if arguments.json:
        print(json.dumps(verdict.document()))
    else:
        print(*(explanation(each, brief=True) for each in verdict.findings), one_line(verdict.summary), sep="\n\n")
    return STATUS[verdict.verdict]


def _compare_call(arguments: Namespace) -> CallVerdict | CallFailure:
    op, text = op_named(arguments.op), (arguments.params or "{}").strip()
    with at("--params"):
        params = params_from(op, parse_document(text) if text[:1] in "{[" else read_document(Path(text)))
    layout = arguments.layout or _own_layout(op)
    try:
        case, results = _read_dumps(arguments, op, params, layout, layout)
    except UsageError as error:
        mixed_up = _layout_mix_up(arguments, op, params, layout)
        raise UsageError(f"{error} It seems that {mixed_up}." if mixed_up else str(error)) from None
    precision, only = _precision(arguments), arguments.only or ()
    if strangers := [name for name in only if name not in op.results]:
        raise unknown(f"result of {op}:", strangers[0], op.results)
    verdict = assess(case, results, precision, source=arguments.output, only=only)
    if isinstance(verdict, CallVerdict):
        return verdict
    if arguments.noise and (noise := input_noise(case, results)) <= arguments.noise:
        allowance = {op.results[0]: arguments.noise * gains(case)}
        within = verdict_from_evidence(Trial(case, Outcome(results), CONFORMS), precision, only, allowance)
        return replace(within, noise=noise)
    refuse_rounded_text([arguments.input, arguments.output, *_named_dumps(arguments, op).values()], case.dtype)
    unclear = verdict.kind == "shape" or verdict.cause_id in ("unknown", "result-layout")
    if unclear and (mixed_up := _layout_mix_up(arguments, op, params, layout)):
        return replace(verdict, cause=mixed_up, cause_id="other-layout", alternatives=[])
    model = FAULT_MODELS.get(verdict.cause_id)
    is_weak = unclear or not model or model.vague or IN_PART in verdict.cause
    if is_weak and (found := slip(case, results, arguments.noise or 0)):
        return replace(verdict, cause=found.sentence, cause_id=found.id, alternatives=[], note="")
    return verdict


def _layout_mix_up(arguments: Namespace, op: Op, params: Params, layout: str) -> str:
    """Says which dumps are in the other layout, if the dumps conform when read so."""
    other = "nhwc" if layout == "nchw" else "nchw"
    for inward, which, advice in (
        (other, "the dumps are", f"give --layout {other}"),
        (layout, "the output alone is", "transpose it"),
    ):
        try:
            case, results = _read_dumps(arguments, op, params, inward, other)
        except UsageError:
            continue
        shaped = all(each.shape == case.shape_of(name) for name, each in results.items())
        if shaped and not judge(case, Outcome(results), Standard(_precision(arguments))).fails:
            return f"{which} {other.upper()}, not {layout.upper()}, and read so it conforms: {advice}"
    return ""


def _own_layout(op: Op) -> str:
    return "nhwc" if op.channels_last else "nchw"


def _read_dumps(
    arguments: Namespace, op: Op, params: Params, inward: str, outward: str
) -> tuple[Case, dict[str, Tensor]]:
    """Reads the case and its results in the op's own layout, from dumps in the layouts `inward` and `outward`."""
    own = _own_layout(op)
    dtype, big = dtype_named(arguments.dtype) if arguments.dtype else None, arguments.byte_order == "big"
    shape = shape_from(arguments.shape, "--shape") if arguments.shape else None
    first = read_dump(arguments.input, op.tensors[0], Hints(dtype, shape, big))
    if shape and first.shape != shape:
        raise UsageError(f"{arguments.input}: it has shape {list(first.shape)}, not {list(shape)} as --shape says")
    index_type = dtype_named(arguments.indices_dtype)
    given, inputs = _named_dumps(arguments, op), {op.tensors[0]: first}
    for name in (each.name for each in op.signature.operands[1:] if each.name in given or not each.optional):
        if name not in given:
            raise UsageError(f"{op.name} needs {'--indices' if name == op.index_operand else f'--tensor {name}=FILE'}")
        hints = Hints(index_type, first.shape, big) if name == op.index_operand else Hints(dtype, None, big)
        inputs[name] = with_int64_indices(op, name, read_dump(given[name], name, hints))
    images = [name for name in op.roles if op.roles[name] != "coordinates"]
    inputs = {name: _change_layout(each, inward, own) if name in images else each for name, each in inputs.items()}
    case = Case(op, params, inputs)
    if case.violation:
        raise UsageError(str(case.violation))
    limits.check_case(case)

    stored = tuple(case.result_shape[axis] for axis in _axis_order(len(case.result_shape), own, outward))
    if arguments.output_shape:
        stored = shape_from(arguments.output_shape, "--output-shape")
    hints = Hints(first.dtype, stored, big, stated=dtype is first.dtype)
    results = {op.results[0]: read_dump(arguments.output, op.results[0], hints)}
    for name in op.results[1:]:
        is_index = name == op.index_result
        hints = Hints(index_type, stored, big) if is_index else hints._replace(shape=case.shape_of(name))
        dump = read_dump(given[name], name, hints) if name in given else read_beside(arguments.output, name, hints)
        if dump:
            results[name] = dump
    results = {name: _change_layout(each, outward, own) if name in images else each for name, each in results.items()}
    frame = arguments.index_frame or ("tensor" if (arguments.indices or "").lower().endswith(".pb") else "plane")
    if frame == "tensor" and op.index_result and op.index_result in results:
        results[op.index_result] = within_planes(case, as_indices(results[op.index_result]))
    return case, results


def _named_dumps(arguments: Namespace, op: Op) -> dict[str, str]:
    """Returns the files of the operands and the results after the first."""
    given = {name: file for name, _, file in (each.partition("=") for each in arguments.tensor or ())}
    for name, file in given.items():
        if name not in (others := [*op.tensors[1:], *op.results[1:]]) or not file:
            raise UsageError(f"--tensor takes NAME=FILE, where {op.name} has {', '.join(others) or 'no other tensor'}")
    if arguments.indices:
        if not (index := op.index_operand or op.index_result):
            raise UsageError(f"{op.name} has no indices")
        given[index] = arguments.indices
    return given


def _axis_order(rank: int, source: str, target: str) -> list[int]:
    """Returns the permutation of axes from one layout to another."""
    if source == target or rank < 3:
        return list(range(rank))
    return [0, rank - 1, *range(1, rank - 1)] if source == "nhwc" else [0, *range(2, rank), 1]


def _change_layout(tensor: Tensor, source: str, target: str) -> Tensor:
    if source == target:
        return tensor
    moved = np.transpose(raw(tensor).reshape(tensor.shape), _axis_order(len(tensor.shape), source, target))
    return with_raw(tensor, moved, moved.shape)
