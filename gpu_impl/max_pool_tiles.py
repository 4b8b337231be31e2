"""Launches max_pool_tiles.cu."""

from collections.abc import Sequence

from opconform.gpu_impl.job import Launch, Operand, launch, number_type
from opconform.gpu_impl.sweeps import Chain, Reducer, planned, slides
from opconform.gpu_impl.tiles import Cut, Reach, dense, reaches, tiled
from opconform.gpu_impl.windows import Window


def pool_in_tiles(input: Operand, windows: Sequence[Window], indices: int) -> Launch | None:
    """`windows` are undilated, one for each spatial axis. None if the input is not dense, or if no tile fits."""
    axes = reaches(input, [Reach(w.inputs, w.outputs, w.step, w.first_input, w.last_input) for w in windows])
    if axes is None:
        return None
    along, weights = dict(enumerate(windows[::-1], 1)), [0, *dense([axis.inputs for axis in axes[1:4]])]
    # Where tiles overlap much, larger ones repeat less.
    large = len(windows) == 3 or (len(windows) == 2 and (axes[0].inputs >= 8 or windows[0].taps > 9))
    block, kib = (256, 47) if large else (128, 24)
    # Places of 16 bits leave room for larger tiles, and serve unless the planes are very large.
    for place_size in (2, 4):
        found = 2 * max(input.itemsize, place_size) if indices else input.itemsize
        chain = Chain(list(along), found, found)
        tiling = tiled(axes, input.itemsize, chain.room, kib)
        if tiling and sum((tiling.cuts[a].box - 1) * weights[a] for a in along) < 2 ** min(8 * place_size, 30):
            break
    else:
        return None
    number = number_type(input.dtype)

    def reducers(axis: int, cut: Cut) -> list[Reducer]:
        window, options = along[axis], []
        for run, span, firsts, joins in slides(window, cut):
            template = f"Maximize<{number},{window.taps},{window.step},{window.padding},{run},{{lanes}}>"
            work = 8 * joins + 2 * (span + run)
            options.append(Reducer(template, run, span, firsts, 15, work, max(24 // span, 1), lambda: weights[axis]))
        return options

    plan = planned(chain, tiling, reducers, block)
    constants = [number, f"Placed<{number},u{8 * place_size}>" if indices else number, *plan.reducers]
    fields = [*plan.fields, *tiling.result._replace(vector=2).fields(), *weights[2:]]
    return launch("max_pool_tiles.cu", "PoolTiles", constants, fields, 0, 128).in_tiles(block, plan.shared)
