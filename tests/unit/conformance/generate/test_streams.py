"""The streams of cases: invalid, giant and usual ones, and what a case depends on."""

from collections import Counter
from dataclasses import replace
from itertools import product

import pytest
from support.cases import everything

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.facts import fact
from opconform.conformance.generate.giants import giant_case, has_giants
from opconform.conformance.generate.streams import Index, Stream, spec_at
from opconform.conformance.run.batches import Batch, Cursor, batches_for
from opconform.conformance.run.settings import Settings
from opconform.oracle import DTYPES, OPS


def _scan(op, stream, count, shard=(1, 1), dtypes=None):
    support = replace(Support.of_everything(op, dtypes or ()), takes_out=True)
    specs = Batch(op, stream, 0, count, 5, shard).scan(support, Cursor(), Counter())
    return [(at, spec, spec.materialize()) for at, spec in specs]


@pytest.mark.parametrize("seed", range(12))
def test_a_constraint_is_broken_only_just_and_alone(seed):
    op = OPS["max_pool2d"]
    cases = [spec.case for n in range(50) if (spec := spec_at(seed, op, Index(Stream.INVALID, 0, n)))]
    windows = [pair for case in cases for pair in zip(case.params["kernel_size"], case.params["padding"], strict=True)]
    assert any(size > padding == size // 2 + 1 for size, padding in windows)


@pytest.mark.parametrize("seed", range(12))
def test_a_window_whose_span_wraps_is_otherwise_valid(seed):
    specs = [spec_at(seed, OPS["max_pool1d"], Index(Stream.INVALID, 0, n)) for n in range(12)]
    assert [each.case.params["padding"] for each in filter(None, specs) if 2**62 in each.case.params["dilation"]] == [
        [0]
    ]


def test_a_case_depends_on_nothing_but_its_seed_op_and_index():
    op = OPS["max_pool2d"]
    many = {at.number: case for at, _, case in _scan(op, Stream.REGULAR, 120)}
    others = [
        *_scan(op, Stream.REGULAR, 20),
        *_scan(op, Stream.REGULAR, 90, (2, 3)),
        *_scan(op, Stream.REGULAR, 5, dtypes=(DTYPES["float16"],)),
    ]
    assert all(case == many[at.number] for at, _, case in others)
    assert spec_at(6, op, Index(0, 0, 0)).materialize() != many[0]


@pytest.mark.parametrize("power", [31, 32])
def test_giants_pass_their_power_and_take_no_memory(power):
    for op in filter(has_giants, OPS.values()):
        case = giant_case(op, DTYPES["float16"], power, 0)
        assert 2**power < case.size < 2 ** (power + 1)
        assert sum(len(tensor.data) for tensor in case.inputs.values()) < 2**20


@pytest.mark.parametrize("seed", range(3))
def test_a_standard_run_takes_every_usual_window_in_each_dtype_layout_and_parity(seed):
    op = OPS["max_pool2d"]
    capabilities = everything(op)
    met = {
        (
            case.dtype,
            fact(case, "strides"),
            case.shape[-1] % 2,
            *(case.params[k][0] for k in ("kernel_size", "stride", "padding")),
        )
        for batch in batches_for(op, capabilities, Settings(seed=seed))
        for case in (spec.case for _, spec in batch.scan(capabilities.ops[op], Cursor(), Counter()))
        if batch.stream == Stream.USUAL
    }
    paths = product(op.dtypes, ("contiguous", "channels_last"), (0, 1), [(3, 2, 1), (3, 2, 0), (2, 2, 0), (3, 1, 1)])
    assert met >= {(*path, *window) for *path, window in paths}
