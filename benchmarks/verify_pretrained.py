"""Holds the verdicts of `verify` on pretrained models against errors that are measure_export without it.

    python benchmarks/verify_pretrained.py FOLDER [MODEL ...]

FOLDER keeps the exports and each one's result, so a second run only does what is missing. Where `verify` gives a list
of nodes to keep in float32, the model is converted again with that list by ONNX Runtime's own tools. It is also
converted with as many nodes as another tool finds worst: ONNX Runtime's quantization debugger for a static export,
and otherwise Polygraphy, which has to be installed.
"""

import json
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from tabulate import tabulate
from verify_pretrained_models import MODELS, Sample, convert, prepare, samples_in
from verify_zoo import run_with_every_value_marked

import opconform

Outputs = list[list[np.ndarray]]  # for each sample

WEIGHTED = ("Conv", "MatMul", "Gemm")
FEWEST_ROWS = 64
# No static export is past the default budget, so this one is also tried with a budget that takes a list.
TIGHT_BUDGETS = {("resnet50", "int8"): 0.06}


def source_outputs(model: Any, samples: Sequence[Sample]) -> Outputs:
    with torch.no_grad():
        results = [model(*map(torch.from_numpy, each.values())) for each in samples]
    return [[x.numpy() for x in (each.values() if isinstance(each, dict) else [each])] for each in results]


