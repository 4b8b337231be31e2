"""The arithmetic that cuts a call into tiles."""

import numpy as np

from opconform.gpu_impl.common import tiles


def test_a_radix_divides_every_number_of_an_item():
    numbers = np.arange(tiles.MOST_ITEMS)
    for value in [*range(1, 300), *range(300, tiles.MOST_ITEMS, 97)]:
        _, magic, shift = tiles.radix_fields(value)
        assert np.array_equal(numbers * magic >> shift, numbers // value)
        assert numbers[-1] * magic < 2**31
