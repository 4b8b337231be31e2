"""The seeded source of a generator's choices."""

from collections import Counter

import pytest

from opconform.conformance.generate.draw import Seeded


def _integers(key, count):
    draw = Seeded(key)
    return [draw.integer(-1, 2) for _ in range(count)]


def test_a_key_always_gives_the_same_draws_and_another_key_others():
    assert _integers("a", 40) == _integers("a", 40) != _integers("b", 40)


def test_both_ends_of_a_range_are_drawn_as_often_as_the_rest():
    assert Counter(_integers("a", 8000)) == pytest.approx(dict.fromkeys((-1, 0, 1, 2), 2000), rel=0.1)


@pytest.mark.parametrize("probability", [0, 0.25, 1])
def test_a_chance(probability):
    draw = Seeded("a")
    assert sum(draw.chance(probability) for _ in range(8000)) == pytest.approx(8000 * probability, rel=0.1)


def test_a_shuffle_keeps_every_item():
    shuffled = Seeded("a").shuffled(range(20))
    assert sorted(shuffled) == list(range(20)) != shuffled
