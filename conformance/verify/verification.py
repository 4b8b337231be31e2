"""Holds an export against its source: whether it kept the meaning, whether its kernels are right, and where else the
two part."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.backends.reference import backend_named
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError, first_line
from opconform.conformance.run.settings import Settings
from opconform.conformance.verify.align.matching import distance, rms
from opconform.conformance.verify.align.search import MOST_FAULTS, aligned
from opconform.conformance.verify.explain.departures import departure
from opconform.conformance.verify.explain.fault import Fault, picture
from opconform.conformance.verify.explain.kernels import judge_kernels
from opconform.conformance.verify.explain.meaning import meaning_fault
from opconform.conformance.verify.explain.optimizer import optimizer_fault, untouched_run
from opconform.conformance.verify.explain.repair import refuse_to_replace, write_repaired
from opconform.conformance.verify.load.exported import Exported
from opconform.conformance.verify.load.graph import Graph, Step
from opconform.conformance.verify.load.inputs import Input, inputs_for
from opconform.conformance.verify.load.sources import blamed_on, open_export, open_source
from opconform.oracle import Shape

_ENGINES = {".onnx": ("onnxruntime", "openvino", "onnx-reference"), ".tflite": ("litert",)}
_MOST_REPAIRS = 6  # passes, each of which mends all that the last one found
_NOTABLY_CLIPPED, _BADLY_CLIPPED = 0.1, 0.5


def verification(
    source: Any,
    path: Path,
    arrays: Sequence[Array],
    shapes: Sequence[Shape],
    backend: str,
    settings: Settings,
    fix: Path | None = None,
) -> dict[str, Any]:
    if backend:
        backend_named(backend)
    runs_models = backend.partition(":")[0] in _ENGINES.get(path.suffix.lower(), ()) and "@" not in backend
    engine, kernels = (backend, "") if runs_models else ("", backend)
    export = open_export(path, engine)
    if fix and (export.dialect != "onnx" or fix.suffix.lower() != ".onnx" or fix.resolve() == path.resolve()):
        raise UsageError("--fix repairs an ONNX export, and writes another .onnx file")
    if fix:
        refuse_to_replace(fix)
    model = open_source(source)
    inputs = inputs_for(model, export, arrays, shapes)
    label = str(source) if isinstance(source, str | Path) else type(source).__name__
    with blamed_on(label, "does not run", str(Path(label.rpartition(":")[0]).resolve())):
        recorded = model.record([each.array for each in inputs])
    if not recorded.outputs:
        raise UsageError(f"{label} returns no tensor")
    checked = _Verification(recorded, export, inputs, kernels, settings)
    document = {"version": 1, "source": label, "export": str(path)} | checked.document()
    return document | ({"fix": _repaired(checked, fix, engine)} if fix else {})


def _repaired(checked: "_Verification", path: Path, engine: str) -> dict[str, Any]:
    written, problem = False, ""
    for _ in range(_MOST_REPAIRS):
        if not (mends := [(each.step, each.changes) for each in checked.faults if each.step and each.changes]):
            break
        try:
            write_repaired(checked.alignment.export, mends, path)
        except RuntimeError as error:
            problem = f"ONNX cannot convert it to a later opset: {first_line(error)}"
            break
        written, checked = True, checked.of(open_export(path, engine))
    if not written:
        return {
            "file": "",
            "problem": problem or ("no attribute mends it" if checked.faults else "there is nothing to mend"),
        }
    return {"file": str(path), "problem": problem} | {
        key: value for key, value in checked.document().items() if key in ("conforms", "first")
    }


class _Verification:
    def __init__(
        self, source: Graph, export: Exported, inputs: Sequence[Input], kernels: str, settings: Settings
    ) -> None:
        self._arguments = source, inputs, kernels, settings
        self.alignment = alignment = aligned(source, export, inputs)
        self.graph, self.kernels = export.graph, kernels
        self.judged = {each.step: each for each in judge_kernels(alignment, kernels, settings)}
        self.outputs, self.refusal = untouched_run(alignment)
        self.notes: list[str] = []
        self.faults = self._faults()

    def of(self, export: Exported) -> "_Verification":
        source, *others = self._arguments
        return _Verification(source, export, *others)  # type: ignore[arg-type]

    def _faults(self) -> list[Fault]:
        alignment, found = self.alignment, dict[Step | None, Fault]()
        measured = [name for step in self.graph.steps for name in step.outputs if name in alignment.pairs]
        for fault in filter(None, map(self._fault_of, measured)):
            found.setdefault(fault.source if fault.lacks_source else fault.step, fault)
        for step, each in self.judged.items():
            if each.fault and not each.known:
                found.setdefault(step, self._with_its_layer(each.fault))
            elif each.fault and step not in found:
                self.notes.append(f"{step.name}: {each.fault.cause}. It does not show in the result.")
        lost = [step for step in alignment.lost() if self._was_computed(step)]
        if lost and not found and not any(step.closed for step in alignment.failed):
            first = next((step for step in lost if step.kind != "copy"), lost[0])
            said = alignment.failed.get(first)
            cause = (
                f"the runtime cannot run it: {said}"
                if said
                else "from this node on, no value matches any of the source's"
            )
            found[first] = Fault(first, "measured", cause, "check that this is the source's export, and their inputs")
        if not found and not alignment.lost() and not alignment.failed:
            if self.refusal:
                cause = f"each node is right, but the runtime refuses the file as it is: {self.refusal}"
                return [Fault(None, "optimizer", cause, "check the shapes and the types that the file declares")]
            return list(filter(None, [optimizer_fault(alignment, self.outputs)]))
        return sorted(found.values(), key=lambda fault: self.graph.order[fault.step] if fault.step else 0)

    def _was_computed(self, step: Step) -> bool:
        return step in self.alignment.failed or step.outputs[0] in self.graph.values

    def _fault_of(self, name: str) -> Fault | None:
        """Of the stretch that ends in a value. The three questions are asked in turn."""
        alignment, pair = self.alignment, self.alignment.pairs[name]
        measure = pair.measure
        assert measure is not None
        if any(step.closed and step in alignment.failed for step in measure.steps):
            return None
        fault = meaning_fault(alignment, name)
        if not pair.fails:
            return fault or self._clipping(name)
        if any(alignment.pairs[each].basis == "guess" and alignment.pairs[each].fails for each in measure.starts):
            return None  # it may be a consequence of a wrong guess
        kernels = [each.fault for step in measure.steps if (each := self.judged.get(step)) and each.fault]
        fault = fault or (self._with_its_layer(kernels[0]) if kernels else departure(alignment, name))
        if name not in self.graph.values:
            return fault
        got, right = self.graph.real(name), alignment.right(name)
        if got.shape != right.shape:
            return replace(
                fault, seen=f"its result has the shape {list(got.shape)}, and the source's {list(right.shape)}"
            )
        size = measure.size or 1
        error, allowed = measure.error / size, measure.allowed / size
        seen = f"an error of {error:.2g} of the result's size, where rounding explains at most {allowed:.1g}"
        seen = seen if np.isfinite(measure.error) else "infinities or NaN that the source does not have, or the reverse"
        return replace(
            fault,
            seen=seen,
            grids=fault.grids or picture(right, got, measure.allowed, alignment.export.dialect == "tf"),
        )

    def _clipping(self, name: str) -> Fault | None:
        """A quantized value cannot follow the source past the ends of its range."""
        alignment, grid, step = self.alignment, self.graph.grids.get(name), self.graph.producers[name]
        if grid is None or step.op.lower().startswith("dequantize"):
            return None
        whole = alignment.pairs[name].view.of(alignment.source)
        kept = np.maximum(whole, 0) if grid.ends[0] == 0 else whole  # such a range does the work of a ReLU
        share = distance(alignment.right(name), kept) / (rms(kept) or 1)
        cause = (
            f"its quantized range of {grid.ends[0]:.4g} to {grid.ends[1]:.4g} clips the source's values, which run from"
            f" {whole.min():.4g} to {whole.max():.4g}"
        )
        if share >= _BADLY_CLIPPED:
            fault = Fault(
                step, "measured", cause, "calibrate on inputs like these, or verify on inputs like the calibration's"
            )
            return self._with_its_layer(fault)
        self.notes += [f"{step.name}: {cause}."] * (share >= _NOTABLY_CLIPPED)
        return None

    def _with_its_layer(self, fault: Fault) -> Fault:
        pair = self.alignment.pairs.get(fault.step.outputs[0]) if fault.step else None
        return replace(fault, source=self.alignment.source.producers.get(pair.view.name) if pair else None)

    def document(self) -> dict[str, Any]:
        alignment, graph = self.alignment, self.graph
        measured = {step for pair in alignment.pairs.values() if pair.measure for step in pair.measure.steps}
        measured -= alignment.failed.keys()
        judged = {step for step, each in self.judged.items() if not each.passed_over}
        faults = [each.document() for each in self.faults]
        complete = not alignment.lost() and not alignment.failed and bool(judged or not self.kernels)
        return {
            "conforms": complete and not faults,
            "complete": complete,
            "runtime": alignment.export.backend + f", with the spatial kernels of {self.kernels}" * bool(self.kernels),
            "nodes": len(graph.steps),
            "judged": len(judged),
            "measured": len(measured - judged),
            "not_reached": len(graph.steps) - len(measured | judged),
            **({"first": faults[0]} if faults else {}),
            "later": faults[1:],
            "not_entered": [
                {"node": step.name, "op": step.op, "reason": step.closed} for step in graph.steps if step.closed
            ],
            "notes": [*self._notes(), *self.notes],
            "outputs": list(self._outputs()),
            "errors": list(self._errors()),
        }

    def _notes(self) -> Iterator[str]:
        alignment = self.alignment
        yield from (
            f"{each.step.name} was not judged: {each.passed_over}." for each in self.judged.values() if each.passed_over
        )
        if alignment.lost() and len(alignment.faulty()) >= MOST_FAULTS:
            yield f"The search stops after {MOST_FAULTS} faults."
        places = {name: k for k, name in enumerate(alignment.source.outputs)}
        paired = [places.get(alignment.pairs[name].view.name) for name in self.graph.outputs if name in alignment.pairs]
        if len(self.graph.outputs) < len(places):
            yield f"The source has {len(places)} outputs, and the export only {len(self.graph.outputs)}."
        elif alignment.export.dialect == "onnx" and paired != sorted(filter(lambda k: k is not None, paired)):  # type: ignore[type-var]
            yield "The outputs come in another order than the source's."

    def _outputs(self) -> Iterator[dict[str, Any]]:
        """Of the untouched export."""
        for name in (name for name in self.graph.outputs if name in self.outputs and name in self.alignment.pairs):
            right = self.alignment.pairs[name].view.of(self.alignment.source)
            yield {"name": name.partition("#")[0], "error": _share(distance(self.outputs[name], right), rms(right))}

    def _errors(self) -> Iterator[dict[str, Any]]:
        for step in self.graph.steps:
            pair = self.alignment.pairs.get(step.outputs[0]) if step.outputs else None
            if pair and (measure := pair.measure) and step not in self.alignment.failed:
                source = self.alignment.source.producers.get(pair.view.name)
                yield {
                    "node": step.name,
                    "op": step.op,
                    "layer": source.name if source else "",
                    "error": _share(measure.error, measure.size),
                    "allowed": _share(measure.allowed, measure.size),
                    "departs": pair.fails,
                }


def _share(error: float, size: float) -> float | None:
    """None where there is no such number, as for another shape."""
    return float(f"{error / (size or 1):.3g}") if np.isfinite(error) else None
