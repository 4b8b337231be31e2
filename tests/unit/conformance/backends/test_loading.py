"""What a backend file's functions and declarations are taken to mean."""

import pytest
from support.backends import loaded

from opconform.conformance.core.errors import UsageError
from opconform.oracle import OPS

PAD = "def replication_pad1d(input, *, padding): ...\n"


def test_a_function_s_signature_says_what_it_takes(tmp_path):
    source = f"{PAD}def max_pool1d(input, *, kernel_size, out): ...\ndef roll(input, out=None, **params): ..."
    supports = loaded(tmp_path, source).capabilities.ops
    assert {op.name: (each.keywords, each.takes_out, each.needs_out) for op, each in supports.items()} == {
        "replication_pad1d": ({"padding"}, False, False),
        "max_pool1d": ({"kernel_size"}, True, True),
        "roll": ({"shifts", "dims"}, True, False),
    }


def test_a_backward_has_the_dtypes_of_its_forward_where_they_have_a_gradient(tmp_path):
    backward = "def replication_pad1d_backward(gradient, *, input_shape, padding): ..."
    source = f"DTYPES = {{'replication_pad1d': ['fp32', 'int8']}}\n{PAD}{backward}"
    supports = loaded(tmp_path, source).capabilities.ops
    assert {dtype.name for dtype in supports[OPS["replication_pad1d"]].dtypes} == {"float32", "int8"}
    assert [dtype.name for dtype in supports[OPS["replication_pad1d_backward"]].dtypes] == ["float32"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("", "it defines no op"),
        ("def replication_pad1d(*, padding): ...", "must take input by position"),
        ("def replication_pad1d(input, *, padding, mode): ...", "must not need an unknown parameter 'mode'"),
        (f"{PAD}ARRAYS = 'nunpy'", "did you mean 'numpy'"),
        (f"{PAD}TIMEOUT = 0", "must be positive numbers"),
        (f"{PAD}SHAPES = 1.5", "SHAPES must be a whole number"),
        (f"{PAD}ROUTES = {{'replication_pad1d': print}}", "ROUTES must be"),
        (f"{PAD}DOMAIN = []", "a domain must be a table"),
        (f"{PAD}PRECISION = {{'store': 'round'}}", "PRECISION: unknown value of store"),
        (f"{PAD}raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, source, said):
    with pytest.raises(UsageError, match=said):
        loaded(tmp_path, source)
