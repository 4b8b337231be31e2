"""Launches filter_tiles.cu."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod

import numpy as np

from opconform.gpu_impl.job import BLOCK, Array, Bits, Launch, Operand, ceil_div, launch, number_type
from opconform.gpu_impl.sweeps import Chain, Reducer, planned, slides
from opconform.gpu_impl.taps import Weights
from opconform.gpu_impl.tiles import Cut, Reach, reaches, tiled
from opconform.gpu_impl.windows import Window

_MOST_TAPS = 32
_LONGEST = 2**16  # outputs along an axis; the search for runs looks at each of them many times


def filter_in_tiles(input: Operand, weights: Sequence[Weights], real: str) -> Launch | None:
    """None if the input is not dense, if its windows or its axes are too long, or if no tile fits."""
    if any(each.outputs > _LONGEST or max(each.taps, each.step) > _MOST_TAPS for each in weights):
        return None
    axes = reaches(input, [_reach(each) for each in weights])
    if axes is None:
        return None
    along, channels = dict(enumerate(weights[::-1], 1)), axes[0].inputs
    # Outer axes shrink first and grow last, since neighbouring threads read them side by side.
    order = sorted(along, key=lambda a: (1, a) if axes[a].outputs > axes[a].inputs else (0, -a))
    # A warp reads and writes many channels in whole sectors, so staging those would only take up room.
    loads = channels < 16 or prod(each.inputs for each in weights) <= 256 or len(order) == 1
    chain = Chain(order, np.dtype(real).itemsize, input.itemsize, loads, stores=channels < 8)
    tiling = tiled(axes, input.itemsize, chain.room, 24)
    if tiling is None:
        return None

    # Few taps leave a thread waiting more than adding, and then more threads help more than longer runs do.
    few = max(each.taps for each in weights) <= 4
    numbers, registers = (36, 64) if few else (56, 96)

    def reducers(axis: int, cut: Cut) -> list[Reducer]:
        window = along[axis].window if real == "float32" else None
        found = list(_weighing(along[axis], cut, real, numbers))
        return found + list(_averaging(window, along[axis].values[0], cut) if window else ())

    plan = planned(chain, tiling, reducers, BLOCK)
    constants = [number_type(input.dtype), int(chain.loads), int(chain.stores), *plan.reducers]
    made = launch("filter_tiles.cu", "FilterTiles", constants, plan.fields, len(plan.table), registers)
    return made.in_tiles(BLOCK, plan.shared)._replace(table=plan.table)


def _reach(weights: Weights) -> Reach:
    first, last = weights.bounds
    first, last = np.minimum.accumulate(first[::-1])[::-1], np.maximum.accumulate(last)
    return Reach(weights.inputs, weights.outputs, weights.step, first.take, last.take)


def _averaging(window: Window, weight: float, cut: Cut) -> Iterator[Reducer]:
    bits = Bits.of(weight)
    for run, span, firsts, joins in slides(window, cut):
        template = f"Average<{window.taps},{window.step},{window.padding},{run},{{lanes}}>"
        yield Reducer(template, run, span, firsts, 15, joins + 3 * span, 64 // (span + run), lambda: bits)


def _weighing(weights: Weights, cut: Cut, real: str, numbers: int) -> Iterator[Reducer]:
    """For each length of run whose weights and span are at most so many `numbers`."""
    for run in range(1, min(cut.extent, 9) + 1):
        phases = {tuple(int(r * weights.step + phase / 8 + 0.01) for r in range(run)) for phase in range(8)}
        spans = {offsets: _spans(weights, cut, np.array(offsets)) for offsets in sorted(phases)}
        offsets, (taps, firsts) = min(spans.items(), key=lambda item: item[1][0])
        span = offsets[-1] + taps
        if run > 1 and run * taps + span > numbers:
            return
        template = f"Weigh<{number_type(real)},{taps},{{lanes}},{','.join(map(str, offsets))}>"
        most_lanes = max((numbers * 9 // 5 - run * taps) // (2 * span + run), 1)
        table = partial(_table, weights, cut, np.array(offsets), taps, firsts, real)
        yield Reducer(template, run, span, firsts, 20 + 2 * run * taps, run * (taps + 1) + span, most_lanes, table)


def _outputs(cut: Cut, run: int) -> tuple[Array, Array]:
    """For each tile, run and place in the run: its output, and whether there is one."""
    within = np.arange(ceil_div(cut.extent, run) * run).reshape(-1, run)
    return cut.starts[:, None, None] + np.minimum(within, cut.extent - 1), within < cut.extent


def _spans(weights: Weights, cut: Cut, offsets: Array) -> tuple[int, Array]:
    """The taps that outputs at these offsets need, and where in its box the span of each run starts."""
    (first, last), (outputs, exists) = weights.bounds, _outputs(cut, len(offsets))
    exists = exists & (first <= last)[outputs]
    starts = np.where(exists, first[outputs] - offsets, weights.inputs).min(2)
    starts = np.where(exists.any(2), starts, cut.sources[:, None])
    taps = int(np.where(exists, last[outputs] - offsets - starts[..., None], 0).max()) + 1
    return taps, starts - cut.sources[:, None]


def _table(weights: Weights, cut: Cut, offsets: Array, taps: int, firsts: Array, real: str) -> bytes:
    outputs, exists = _outputs(cut, len(offsets))
    inputs = (firsts + cut.sources[:, None])[..., None, None] + offsets[:, None] + np.arange(taps)
    values = weights.at(outputs[..., None], inputs) * exists[..., None]
    rows = np.column_stack([firsts.ravel(), values.reshape(firsts.size, -1)]).astype(real)
    part = 16 // rows.itemsize
    rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % part)])
    return rows.reshape(*firsts.shape, -1, part).swapaxes(1, 2).tobytes()
