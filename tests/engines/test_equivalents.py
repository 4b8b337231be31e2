"""The page's translations, followed to the letter on PyTorch and on ONNX Runtime."""

import json
from itertools import islice
from math import floor

import numpy as np
import pytest

from opconform.conformance.formats.spellings import names_of, only_case, results_of
from opconform.conformance.tools.equivalents import calls
from opconform.reports.html import EQUIVALENTS

RECIPES = [
    (row, recipe)
    for row in json.loads(EQUIVALENTS.read_text())
    if row["op"].startswith("upsample") and "1d" not in row["op"]
    for recipe in row["in"]["onnx"]["same"]
    if not recipe["only_if"]
]


def test_each_call_that_is_shown_in_pytorch_s_words_is_the_one_that_was_compared():
    torch = pytest.importorskip("torch")
    shown = [call for call in calls() if call.text]
    assert len(shown) > 80
    for call in shown:
        valid = (each for each in call.samples if not only_case(call.spelling, each).violation)
        for sample in islice(valid, 2):
            tensors = {name: torch.tensor(each) for name, each in sample.items() if isinstance(each, np.ndarray)}
            got = eval(call.text, names_of(sample) | tensors | {"F": torch.nn.functional, "torch": torch})
            for ours, theirs in zip(
                results_of(call.spelling, sample), got if call.with_indices else [got], strict=False
            ):
                np.testing.assert_allclose(theirs, ours, atol=1e-5 * abs(ours).max(), err_msg=call.text)


@pytest.mark.parametrize(("row", "recipe"), RECIPES, ids=[row["call"]["text"][17:] for row, _ in RECIPES])
@pytest.mark.parametrize(("sizes", "scale"), [((7, 14, 9), (1.1, 1.1, 1.1)), ((3, 5, 4), (0.5, 1.75, 1.0))])
def test_a_recipe_holds_where_an_axis_keeps_its_size_or_has_one_element(row, recipe, sizes, scale):
    torch, onnxruntime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
    from onnx import helper, numpy_helper

    if row["op"] == "upsample_nearest2d" and "scale_factor" in row["call"]["text"]:
        # PyTorch's own kernel departs from its definition here. This is what the page advises.
        scale = [1.0 if floor(n * s) == n else s for n, s in zip(sizes, scale, strict=True)]
    rank = 3 if "3d" in row["op"] else 2
    x = np.random.default_rng(0).standard_normal((1, 2, *sizes[:rank])).astype("f")
    names = {"N": 1, "C": 2, "input_size": np.array(sizes[:rank]), "scale": scale[:rank]}
    names |= {"size": [floor(n * s) for n, s in zip(sizes, scale[:rank], strict=False)], "floor": np.floor}
    # The recipes are Python expressions, and are the project's own text.
    right = eval(row["call"]["text"], names | {"F": torch.nn.functional, "x": torch.from_numpy(x)})
    attributes = eval(f"dict({', '.join(recipe['steps'][0]['parts'])})", names)
    by_scale = "scales" in attributes
    extent = np.array(attributes.pop("scales" if by_scale else "sizes"), np.float32 if by_scale else np.int64)
    node = helper.make_node("Resize", ["x", "", *["", "extent"][by_scale:]], ["y"], **attributes)
    ends = ([helper.make_tensor_value_info(name, 1, None)] for name in "xy")
    graph = helper.make_graph([node], "resize", *ends, [numpy_helper.from_array(extent, "extent")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    (got,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(got, right.numpy(), atol=1e-4)
