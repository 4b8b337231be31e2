"""The condition that sets failures apart from passes."""

import numpy as np

from opconform.conformance.diagnose.region import learn


def test_failures_that_nothing_sets_apart_get_no_region():
    random = np.random.default_rng(0)
    columns = {f"fact{k}": random.integers(0, 50, 600).tolist() for k in range(40)}
    failed = [True, *(random.random(599) < 0.2)]
    assert learn(columns, dict.fromkeys(columns, 4.0), failed).condition == {}
