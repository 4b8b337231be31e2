"""The arithmetic that cuts a call into tiles."""

from bisect import bisect
from random import Random

import numpy as np

from opconform.gpu_impl.common import tiles


def test_a_radix_divides_every_number_of_an_item():
    numbers = np.arange(tiles.MOST_ITEMS)
    for value in [*range(1, 300), *range(300, tiles.MOST_ITEMS, 97)]:
        _, magic, shift = tiles.radix_fields(value)
        assert np.array_equal(numbers * magic >> shift, numbers // value)
        assert numbers[-1] * magic < 2**31


def test_interpolation_finds_what_bisection_does():
    random = Random(0)
    for _ in range(500):
        sizes = sorted(random.choice([random.randint(1, 20), random.randint(1, 5000)]) for _ in range(30))
        limit, most = random.choice([0, *sizes]) + random.randint(0, 1), random.randint(0, 30)
        found = tiles.most_within(limit, [None, *sizes].__getitem__, most)
        assert found == bisect(sizes[:most], limit)
