import json
from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from opconform.conformance.backends.precision import accumulator_precision, precision_from
from opconform.conformance.cli.dumped_call import named_dumps, own_layout, read_dumps
from opconform.conformance.core.errors import UsageError, at, unknown
from opconform.conformance.core.names import op_named
from opconform.conformance.diagnose.assess import assess, verdict_from_evidence
from opconform.conformance.diagnose.cause import IN_PART
from opconform.conformance.diagnose.registry import FAULT_MODELS
from opconform.conformance.diagnose.slips import gains, input_noise, slip
from opconform.conformance.formats.cases import params_from
from opconform.conformance.formats.text import parse_document, read_document
from opconform.conformance.formats.text_dumps import refuse_rounded_text
from opconform.conformance.judge.verdict import CONFORMS, Outcome, Standard, Trial, judge
from opconform.conformance.tools.vectors import judge_outputs
from opconform.oracle import Op, Params, Precision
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
    layout = arguments.layout or own_layout(op)
    try:
        case, results = read_dumps(arguments, op, params, layout, layout)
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
    refuse_rounded_text([arguments.input, arguments.output, *named_dumps(arguments, op).values()], case.dtype)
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
            case, results = read_dumps(arguments, op, params, inward, other)
        except UsageError:
            continue
        shaped = all(each.shape == case.shape_of(name) for name, each in results.items())
        if shaped and not judge(case, Outcome(results), Standard(_precision(arguments))).fails:
            return f"{which} {other.upper()}, not {layout.upper()}, and read so it conforms: {advice}"
    return ""
