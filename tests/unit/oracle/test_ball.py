"""An operation on balls gives a ball that holds the result for any of their members."""

from hypothesis import given
from hypothesis import strategies as st

from opconform.oracle.ball import Ball

BALLS = st.builds(Ball, st.fractions(-9, 9, max_denominator=8), st.fractions(0, 3, max_denominator=8))


def _ends(ball):
    return ball.mid - ball.radius, ball.mid + ball.radius


@given(BALLS, BALLS)
def test_a_product_just_reaches_the_farthest_product_of_the_ends(one, other):
    product = one.times(other)
    assert product.mid == one.mid * other.mid
    assert product.radius == max(abs(a * b - product.mid) for a in _ends(one) for b in _ends(other))


@given(BALLS)
def test_a_clamped_ball_just_reaches_its_clamped_ends(ball):
    clamped = ball.clamped(-2, 5)
    assert clamped.mid == min(max(ball.mid, -2), 5)
    assert clamped.radius == max(abs(min(max(end, -2), 5) - clamped.mid) for end in _ends(ball))
