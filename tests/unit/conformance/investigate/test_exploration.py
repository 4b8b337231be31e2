"""The region that experiments find, where a plain predicate stands in for a faulty kernel."""

from itertools import islice
from math import prod

import pytest

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.diagnose.hint import hint
from opconform.conformance.diagnose.phrases import phrases
from opconform.conformance.generate.specs import examples
from opconform.conformance.investigate.exploration import Explorer, Sample
from opconform.conformance.judge.verdict import Outcome, Trial, Verdict
from opconform.oracle import DTYPES, OPS

FLOAT32 = DTYPES["float32"]


def explored(op, fails, given=lambda case: True):
    """Explores from a few hundred cases, of which the failures are only those that `given` selects."""
    cases = sorted(islice(examples(OPS[op], FLOAT32), 250), key=lambda case: (not fails(case), case.size))
    samples = [Sample(case, fails(case)) for case in cases if given(case) or not fails(case)]
    support = Support.of_everything(OPS[op], [FLOAT32])
    return Explorer(samples, lambda case: (fails(case), 0), support).explore(rounds=8)


@pytest.mark.parametrize(
    ("op", "fails", "said"),
    [
        ("upsample_linear1d", lambda case: case.shape[-1] > 2 * case.output_shape[-1], "W / output W > 2"),
        ("upsample_linear1d", lambda case: case.shape[-1] % case.output_shape[-1] > 0, "W no multiple of output W"),
        ("avg_pool2d", lambda case: prod(case.params["kernel_size"]) >= 6, "window area >= 6"),
    ],
)
def test_a_region_states_a_relation_of_sizes(op, fails, said):
    assert phrases(OPS[op], explored(op, fails).condition) == [said]


def test_what_the_first_failures_share_by_accident_is_dropped():
    region = explored("avg_pool1d", lambda case: case.params["ceil_mode"], given=lambda case: not case.layouts)
    assert (region.condition, region.confirmed) == ({"ceil_mode": True}, True)


def test_a_bound_is_the_true_one_and_not_that_of_the_smallest_failure_given():
    def fails(case):
        return case.shape[-1] % 2 == 1 and prod(case.shape) > 30

    region = explored("replication_pad1d", fails, given=lambda case: prod(case.shape) > 50)
    assert {"min": 31} in region.condition.values()


def test_a_domain_is_offered_only_if_it_keeps_every_pass():
    cases = list(islice(examples(OPS["avg_pool1d"], FLOAT32), 50))
    narrow, wide = ([case for case in cases if (case.shape[-1] >= 9) == side] for side in (False, True))
    refusal, region = Trial(wide[0], Outcome(), Verdict("fails", "refused")), {"shape[-1]": {"min": 9}}
    assert hint(refusal, region, "", narrow).endswith('DOMAIN = {"avg_pool1d": {"shape[-1]": {"max": 8}}}')
    assert hint(refusal, region, "", [*narrow, wide[1]]) == ""
