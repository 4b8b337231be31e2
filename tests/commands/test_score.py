"""`opconform score`: the catalogue's faults are caught and explained, and its correct kernels pass."""

import json

# One fault of each kind that is explained in its own way.
SAMPLE = """nan-ignored-in-vectors fill-through-double pad-unwritten out-strides-ignored result-overwritten crash.empty
weighted.divisor-counts-one-side tf.integer-ties-up""".split()  # noqa: SIM905


def test_faults_are_caught_named_and_reproduced(project):
    project("score", "--jobs", 1, "--suite", "standard", "--out", "score", *(f"--fault={name}" for name in SAMPLE))
    kernels = json.loads((project.path / "score" / "score.json").read_text())["kernels"]
    assert set(kernels) == set(SAMPLE)
    for name, kernel in kernels.items():
        assert all(kernel["catches"]["standard"]) == bool(kernel["causes"]), name
        if kernel["causes"]:
            assert set(kernel["explained"]["causes"]) & set(kernel["causes"]), (name, kernel["explained"])
            assert kernel["explained"]["repro_works"], name
            assert kernel["explained"]["accepted_holds"], name


def test_faults_of_every_family_are_caught(project):
    globs = ["*.channels-from-16", "*ceil*", "block-*", "not-the-*", "sums-in-*", "writes-*", "aliases-*", "*.float64"]
    project(
        "score",
        "--jobs",
        1,
        "--suite",
        "standard",
        "--no-explain",
        "--out",
        "score",
        *(f"--fault={each}" for each in globs),
    )
    kernels = json.loads((project.path / "score" / "score.json").read_text())["kernels"]
    assert len(kernels) > 25
    assert [name for name, each in kernels.items() if not all(each["catches"]["standard"])] == []


def test_no_alarm_on_kernels_that_differ_in_legal_ways(project):
    project("score", "--jobs", 1, "--suite", "quick", "--out", "score", "--fault", "correct.*")
    kernels = json.loads((project.path / "score" / "score.json").read_text())["kernels"]
    assert [each["catches"]["quick"] for each in kernels.values()] == [[None]] * 28


def test_a_baseline_misses_what_its_values_never_show(project):
    project(
        "score",
        "--jobs",
        1,
        "--suite",
        "randn",
        "--out",
        "score",
        "--fault",
        "nan-ignored",
        "--fault",
        "is-nearest-exact",
    )
    kernels = json.loads((project.path / "score" / "score.json").read_text())["kernels"]
    assert [bool(each["catches"]["randn"][0]) for each in kernels.values()] == [False, True]
