"""`opconform score`: the catalogue's faults are caught and explained, and its correct kernels pass."""

import json

import pytest

from opconform.conformance.tools.score.catalogue import CATALOGUE


def _score(project, suite, faults, *options):
    globs = (f"--fault={each}" for each in faults)
    project("score", "--suite", suite, "--jobs", 1, "--out", "score", *globs, *options)
    return json.loads((project.path / "score" / "score.json").read_text())["kernels"]


# One fault of each kind that is explained in its own way. Faults of one op that are scored together are also tried
# under each other's accepted entries, which takes a further run for each.
@pytest.mark.parametrize(
    "faults",
    [
        ["nan-ignored-in-vectors", "fill-through-double"],
        ["pad-unwritten", "crash.empty"],
        ["weighted.divisor-counts-one-side", "tf.integer-ties-up"],
        ["out-strides-ignored", "result-overwritten"],
    ],
    ids=", ".join,
)
def test_faults_are_caught_named_and_reproduced(project, faults):
    kernels = _score(project, "standard", faults)
    assert set(kernels) == set(faults)
    for name, kernel in kernels.items():
        explained = kernel["explained"]
        assert all(kernel["catches"]["standard"]), name
        assert set(explained["causes"]) & set(kernel["causes"]), (name, explained)
        assert explained["repro_works"], name
        assert explained["accepted_holds"], name
        same_op = [other for other in faults if other != name and CATALOGUE[other].ops == CATALOGUE[name].ops]
        assert explained.get("hides", {}) == dict.fromkeys(same_op, False)


def test_faults_of_every_family_are_caught(project):
    globs = ["*.channels-from-16", "*ceil*", "block-*", "not-the-*", "sums-in-*", "writes-*", "aliases-*", "*.float64"]
    kernels = _score(project, "standard", globs, "--no-explain")
    assert len(kernels) > 25
    assert [name for name, each in kernels.items() if not all(each["catches"]["standard"])] == []


def test_no_alarm_on_kernels_that_differ_in_legal_ways(project):
    kernels = _score(project, "quick", ["correct.*"])
    assert [each["catches"]["quick"] for each in kernels.values()] == [[None]] * 28


def test_a_baseline_misses_what_its_values_never_show(project):
    kernels = _score(project, "randn", ["nan-ignored", "is-nearest-exact"])
    assert [bool(each["catches"]["randn"][0]) for each in kernels.values()] == [False, True]


def test_assert_close_catches_a_plain_fault_in_a_formula_and_misses_one_in_long_rows(project):
    names = ["formula.layer-norm-backward-mean-twice", "formula.layer-norm-backward-last-block"]
    kernels = _score(project, "assert_close", names)
    assert [bool(kernels[name]["catches"]["assert_close"][0]) for name in names] == [True, False]


def test_assert_close_misses_a_layout_s_fault_and_fails_a_kernel_that_declares_tf32(project):
    names = ["product.transposed-input-misread", "product.tf32-truncated", "product.correct.declared-truncated-tf32"]
    kernels = _score(project, "assert_close", names)
    assert [bool(kernels[name]["catches"]["assert_close"][0]) for name in names] == [False, True, True]
