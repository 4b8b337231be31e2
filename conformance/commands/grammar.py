"""The grammar of the command line."""

import argparse
from pathlib import Path
from typing import NoReturn

import opconform
from opconform.conformance.errors import UsageError

_EPILOG = "Exit status: 0 conforms, 1 findings, 2 bad input, 3 internal error, 5 nothing checked, 130 interrupted."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 10**9:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 10**9, got {text!r}")
    return int(text)


def _jobs(text: str) -> int:
    return 0 if text in ("auto", "all", "0") else min(_positive(text), 512)


def _seconds(text: str) -> float:
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:])
    number = text[:-1] if unit else text
    if not number.replace(".", "", 1).isdecimal() or not float(number):
        raise argparse.ArgumentTypeError(f"expected a time such as 90, 90s or 5m, got {text!r}")
    return float(number) * (unit or 1)


def _shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count) <= 10_000):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, got {text!r}")
    return int(number), int(count)


def _backend_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--backend",
        action="append",
        metavar="NAME|FILE.py|MODULE",
        help="may be repeated; add :OPTION, or @PYTHON for another environment",
    )
    add("--strict", action="store_true", default=None, help="ignore known divergences")
    add("--known", action="append", type=Path, metavar="FILE", help="more known divergences")
    add("--require", action="append", choices=("deterministic", "memory-format"), help="fail on a trait")
    add("--timeout", type=_seconds, metavar="TIME", help="after which a small case counts as hung")
    add("--jobs", type=_jobs, metavar="N", help="workers (default: one per core)")
    add("--config", type=Path, metavar="FILE", help="instead of opconform.toml or pyproject.toml")


