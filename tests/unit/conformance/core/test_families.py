"""The engine finds what each family's folder holds."""

from collections import Counter

from support.paths import ROOT

from opconform.conformance.core.families import family_module, family_modules
from opconform.oracle import BUILT_IN_OPS
from opconform.oracle.registry import FAMILIES, family_of


def test_each_folder_is_a_family_of_the_oracle_and_each_op_has_a_family():
    folders = {path.parent.name for path in (ROOT / "conformance" / "families").glob("*/__init__.py")}
    assert folders <= {*FAMILIES, "own"}
    assert {family_of(op) for op in BUILT_IN_OPS.values()} == set(FAMILIES)


def test_a_module_or_a_family_that_is_absent_is_no_error():
    assert family_module("pad", "cases").__name__.endswith("families.pad.cases")
    assert (family_module("pad", "absent"), family_module("absent", "cases")) == (None, None)


def test_no_family_s_fault_model_takes_the_id_of_another():
    ids = Counter(model.id for module in family_modules("faults") for model in module.FAULT_MODELS)
    assert set(ids.values()) == {1}
