"""Each recipe, in each of its spellings, computes what the oracle defines."""

from itertools import islice, product

import numpy as np
import pytest

from opconform.conformance.diagnose.inference.evaluation import Evaluation
from opconform.conformance.diagnose.inference.prediction import predict
from opconform.conformance.diagnose.inference.recipes import recipes_for
from opconform.conformance.diagnose.inference.rules import parse_rule
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.specs import example
from opconform.conformance.investigate.inferring import drawn_like
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.oracle import BUILT_IN_OPS
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.precision import DEFAULT_PRECISION

# The first changes no result. The second also keeps a sum from being taken apart by axis.
HARMLESS = [parse_rule(text).edits for text in ("blank = marker", "checked = 0")]
OPS = [op for op in BUILT_IN_OPS.values() if op.rank in (None, 2) or op.name in ("col2im", "avg_pool3d")]
OPS = [op for op in OPS if not op.multiplies or op.name in ("matmul", "onnx_matmul")]  # the other products have none


def _cases(op, count):
    drawn = (each for each in drawn_like(example(op, FLOAT32), Seeded(f"recipes/{op}")) if each.size < 400)
    full = (each for each in drawn if each.base.inputs and each.base.outputs)
    return [with_values(each, Pattern.ORDINARY, seed) for seed, each in enumerate(islice(full, count))]


@pytest.mark.parametrize("op", OPS, ids=str)
@np.errstate(all="ignore")
def test_a_recipe_gives_the_oracles_results(op):
    for case in _cases(op, 16 if op.dialect == "onnx" else 3):
        right = {name: as_tensor(each) for name, each in expected(case).items()}
        for recipe, edits in product(recipes_for(case), HARMLESS):
            for name, answer in predict(case, recipe, edits).items():
                assert not answer.check(right[name], DEFAULT_PRECISION)[0].any(), (case.shape, case.params)


@pytest.mark.parametrize("op", [op for op in OPS if not op.is_backward], ids=str)
@np.errstate(all="ignore")
def test_the_spellings_of_a_formula_agree(op):
    for case in _cases(op, 8):
        for recipe in recipes_for(case):
            run = Evaluation(case, recipe).run(recipe.steps)
            for step in recipe.steps:
                for spelling in step.spellings[1:]:
                    pairs = zip(run.along_each_axis(spelling, step.once), run.values[step.name], strict=True)
                    assert all(np.allclose(*pair) for pair in pairs), (step.name, case.shape, case.params)