def _selection_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--op", action="append", metavar="NAME|GLOB", help="may be repeated (default: all)")
    add("--dtype", action="append", metavar="NAME", help="may be repeated (default: all)")
    add("--seed", type=int, metavar="N", help="(default: 0)")
    add("--examples", type=_positive, metavar="N", help="cases per op and backend")
    add("--cases", action="append", type=Path, metavar="FILE", help="just these cases; may be repeated")


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(
        prog="opconform", description="A bit-exact conformance harness for tensor operators.", epilog=_EPILOG
    )
    parser.add_argument("--version", action="version", version=f"opconform {opconform.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)

    run = command("run", "check backends against the oracle, and write a report")
    _backend_options(run)
    _selection_options(run)
    run.add_argument("--profile", choices=("quick", "standard", "deep"), help="(default: standard)")
    run.add_argument(
        "--shapes", type=_positive, metavar="N", help="distinct shapes per op, for kernels that compile for each"
    )
    run.add_argument(
        "--max-time", type=_seconds, metavar="TIME", help="a budget for judging cases, spread over the ops"
    )
    run.add_argument("--shard", type=_shard, metavar="I/N", help="the Ith of N parts, from 1")
    run.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster")
    run.add_argument("--resume", action="store_true", help="go on from where a run into the same folder stopped")
    run.add_argument("--no-replay", action="store_true", help="neither try earlier failures first, nor keep new ones")
    run.add_argument("--out", type=Path, metavar="DIR", help="(default: opconform-report)")

    explain = command("explain", "shrink a failing case, and name its cause")
    explain.add_argument("case", type=Path, metavar="CASE.json")
    _backend_options(explain)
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
    add("--dtype", help="of raw bytes, or of elements that were saved as unsigned integers")
    add("--shape", metavar="N,C,H,W", help="of a raw input, as it is stored")
    add("--output-shape", metavar="N,C,H,W", help="of a raw output (default: what the op gives)")
    add("--indices-dtype", default="int64", help="of raw indices (default: int64)")
    add(
        "--layout",
        type=str.lower,
        choices=("nchw", "nhwc"),
        help="the order of the dumps' axes (default: the op's own)",
    )
    add("--byte-order", choices=("little", "big"), default="little", help="of raw bytes (default: little)")
    add("--accumulate", choices=("float32", "storage"), default="float32", help="how precisely gradients were summed")
    add("--json", action="store_true", help="print one JSON object")

    report = command("report", "merge results, then render them")
    report.add_argument("results", nargs="+", type=Path, metavar="RESULTS.json", help="results, and benchmarks")
    report.add_argument("--out", type=Path, metavar="DIR", required=True)

    diff = command("diff", "list what broke, was fixed or is no longer covered")
    diff.add_argument("old", type=Path, metavar="OLD.json")
    diff.add_argument("new", type=Path, metavar="NEW.json")

    audit = command("audit", "check the calls that a real model makes")
    audit.add_argument("model", metavar="MODULE:FACTORY|FILE.py:FACTORY|FILE.onnx")
    audit.add_argument("--input-shape", action="append", metavar="N,C,H,W", help="one for each of the model's inputs")
    audit.add_argument("--dtype", help="of a PyTorch model and its inputs (default: float32)")
    audit.add_argument("--channels-last", action="store_true", help="of a PyTorch model and its inputs")
    _backend_options(audit)
    audit.add_argument(
        "--save", type=Path, metavar="FILE.json", help="write the calls as a case file, for `run --cases` and `bench`"
    )
    audit.add_argument("--json", action="store_true", help="print one JSON object")

    export = command("export", "write cases with the oracle's answers")
    _selection_options(export)
    export.add_argument(
        "--format", action="append", choices=("json", "npz", "onnx"), help="may be repeated (default: json)"
    )
    export.add_argument("--out", type=Path, metavar="DIR", required=True)

    score = command("score", "measure test suites against a catalogue of faulty kernels")
    score.add_argument(
        "--suite",
        action="append",
        choices=("quick", "standard", "deep", "per-shape", "opinfo", "onnx", "randn"),
        help="(default: all)",
    )
    score.add_argument("--fault", action="append", metavar="GLOB", help="only these kernels, faulty or correct")
    score.add_argument("--seeds", type=_positive, default=1, metavar="N", help="(default: 1)")
    score.add_argument("--no-explain", action="store_true", help="do not score the explanations")
    score.add_argument("--jobs", type=_jobs, metavar="N")
    score.add_argument("--out", type=Path, metavar="DIR", help="keep the kernels, their repros and score.json")

    bench = command("bench", "time kernels against the GPU's copy bandwidth")
    bench.add_argument("--backend", action="append", metavar="FILE.py|MODULE", help="time these too")
    bench.add_argument(
        "--without", action="append", choices=("torch-eager", "torch-compile"), default=[], help="leave one out"
    )
    bench.add_argument("--workloads", type=Path, metavar="FILE", help="a list of workloads, or a case file")
    bench.add_argument("--name", action="append", metavar="GLOB", help="only these workloads")
    bench.add_argument("--dtype", action="append", metavar="NAME", help="(default: float32 and bfloat16)")
    bench.add_argument("--perturb", type=int, metavar="SEED", help="change each spatial size by a few elements")
    bench.add_argument("--out", type=Path, default=Path("opconform-bench"), metavar="DIR")

    init = command("init", "write a backend file and a configuration to start from")
    init.add_argument("--arrays", choices=("numpy", "torch"), default="numpy", help="(default: numpy)")

    accept = command("accept", "record a run's findings as known divergences")
    accept.add_argument("results", nargs="?", type=Path, metavar="RESULTS.json", help="(default: the last run's)")
    accept.add_argument("--to", type=Path, metavar="FILE", help="(default: opconform-known.toml)")
    accept.add_argument("--config", type=Path, metavar="FILE")

    ops = command("ops", "list the ops, or print the specification of some")
    ops.add_argument("names", nargs="*", metavar="NAME|GLOB")
    ops.add_argument("--markdown", action="store_true", help="the whole specification")
    command("backends", "list the backends, and whether each can run here")
    return parser, dict(subparsers.choices)


def folder_options(words: list[str]) -> argparse.Namespace:
    """The options that say where a report goes, from a command line that is otherwise wrong."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--out", "--config"):
        parser.add_argument(flag, type=Path, nargs="?")
    return parser.parse_known_args(words)[0]
