"""Puts the zoo's exports to `verify` and to Polygraphy, which has to be installed.

    python benchmarks/verify_zoo.py

Polygraphy cannot run a PyTorch model, so it is given the healthy export as its reference, with every name intact and
every value marked as an output. Its answer is the first value that fails its default tolerance.
"""

import re
import sys
import tempfile
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path
from typing import Any

import onnx
from tabulate import tabulate

import opconform

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
zoo = import_module("zoo.exports")


def run_with_every_value_marked(models: list[Any], feeds: dict[str, Any]) -> Any:
    from polygraphy import constants
    from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs
    from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
    from polygraphy.comparator import Comparator
    from polygraphy.logger import G_LOGGER

    G_LOGGER.module_severity = G_LOGGER.CRITICAL + 1
    marked = [ModifyOutputs(each, outputs=constants.MARK_ALL) for each in models]
    return Comparator.run([OnnxrtRunner(SessionFromOnnx(BytesFromOnnx(each))) for each in marked], data_loader=[feeds])


def first_by_polygraphy(reference: Any, model: Any, inputs: list[Any]) -> str | None:
    """Returns the name of the first node that fails. It is empty if all pass, and None if there is no comparison."""
    from polygraphy.comparator import Comparator

    feeds = {each.name: array for each, array in zip(reference.graph.input, inputs, strict=True)}
    try:
        accuracy = Comparator.compare_accuracy(run_with_every_value_marked([reference, model], feeds))
    except Exception:
        return None
    (passed,) = next(iter(accuracy[0].values()))
    return next((node.name for node in model.graph.node if not passed.get(node.output[0], True)), "")


def main(path: Path) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)

    def put_to_both(row: str, factory: Any, model: Any) -> tuple[Counter[str], dict[str, Any], str | None]:
        onnx.save(model, path)
        ours = opconform.verify(zoo.built(factory), path, zoo.inputs_of(factory))
        counts[row]["exports"] += 1
        return counts[row], ours, first_by_polygraphy(zoo.exported(factory), model, zoo.inputs_of(factory))

    for dtype, converted in (("float32", lambda model: model), ("float16", zoo.in_float16)):
        for factory in zoo.z.SHAPES:
            row, ours, theirs = put_to_both(f"healthy {dtype}: passed", factory, converted(zoo.exported(factory)))
            row.update(verify=ours["conforms"], Polygraphy=theirs == "")
        for broken in zoo.BREAKS:
            name = broken.applied(model := zoo.exported(broken.factory))
            row, ours, theirs = put_to_both(f"broken {dtype}: the right node", broken.factory, converted(model))
            found = ours.get("first", {}).get("node") == name
            row.update(verify=found, Polygraphy=theirs == name)
            named = found and bool(re.search(broken.said, ours["first"]["cause"]))
            counts[f"broken {dtype}: the right cause"].update(exports=1, verify=named)
    columns = ["exports", "verify", "Polygraphy"]
    rows = [[row, *(each[name] for name in columns)] for row, each in counts.items()]
    print(tabulate(rows, ["", *columns], "github"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "model.onnx")
