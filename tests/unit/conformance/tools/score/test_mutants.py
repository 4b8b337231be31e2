"""The mutation benchmark: its kernels, its mutants and its grades."""

from itertools import islice

import pytest

from opconform.conformance.diagnose.registry import FAULT_MODELS
from opconform.conformance.tools.score.mutants.benchmark import LocalRunner, drawn_cases, grade, score_mutant
from opconform.conformance.tools.score.mutants.edits import KERNELS, random_mutants
from opconform.reports.score import Grade

REPLICATES = FAULT_MODELS["replicates"]


def mutant_with(op, text):
    return next(each for each in random_mutants(0) if each.op == op and text in each.line)


@pytest.mark.parametrize("op", KERNELS)
def test_a_kernel_conforms_until_it_is_mutated(op):
    assert {each.verdict.status for each in map(LocalRunner().trial, drawn_cases(op, 0, 60))} == {"conforms"}


def test_a_seed_chooses_the_mutants():
    first, again, other = (list(islice(random_mutants(seed), 80)) for seed in (0, 0, 1))
    assert first == again != other
    assert {each.kind for each in first} == {"operator", "constant", "rounding", "variable", "loop bound"}


@pytest.mark.parametrize(
    ("region", "expected"),
    [({}, Grade.MISPREDICTS), ({"padding[1]": 0}, Grade.PARTIAL)],
)
def test_a_rule_that_is_right_on_one_side_only_does_not_predict(region, expected):
    runner = LocalRunner(mutant_with("reflection_pad1d", "return -size"))  # It replicates before, and mirrors after.
    assert grade([(region, [REPLICATES])], list(map(runner.trial, drawn_cases("reflection_pad1d", 0, 60)))) == expected


def test_a_mutant_is_diagnosed_and_graded():
    score = score_mutant(mutant_with("avg_pool1d_backward", "grad_input[..., x] = "), seed=0)
    assert (score.grade, "overwritten" in score.findings[0]) == (Grade.PREDICTS, True)


@pytest.mark.parametrize(
    ("op", "edit"),
    [
        ("pixel_unshuffle", "width // block, width // block"),  # some of its results are far too large
        ("reflection_pad1d", "(3) * (size - 1)"),  # it mostly raises, and several rules give the rest
    ],
)
def test_no_rule_is_stated_that_mispredicts(op, edit):
    mutant = next(each for each in random_mutants(1) if each.op == op and edit in each.line)
    assert score_mutant(mutant, 7391).grade in (Grade.PREDICTS, Grade.NO_RULE)
