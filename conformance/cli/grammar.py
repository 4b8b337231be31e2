"""The grammar of the command line."""

import argparse
from pathlib import Path
from typing import NoReturn

import opconform
from opconform.conformance.core.errors import UsageError
from opconform.conformance.run.options import JOBS, positive
from opconform.conformance.run.settings import OPTIONS, Settings

_EPILOG = "Exit status: 0 conforms, 1 findings, 2 bad input, 3 internal error, 5 nothing checked, 130 interrupted."
_VERBOSE = "also print the table of ops by dtype, the coverage, the known divergences and every finding in full"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _add_settings(parser: argparse.ArgumentParser, *groups: str) -> None:
    for name, option in OPTIONS.items():
        if option.flag and option.group in groups:
            default, keywords = getattr(Settings, name), option.kind.argument
            notes = ["(may be repeated)"] if keywords.get("action") == "append" else []
            if type(default) is int or (default and isinstance(default, str | Path)):
                notes.append(f"(default: {default})")
            parser.add_argument(option.flag, help=" ".join([option.help, *notes]).strip(), **keywords)


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(prog="opconform", description="A conformance harness for tensor operators.", epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=f"opconform {opconform.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sentence = f"{summary[0].upper()}{summary[1:]}."
        own = subparsers.add_parser(name, help=summary, description=sentence, allow_abbrev=False)
        _add_settings(own, "common")
        return own

    run = command("run", "check backends against the oracle, and write a report")
    _add_settings(run, "backend", "selection", "run")
    run.add_argument("--resume", action="store_true", help="go on from where a run into the same folder stopped")
    run.add_argument("--verbose", "-v", action="store_true", help=_VERBOSE)

    explain = command("explain", "shrink a failing case, and name its cause")
    explain.add_argument("case", type=Path, metavar="CASE.json")
    _add_settings(explain, "backend")
    explain.add_argument("--json", action="store_true", help="print one JSON object")
    explain.add_argument("--out", type=Path, metavar="DIR", help="also save the smallest case and the repro")

    compare = command("compare", "judge tensors that were dumped elsewhere")
    add = compare.add_argument
    add(
        "vectors",
        nargs="?",
        type=Path,
        metavar="DIR",
        help="what `export` wrote; then --output is the folder of outputs",
    )
    add("--op")
    add("--params", metavar="JSON", help="an object, or a file that holds one")
    add(
        "--input",
        metavar="FILE[:KEY]",
        help=".npy, .npz, .safetensors, .pt or raw bytes; for a backward op, the gradient",
    )
    add("--output", metavar="FILE[:KEY]")
    add("--indices", metavar="FILE[:KEY]", help="a result of pooling, or an input of its backward")
    add(
        "--index-frame",
        choices=("plane", "tensor"),
        help="what returned indices count within (default: tensor for a .pb, as in ONNX, and otherwise plane)",
    )
    add(
        "--dtype",
        action="append",
        metavar="[NAME=]DTYPE",
        help="the dtype of raw bytes, or of elements that were saved as unsigned integers; NAME is another operand",
    )
    add(
        "--shape",
        action="append",
        metavar="[NAME=]N,C,H,W",
        help="the shape of a raw input as it is stored, or of another operand",
    )
    add("--output-shape", metavar="N,C,H,W", help="the shape of a raw output (default: what the op gives)")
    add("--indices-dtype", default="int64", help="the dtype of raw indices (default: int64)")
    add(
        "--layout",
        type=str.lower,
        choices=("nchw", "nhwc"),
        help="the order of the dumps' axes (default: the op's own)",
    )
    add("--byte-order", choices=("little", "big"), default="little", help="the order of raw bytes (default: little)")
    add("--accumulate", choices=("float32", "storage"), default="float32", help="how precisely gradients were summed")
    add("--precision", metavar="JSON", help='the formats that the kernel works in, as in {"intermediates": "float16"}')
    add(
        "--noise", type=float, metavar="SIZE", help="accept an output that is right for an input this far from the dump"
    )
    add("--only", action="append", metavar="RESULT", help="judge this result, and do not ask for the others")
    add("--tensor", action="append", metavar="NAME=FILE[:KEY]", help="another operand or result, such as a weight")
    add("--json", action="store_true", help="print one JSON object")

    report = command("report", "merge results, then render them")
    report.add_argument("results", nargs="+", type=Path, metavar="RESULTS.json", help="results, and benchmarks")
    report.add_argument("--out", type=Path, metavar="DIR", required=True)
    report.add_argument("--verbose", "-v", action="store_true", help=_VERBOSE)

    diff = command("diff", "list what broke, was fixed or is no longer covered")
    diff.add_argument("old", type=Path, metavar="OLD.json")
    diff.add_argument("new", type=Path, metavar="NEW.json")

    verify = command("verify", "judge an exported model's outputs, and find where it goes wrong")
    add = verify.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="FILE.py:FACTORY, which returns a PyTorch or a Keras model; or a .pt2 or .onnx file",
    )
    add("export", type=Path, metavar="EXPORT", help="an .onnx or a .tflite file")
    add(
        "--input",
        action="append",
        metavar="[NAME=]FILE",
        help="one for each of the source's inputs; or an .npz of them, or a folder of samples (default: random)",
    )
    add("--max-error", type=float, metavar="E", help="the budget for each output's error (default: by its precision)")
    add("--signature", default="", metavar="NAME", help="the one to run, in a .tflite file that has several")
    add(
        "--input-shape", action="append", metavar="N,C,H,W", help="the shape of each input, if the models leave it open"
    )
    add("--backend", action="append", metavar="[onnx:]NAME|FILE.py", help="another runtime, or kernels to judge")
    add("--fix", type=Path, metavar="FILE.onnx", help="write a repaired copy of the export, and verify it")
    add("--json", action="store_true", help="print one JSON object")
    add("--out", type=Path, metavar="DIR", help="write a page with the error along the graph, and any repro")

    check = command("check", "judge a generated kernel against its reference; both files are run")
    add = check.add_argument
    add("reference", type=Path, metavar="REFERENCE.py", help="has Model, get_inputs() and get_init_inputs()")
    add("candidate", type=Path, metavar="CANDIDATE.py", help="has ModelNew")
    add("--device", default="", help="(default: the GPU if there is one)")
    add("--precision", default="{}", metavar="JSON", help='what the candidate declares, as in {"operands": "tf32"}')
    add("--timeout", type=float, default=60, metavar="SECONDS", help="after which a small call has hung (default: 60)")
    add("--json", action="store_true", help="print one JSON object")
    add("--out", type=Path, metavar="DIR", help="for the result and any repro (default: opconform-check, on a failure)")

    audit = command("audit", "check the calls that a real model makes")
    audit.add_argument("model", metavar="MODULE:FACTORY|FILE.py:FACTORY|FILE.onnx|FILE.tflite")
    audit.add_argument("--input-shape", action="append", metavar="N,C,H,W", help="one for each of the model's inputs")
    audit.add_argument("--dtype", help="cast a PyTorch model and its inputs to it (default: float32)")
    audit.add_argument("--channels-last", action="store_true", help="run a PyTorch model in that memory format")
    _add_settings(audit, "backend")
    audit.add_argument(
        "--save", type=Path, metavar="FILE.json", help="write the calls as a case file, for `run --cases` and `bench`"
    )
    audit.add_argument("--json", action="store_true", help="print one JSON object")

    export = command("export", "write cases with the oracle's answers")
    _add_settings(export, "selection")
    export.add_argument(
        "--format", action="append", choices=("json", "npz", "onnx", "c"), help="may be repeated (default: json)"
    )
    export.add_argument("--out", type=Path, metavar="DIR", required=True)

    score = command("score", "measure diagnosis on mutants, and test suites on a catalogue of faulty kernels")
    score.add_argument("--mutants", type=positive, metavar="N", help="score N mutants, and not the catalogue")
    score.add_argument("--seed", type=int, default=0, metavar="N", help="of the mutants (default: 0)")
    score.add_argument(
        "--suite",
        action="append",
        choices=("quick", "standard", "deep", "per-shape", "opinfo", "assert_close", "onnx", "randn"),
        help="(default: all)",
    )
    score.add_argument("--fault", action="append", metavar="GLOB", help="only these kernels, faulty or correct")
    score.add_argument("--seeds", type=positive, default=1, metavar="N", help="(default: 1)")
    score.add_argument("--no-explain", action="store_true", help="do not score the explanations")
    score.add_argument("--jobs", **JOBS.argument)
    score.add_argument("--out", type=Path, metavar="DIR", help="keep the kernels, their repros and score.json")

    bench = command("bench", "time kernels against the GPU's copy bandwidth")
    bench.add_argument("--backend", action="append", metavar="FILE.py|MODULE", help="time these too")
    bench.add_argument(
        "--without",
        action="append",
        choices=("cuda-shared", "torch-eager", "torch-compile"),
        default=[],
        help="leave one out",
    )
    bench.add_argument("--workloads", type=Path, metavar="FILE", help="a list of workloads, or a case file")
    bench.add_argument("--random", type=int, metavar="N", help="draw N workloads as models have them")
    bench.add_argument("--seed", type=int, default=0, metavar="S", help="the seed of --random (default: 0)")
    bench.add_argument("--name", action="append", metavar="GLOB", help="only these workloads")
    bench.add_argument("--dtype", action="append", metavar="NAME", help="(default: float32 and bfloat16)")
    bench.add_argument("--perturb", type=int, metavar="SEED", help="change each spatial size by a few elements")
    bench.add_argument("--out", type=Path, default=Path("opconform-bench"), metavar="DIR")

    init = command("init", "write a backend file and a configuration to start from")
    init.add_argument("--op", action="append", metavar="NAME|GLOB", help="a starter with this op's signature")
    starter = init.add_mutually_exclusive_group()
    starter.add_argument("--arrays", choices=("numpy", "torch"), default="numpy", help="(default: numpy)")
    starter.add_argument("--c", action="store_true", help="kernels in C, and a backend that builds them")
    starter.add_argument("--triton", action="store_true", help="a Triton kernel and its launcher, for each --op")
    starter.add_argument("--model", action="store_true", help="instead, a PyTorch model and its export, for `verify`")
    starter.add_argument("--check", action="store_true", help="instead, a reference and a candidate, for `check`")

    accept = command("accept", "record a run's findings as known divergences")
    accept.add_argument("results", nargs="?", type=Path, metavar="RESULTS.json", help="(default: the last run's)")
    accept.add_argument("--to", type=Path, metavar="FILE", help="(default: opconform-known.toml)")
    accept.add_argument("--config", type=Path, metavar="FILE")

    ops = command("ops", "list the ops, or print the specification of some")
    ops.add_argument("names", nargs="*", metavar="NAME|GLOB")
    ops.add_argument("--markdown", action="store_true", help="the whole specification")
    ops.add_argument("--equivalents", action="store_true", help="each dialect's calls in the others, as JSON")
    command("backends", "list the backends, and whether each can run here")
    return parser, dict(subparsers.choices)


def folder_options(words: list[str]) -> argparse.Namespace:
    """Returns where a report goes, so that a wrong command line leaves no earlier run's pass standing there."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--out", "--config"):
        parser.add_argument(flag, type=Path, nargs="?")
    return parser.parse_known_args(words)[0]
