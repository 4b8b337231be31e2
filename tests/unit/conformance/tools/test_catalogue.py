"""The catalogue of faulty kernels."""

import pytest
from support.paths import ROOT

from opconform.conformance.backends.precision import precision_from
from opconform.conformance.core.arrays import from_numpy, to_numpy
from opconform.conformance.generate.specs import example
from opconform.conformance.judge.verdict import Outcome, Standard, judge
from opconform.conformance.tools.score.catalogue import CATALOGUE, backend
from opconform.oracle import OPS

PRODUCTS = [entry for name, entry in CATALOGUE.items() if name.startswith("product.")]


def test_the_catalogue_s_size():
    faults = [entry for entry in CATALOGUE.values() if entry.causes]
    assert (len(faults) >= 100, len(CATALOGUE) - len(faults) >= 10) == (True, True)
    assert sum(entry.name.startswith("weighted.") for entry in faults) >= 80
    assert sum(entry.name.startswith(("onnx.", "tf.")) for entry in faults) >= 40
    assert sum(entry.path is not None for entry in faults) >= 140


def test_the_faults_in_products_cover_paths_and_reports():
    faults = [entry for entry in PRODUCTS if entry.causes]
    assert (len(faults) >= 64, len(PRODUCTS) - len(faults) >= 8) == (True, True)
    assert sum(entry.path is not None for entry in faults) > len(faults) / 2
    assert sum(bool(entry.report) for entry in faults) >= len(faults) / 2
    assert all(entry.summary.endswith(".") for entry in PRODUCTS)


@pytest.mark.parametrize("entry", PRODUCTS, ids=lambda entry: entry.name)
def test_a_product_conforms_once_it_is_mended_or_if_it_is_correct(entry):
    kernels = backend(entry.name, fixed=bool(entry.causes))
    for op in (OPS[name] for name in entry.ops):
        case = example(op, op.dtypes[-1 if op.dialect == "tf" else 0])
        arrays = {name: to_numpy(each) for name, each in case.inputs.items()}
        returned = kernels[op.name](*map(arrays.get, op.tensors), **case.params)
        results = dict(zip(op.results, map(from_numpy, returned if op.is_backward else [returned]), strict=True))
        precision = precision_from(kernels.get("PRECISION", {})).in_effect(case.dtype)
        assert not judge(case, Outcome(results), Standard(precision)).fails


def test_case_generation_knows_nothing_of_the_catalogue():
    paths = [*ROOT.glob("conformance/generate/*.py"), *ROOT.glob("conformance/families/*/cases.py")]
    paths += ROOT.glob("conformance/families/*/cases/*.py")
    assert len(paths) > 20
    assert [path for path in paths if "catalogue" in path.read_text()] == []
