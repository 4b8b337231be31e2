"""A message is reduced to the words that stay the same from case to case."""

import random
import string
import uuid

import pytest

from opconform.conformance.core.messages import mentions, without_figures


def _name(draw, length, alphabet=string.ascii_lowercase + string.digits + "_"):
    return "".join(draw.choices(alphabet, k=length))


@pytest.mark.parametrize(
    "varying",
    [
        lambda draw: f"/tmp/tmp{_name(draw, 8)}/kernels.so",
        lambda draw: f"'/tmp/build-{_name(draw, 8)}.cu'",
        lambda draw: f"/home/me/.cache/{_name(draw, 12)}/kernels.so",
        lambda draw: f"build/tmp.{_name(draw, 10, string.ascii_letters)}",
        lambda draw: f"<Buffer object at {draw.getrandbits(47):#x}>",
        lambda draw: f"request {uuid.UUID(int=draw.getrandbits(128))}",
        lambda draw: f"kernel_{draw.getrandbits(32):08x}",
        lambda draw: f"job {draw.getrandbits(64):016X} of process {draw.getrandbits(16)}",
        lambda draw: f"req_{_name(draw, 10, string.ascii_letters)}{draw.randrange(10)}{_name(draw, 5, 'xyz')}",
    ],
)
def test_what_varies_in_a_message_is_left_out(varying):
    draw = random.Random(0)
    messages = [f"OSError: {varying(draw)}: undefined symbol: avg_pool_int8" for _ in range(200)]
    (constant,) = set(map(without_figures, messages))
    assert all(mentions(each, constant) for each in messages)
    assert not mentions(messages[0].replace("avg_pool", "max_pool"), constant)
    assert not mentions(messages[0].replace("undefined symbol", "invalid header"), constant)


@pytest.mark.parametrize("pair", [("MaxPool2d", "AvgPool2d"), ("bfloat16", "complex64"), ("/lib/a.so", "/lib/b.so")])
def test_names_that_tell_faults_apart_are_kept(pair):
    assert len({without_figures(f"cannot use {each} here") for each in pair}) == 2


def test_an_entry_with_only_its_figures_left_out_still_matches():
    assert mentions("OSError: /opt/v2/lib/k.so: 3 errors", "OSError: /opt/v#/lib/k.so: # errors")


def test_a_shape_without_brackets_is_one_figure():
    messages = ["expected 1,U8 got 1,9,U8", "expected 2,1,7,I8 got I8"]
    assert set(map(without_figures, messages)) == {"expected # got #"}
    assert mentions(messages[0], "expected #,U# got #,#,U#")
