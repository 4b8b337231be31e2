"""Opens a model and its export, examines the export, and repairs it if that is asked for."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from opconform.conformance.backends.reference import backend_named
from opconform.conformance.core.errors import UsageError, first_line
from opconform.conformance.run.settings import Settings
from opconform.conformance.verify.examination import Examination
from opconform.conformance.verify.explain.repair import refuse_to_replace, write_repaired
from opconform.conformance.verify.load.inputs import samples_for
from opconform.conformance.verify.load.samples import UnboundSample
from opconform.conformance.verify.load.sources import open_export, open_source
from opconform.conformance.verify.outputs.judge import OutputJudge
from opconform.conformance.verify.outputs.reference import Reference
from opconform.oracle import Shape
from opconform.reports.results.verification import Repair, Verification
from opconform.reports.text import listed

_ENGINES = {".onnx": ("onnxruntime", "openvino", "onnx-reference", "onnx"), ".tflite": ("litert",)}
_MOST_REPAIRS = 6  # passes, each of which mends all that the last one found


@dataclass(frozen=True)
class Options:
    samples: Sequence[UnboundSample] = ()
    shapes: Sequence[Shape] = ()  # of random inputs
    backend: str = ""
    max_error: float | None = None
    signature: str = ""
    fix: Path | None = None
    settings: Settings = field(default_factory=Settings)


def verify_export(source: Any, path: Path, options: Options) -> Verification:
    backend, fix = options.backend, options.fix
    python = backend_named(backend).python if backend else ""
    if options.max_error is not None and not 0 < options.max_error < math.inf:
        raise UsageError(f"--max-error is a positive number, such as 0.05, and not {options.max_error}")
    runs_models = backend.partition(":")[0] in _ENGINES.get(path.suffix.lower(), ()) and not python
    engine, kernels = (backend, "") if runs_models else ("", backend)
    export = open_export(path, engine, options.signature)
    label = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    if fix:
        _check_the_place_of_the_fix(fix, path, Path(label))
    model = open_source(source)
    samples = samples_for(model, export, options.samples, options.shapes)
    reference = Reference(model, label, export, samples, random=not options.samples)
    examined = Examination(reference, export, options.max_error, kernels, options.settings)
    _examine_other_signatures(examined, path, bool(options.signature))
    result = examined.result(str(path))
    if fix:
        result.fix = _repair(examined, fix, engine)
    return result


def _check_the_place_of_the_fix(fix: Path, export: Path, source: Path) -> None:
    def is_the_fix(path: Path) -> bool:
        return fix.exists() and path.exists() and fix.samefile(path)

    if export.suffix.lower() != ".onnx" or fix.suffix.lower() != ".onnx" or is_the_fix(export):
        raise UsageError("--fix repairs an ONNX export, and writes another .onnx file")
    if is_the_fix(source):
        raise UsageError(f"--fix would overwrite the source, {source}; name another file")
    refuse_to_replace(fix)


def _examine_other_signatures(examined: Examination, path: Path, chosen: bool) -> None:
    """Unless the user chose one, a file passes only if each of its signatures gives the source's outputs."""
    own, others = examined.export.signature, examined.export.other_signatures
    if others and chosen:
        examined.notes.append(f"Only the signature {own} was examined, and not {listed(others)}.")
        return
    for name in others:
        if _gives_the_outputs(examined, path, name):
            examined.notes.append(f"The signature {name} gives the source's outputs too. Only {own} was searched.")
        else:
            examined.doubts.append(
                f"its signature {name} does not give this source's outputs, and only {own} was searched:"
                " verify each against its own source, with --signature"
            )


def _gives_the_outputs(examined: Examination, path: Path, signature: str) -> bool:
    other = open_export(path, signature=signature)
    labels = [each.label for each in examined.export.declared]
    names = {each.label: each.name for each in other.declared}
    if len(labels) != len(names):
        return False
    in_order = [names[each] for each in labels] if names.keys() == set(labels) else list(names.values())
    renamed = dict(zip((each.name for each in examined.export.declared), in_order, strict=True))
    judge = OutputJudge(examined.reference, other, examined.budget)
    for trial in (each.trial for each in examined.outcomes):
        inputs = [each._replace(name=renamed.get(each.name, "")) for each in trial.sample.inputs]
        outcome = judge.outcome(replace(trial, sample=trial.sample._replace(inputs=inputs)), other.run_untouched)
        if outcome.error > examined.budget:
            return False
    return all(each.name for each in judge.bindings)


def _repair(examined: Examination, path: Path, engine: str) -> Repair:
    written, problem = False, ""
    for _ in range(_MOST_REPAIRS):
        if not (mends := [(each.step, each.changes) for each in examined.faults if each.step and each.changes]):
            break
        try:
            write_repaired(examined.export, mends, path)
        except RuntimeError as error:
            problem = f"ONNX cannot convert it to a later opset: {first_line(error)}"
            break
        written, repaired = True, open_export(path, engine)
        examined = Examination(examined.reference, repaired, examined.max_error, examined.kernels, examined.settings)
    if not written:
        nothing = "no attribute mends it" if examined.faults else "there is nothing to mend"
        return Repair("", problem or nothing)
    result = examined.result(str(path))
    return Repair(str(path), problem, result.conforms, result.inconclusive, result.first)
