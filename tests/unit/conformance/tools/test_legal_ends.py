"""The ends of a product's elements, which are worked out for all of them at once."""

import pytest

from opconform.conformance.judge.expected import expected
from opconform.conformance.run.settings import Settings
from opconform.conformance.tools.legal_ends import _ends_by_the_oracle, legal_ends
from opconform.conformance.tools.vectors import vectors
from opconform.oracle import OPS


@pytest.mark.parametrize("op", ["onnx_gemm", "tf_conv2d", "onnx_qlinear_matmul"])
def test_they_are_the_oracle_s(op):
    for case in vectors(Settings(ops=(OPS[op],), examples=12)):
        (answer,) = expected(case).values()
        ends = legal_ends(case, answer)
        some = range(0, len(ends[0]), len(ends[0]) // 4 + 1)
        for ours, theirs in zip(ends, _ends_by_the_oracle(answer, some), strict=True):
            values = [[answer.dtype.decode(int(bits)) for bits in each] for each in (ours[some], theirs)]
            assert values[0] == pytest.approx(values[1], rel=0, abs=0, nan_ok=True)
