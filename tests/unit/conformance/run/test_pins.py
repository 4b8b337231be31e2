"""`--shape`, and a domain that pins sizes, get cases of just those sizes."""

from collections import Counter

import pytest

from opconform.conformance.backends.capabilities import Capabilities, Support, parse_domain
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.layout import KINDS, layout_kinds
from opconform.conformance.generate.family import cases_of
from opconform.conformance.generate.patterns import patterns_for
from opconform.conformance.run.batches import Cursor, batches_for
from opconform.conformance.run.config import with_keys
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS


def _specs(name, domain=(), shapes_declared=None, **keys):
    op = OPS[name]
    whole = Capabilities({op: Support.of_everything(op, op.dtypes[:1])}, "numpy", "cpu", False, {}, "", 5, 1)
    capabilities = whole.narrowed(parse_domain(dict(domain)))
    batches = batches_for(op, capabilities, with_keys(Settings(shapes=shapes_declared), keys))
    return [spec for each in batches for _, spec in each.scan(capabilities.ops[op], Cursor(), Counter())]


def test_a_large_shape_meets_every_kind_of_value_and_layout():
    specs = _specs("max_pool2d", shape="8,64,112,112", profile="quick")
    assert {each.case.shape for each in specs} == {(8, 64, 112, 112)}
    assert {kind for each in specs for kind in layout_kinds(*each.case.layouts.values())} == set(KINDS)
    dense = {each.pattern for each in specs if not each.case.layouts}
    assert dense == set(patterns_for(OPS["max_pool2d"], specs[0].case.dtype))
    assert len(specs) < 30


def test_every_op_gets_valid_cases_of_some_shape():
    for op in OPS.values():
        shape = (4, 12, 12, 12, 6)[: cases_of(op).ranks()[0]]
        (spec,) = _specs(op.name, shape=list(shape), examples=1)
        assert (spec.case.shape, spec.case.violation) == (shape, None), op


@pytest.mark.parametrize(
    ("op", "domain", "shapes"),
    [
        ("avg_pool2d", {"shape": [1, 3, 224, 224]}, {(1, 3, 224, 224)}),
        ("avg_pool2d_backward", {"shape": [[1, 3, 32, 48], [2, 5, 9]]}, {(1, 3, 32, 48), (2, 5, 9)}),
        ("avg_pool2d", {"rank": 4, "batch": 2, "channels": 64, "spatial": 56}, {(2, 64, 56, 56)}),
        ("matmul", {"rank": 2, "M": 128, "K": [768, 1024]}, {(128, 768), (128, 1024)}),
        ("conv2d", {"shape": (1, 3, 64, 64), "weight": {"shape": [64, 3, 7, 7]}, "stride": 2}, {(1, 3, 64, 64)}),
    ],
)
def test_a_domain_that_pins_sizes_gets_its_cases(op, domain, shapes):
    cases = [each.case for each in _specs(op, domain, examples=20)]
    assert (len(cases), {each.shape for each in cases}) == (20, shapes)


def test_a_list_that_is_no_shape_of_the_op_still_lists_sizes():
    shapes = {each.case.shape for each in _specs("avg_pool2d", {"shape": [1, 2]}, examples=20)}
    assert len(shapes) > 3 and {size for shape in shapes for size in shape} == {1, 2}


def test_a_kernel_that_compiles_gets_no_more_calls_than_it_declares():
    specs = _specs("avg_pool2d", shapes_declared=4, shape=[1, 3, 20, 20])
    assert (len(specs), len({each.case.specialization for each in specs})) == (64, 4)


def test_shards_share_out_the_cases():
    def seeds(shard):
        op = OPS["roll"]
        support = Support.of_everything(op, op.dtypes[:1])
        capabilities = Capabilities({op: support}, "numpy", "cpu", False, {}, "", 5, 1)
        batches = batches_for(op, capabilities, Settings(pinned_shapes=[(5, 7)], examples=30, shard=shard))
        return [spec.seed for each in batches for _, spec in each.scan(support, Cursor(), Counter())]

    assert sorted(seeds((1, 2)) + seeds((2, 2))) == sorted(seeds((1, 1)))


@pytest.mark.parametrize("shape", ["1,-3", "", [1, 2.5], [True], {"N": 1}, "100000,100000", [[1, 2], None]])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(UsageError, match="shape"):
        with_keys(Settings(), {"shape": shape})


def test_alternatives_with_the_same_rare_sizes_share_their_cases():
    rare = {"channels": 77}
    ways = {"either": [{"stride": 1}, {"padding": 0}, {"dilation": 1}, {"ceil_mode": False}]}
    one, four = (len(_specs("max_pool1d", domain)) for domain in (rare, rare | ways))
    assert one <= four + 4 < 1.2 * one
