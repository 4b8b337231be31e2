"""The catalogue of faulty kernels."""

from support.paths import ROOT

from opconform.conformance.tools.score.catalogue import CATALOGUE


def test_the_catalogue_s_size():
    faults = [entry for entry in CATALOGUE.values() if entry.causes]
    assert (len(faults) >= 100, len(CATALOGUE) - len(faults) >= 10) == (True, True)
    assert sum(entry.name.startswith("weighted.") for entry in faults) >= 80
    assert sum(entry.name.startswith(("onnx.", "tf.")) for entry in faults) >= 40
    assert sum(entry.path is not None for entry in faults) >= 140


def test_case_generation_knows_nothing_of_the_catalogue():
    paths = [*ROOT.glob("conformance/generate/*.py"), *ROOT.glob("conformance/families/*/cases.py")]
    assert len(paths) > 20
    assert [path for path in paths if "catalogue" in path.read_text()] == []