def relative_error(got: np.ndarray, right: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        error = np.linalg.norm(got.astype(float) - right) / (np.linalg.norm(right.astype(float)) or 1)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def output_pairs(path: Path, samples: Sequence[Sample], right: Outputs) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns each output of the file on each sample, with the right one. It is empty if the file does not run."""
    try:
        session = onnxruntime.InferenceSession(path)
        results = [session.run(None, each) for each in samples]
    except Exception:
        return []
    return [pair for sample in zip(results, right, strict=True) for pair in zip(*sample, strict=True)]


def true_error(path: Path, samples: Sequence[Sample], right: Outputs) -> float:
    return max((relative_error(*pair) for pair in output_pairs(path, samples, right)), default=np.inf)


def worst_channel_error(got: np.ndarray, right: np.ndarray) -> float:
    """Returns the worst error at one index of the last axis. An output of few rows is taken whole."""
    count = right.shape[-1] if right.size >= FEWEST_ROWS * right.shape[-1] else 1
    return max(map(relative_error, got.reshape(-1, count).T, right.reshape(-1, count).T))


def errors_by_the_debugger(wide: Path, narrow: Path, sample: Sample) -> dict[str, float]:
    """Returns the noise of each quantized activation by itself, which is what the debugger calls qdq_err."""
    from onnxruntime.quantization import qdq_loss_debug as debugger

    augmented = narrow.with_name("augmented.onnx")
    debugger.modify_model_output_intermediate_tensors(narrow, augmented)
    matching = debugger.create_activation_matching(debugger.collect_activations(str(augmented), [sample]))
    augmented.unlink()
    ratio = debugger.compute_signal_to_quantization_noice_ratio
    return {name: -ratio(each["pre_qdq"], each["post_qdq"]) for name, each in matching.items()}


def errors_by_polygraphy(wide: Path, narrow: Path, sample: Sample) -> dict[str, float]:
    """Returns the error of each value that both models have, with every value marked as an output."""
    (right,), (got,) = run_with_every_value_marked([onnx.load(wide), onnx.load(narrow)], sample).values()
    shared = (name for name in right if name in got and right[name].dtype.kind == "f")
    return {name: relative_error(got[name], right[name]) for name in shared if got[name].shape == right[name].shape}


def list_by_another_tool(name: str, kind: str, folder: Path, count: int) -> tuple[str, list[str]]:
    """Returns the tool, and the nodes whose results it finds worst, among those that the conversion changes."""
    static = MODELS[name].convolutional and kind != "float16"
    measure = errors_by_the_debugger if static else errors_by_polygraphy
    errors = measure(folder / "float32.onnx", folder / f"{kind}.onnx", samples_in(folder / "samples")[0])
    graph = onnx.load(folder / "float32.onnx").graph
    makers, weights = {x: node for node in graph.node for x in node.output}, {each.name for each in graph.initializer}
    names = []
    for value in sorted(errors.keys() & makers.keys(), key=lambda each: -errors[each]):
        node = makers[value]
        if static:  # The quantizer gives the result of a Relu to the node before it.
            names.append(makers[node.input[0]].name if node.op_type in ("Relu", "Clip") else node.name)
        elif kind == "float16" or (node.op_type in WEIGHTED and node.input[1] in weights):
            names.append(f"{node.name}_MatMul" if node.op_type == "Gemm" and kind != "float16" else node.name)
    return "debugger" if static else "Polygraphy", names[:count]


def measure_export(name: str, kind: str, folder: Path, model: Any, max_error: float | None) -> dict[str, Any]:
    path, samples = folder / f"{kind}.onnx", samples_in(folder / "samples")
    right = source_outputs(model, samples)
    started = time.process_time()
    result = opconform.verify(model, path, samples, max_error=max_error)
    row = {"model": name, "export": kind, "seconds": time.process_time() - started}
    row |= {"true": true_error(path, samples, right), "budget": result["outputs"][0]["budget"]}
    row["error"] = max(np.inf if each["error"] is None else each["error"] for each in result["outputs"])
    row["verdict"] = "passed" if result["conforms"] else "failed" if "first" in result else "inconclusive"
    if row["verdict"] != "passed" and row["true"] <= row["budget"]:
        row["channel"] = max(worst_channel_error(*pair) for pair in output_pairs(path, samples, right))
    faults = [result["first"], *result["later"]] if "first" in result else []
    row["causes"] = [{key: each[key] for key in ("node", "kind", "cause")} for each in faults]
    row["notes"] = result["notes"] + result["inconclusive"]
    if kept := result.get("keep_in_float32"):
        again = folder / "again.onnx"
        convert(name, kind, folder, again, kept)
        row |= {"kept": kept, "nodes": len(onnx.load(folder / "float32.onnx").graph.node)}
        row |= {"foretold": result["keeping"]["error"], "after": true_error(again, samples, right)}
        row["tool"], theirs = list_by_another_tool(name, kind, folder, len(kept))
        convert(name, kind, folder, again, theirs)
        row["after theirs"] = true_error(again, samples, right)
        again.unlink()
    return row


def is_false_cause(cause: dict[str, str], row: dict[str, Any]) -> bool:
    """No node of these exports was changed, so only their arithmetic can be at fault, or a file may not run."""
    if cause["kind"] == "precision":
        return not row.get("after", np.inf) <= row["budget"]
    return not (re.search("cannot run|refuses", cause["cause"]) and row["true"] == np.inf)


def report(rows: Sequence[dict[str, Any]]) -> None:
    columns = ["model", "export", "true", "error", "budget", "verdict", "seconds"]
    print(tabulate([[row[key] for key in columns] for row in rows], columns, "github", ["", "", *[".2g"] * 4, ".0f"]))
    columns = ["model", "export", "true", "kept", "nodes", "foretold", "after", "tool", "after theirs"]
    lists = [row | {"kept": len(row["kept"])} for row in rows if "kept" in row]
    print("", tabulate([[row[key] for key in columns] for row in lists], columns, "github", ".2g"), "", sep="\n")
    within = [row for row in rows if row["true"] <= row["budget"]]
    twice = [row for row in rows if row["true"] >= 2 * row["budget"]]
    causes = [is_false_cause(cause, row) for row in rows for cause in row["causes"]]
    print(f"Within the budget: {len(within)}, of which {sum(row['verdict'] == 'passed' for row in within)} pass.")
    for row in (row for row in within if row["verdict"] != "passed"):
        print(f"  {row['model']} in {row['export']} does not. Its worst channel has an error of {row['channel']:.3g}.")
    print(f"At twice the budget: {len(twice)}, of which {sum(row['verdict'] == 'failed' for row in twice)} fail.")
    print(f"CauseFinder stated: {len(causes)}, of which {sum(causes)} are not borne out.")


def main(root: Path, names: Sequence[str]) -> None:
    onnxruntime.set_default_logger_severity(4)
    rows = []
    for name in names:
        folder, model = root / name, None
        prepare(name, folder)
        tight = [(kind, budget) for (own, kind), budget in TIGHT_BUDGETS.items() if own == name]
        for kind, budget in [*((kind, None) for kind in MODELS[name].kinds), *tight]:
            saved = folder / (f"{kind}-within-{budget}.json" if budget else f"{kind}.json")
            if not saved.exists():
                model = model or MODELS[name].build()
                saved.write_text(json.dumps(measure_export(name, kind, folder, model, budget)))
            rows.append(json.loads(saved.read_text()))
    report(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(MODELS))
