"""Faulty steps that several entries share, or that are too long to write in an entry."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ..mistakes import as_contiguous
from ..steps import Array, Step, flat_taps
from .steps import Window, as_table, bias_last, even_splits, split_count, split_groups, tap_coordinates, tap_table

Table = tuple[Array, Array]


# Matrix products.
def whole_tiles_only(tile: int) -> Step:
    def pack(a: Array, b: Array) -> tuple[Array, Array]:
        kept = a.shape[-1] // tile * tile or a.shape[-1]
        return a[..., :kept], b[..., :kept, :]

    return pack


def tail_from_next_row(a: Array, b: Array) -> tuple[Array, Array]:
    extra = -a.shape[-1] % 32
    following = np.zeros_like(a[..., :extra])
    following[..., :-1, :] = a[..., 1:, :extra]
    return np.concatenate([a, following], -1), np.concatenate([b, np.zeros_like(b[..., :extra, :])], -2)


def tail_from_previous_tile(a: Array, b: Array) -> tuple[Array, Array]:
    terms = a.shape[-1]
    order = np.concatenate([np.arange(terms), np.arange(terms, terms + -terms % 32) - 32])
    return a[..., order], b[..., order, :]


def splits_rounded_down(terms: int) -> list[tuple[int, int]]:
    size = terms // split_count(terms)
    return [(part * size, (part + 1) * size) for part in range(split_count(terms))]


def splits_of_whole_tiles(terms: int) -> list[tuple[int, int]]:
    return [(start, end + (start - end) % 32) for start, end in even_splits(terms)]


def bias_in_every_part(parts: list[Array], bias: Array | None, dtype: Any) -> Array:
    return bias_last(parts if bias is None else [part + bias for part in parts], None, dtype)


def skipping_zeros(a: Array, b: Array, dtype: Any) -> Array:
    if np.isfinite(a).all():
        return a @ b
    return np.where(b[..., None, :, :] == 0, 0, a[..., None] * b[..., None, :, :]).sum(-2)


def folding_batch_into_columns(a: Array, b: Array) -> Array:
    return a.reshape(a.shape[-2:]) @ b.reshape(b.shape[-2], prod(b.shape[:-2]) * b.shape[-1])


def without_last_rows(result: Array, first: Array) -> Array:
    written, rows = np.empty(result.shape, result.dtype), result.shape[-2] // 32 * 32
    written[..., :rows, :] = result[..., :rows, :]
    return written


def storing_to_next_tile(result: Array, first: Array) -> Array:
    whole = result.shape[-1] // 64 * 64
    return np.concatenate([np.roll(result[..., :whole], 64, -1), result[..., whole:]], -1)


def writing_row_major(out: Array, result: Array) -> None:
    is_column_major = out.ndim > 1 and out.swapaxes(-1, -2).flags.c_contiguous
    np.copyto(as_contiguous(out) if is_column_major else out, result)


def bias_at(index: Callable[[Array], Array]) -> Step:
    """Returns a step that spreads a bias by the place that `index` gives for each column. Past its end lie zeros."""

    def spread(bias: Array, shape: Any) -> Array:
        places = np.minimum(index(np.arange(shape[-1])), bias.size)
        return np.broadcast_to(np.append(bias, bias.dtype.type(0))[places], shape)

    return spread


def bias_in_first_matrix(bias: Array, shape: Any) -> Array:
    spread = np.zeros(shape, bias.dtype)
    spread[:1] = bias
    return spread


def last_instead_of_sum(gradient: Array, shape: Any) -> Array:
    if not gradient.size:
        return np.zeros(shape, gradient.dtype)
    return gradient[(..., *(slice(-size, None) for size in [1] * (gradient.ndim - len(shape)) + [*shape]))].reshape(
        shape
    )


# Convolutions.
def changing(**changes: Callable[[Window], Any]) -> Step:
    return lambda window: window._replace(**{name: change(window) for name, change in changes.items()})


def ones(window: Window) -> list[int]:
    return [1] * len(window.taps)


def pixels_in_order(window: Window) -> Table:
    places = np.arange(prod(window.counts))[None]
    return np.minimum(places, prod(window.sizes) - 1), places < prod(window.sizes)


def width_checked_against_height(window: Window) -> Table:
    rows, columns = tap_coordinates(window)
    height, width = window.sizes
    _, inside = flat_taps([rows, columns], [height, height])
    places = (rows[:, None, :, None] * width + columns[None, :, None, :]).reshape(inside.shape)
    return as_table(np.clip(places, 0, height * width - 1), inside & (places < height * width))


def last_block_one_early(window: Window) -> Table:
    places, inside = (each.copy() for each in tap_table(window))
    first = places.shape[1] // 8 * 8 - 8
    if first > 0 and places.shape[1] % 8:
        places[:, first], inside[:, first] = places[:, first - 1], inside[:, first - 1]
    return places, inside


def first_phase_only(window: Window) -> Table:
    offsets = np.indices(window.taps).reshape(len(window.taps), -1).T * window.dilation
    places, inside = tap_table(window)
    return places, inside & (offsets % window.stride == 0).all(1)[:, None]


def corner_tap_stops_early(window: Window) -> Table:
    places, inside = (each.copy() for each in tap_table(window))
    inside[-window.taps[-1], -window.counts[-1] :] = False
    return places, inside


def first_group_for_all(x: Array, groups: int) -> Array:
    return np.repeat(split_groups(x, groups)[:, :1], groups, 1)


def groups_before_batch(x: Array, groups: int) -> Array:
    return x.reshape(groups, len(x), x.shape[1] // groups, x.shape[2]).swapaxes(0, 1)


def first_bias_for_all(bias: Array, groups: int) -> Array:
    return np.tile(bias[: len(bias) // groups], (groups, 1))


def group_offset_twice(bias: Array, groups: int) -> Array:
    return np.concatenate([bias, np.zeros_like(bias)]).reshape(2 * groups, len(bias) // groups)[::2]


def overwriting(image: Array, places: Array, terms: Array, tap: int) -> None:
    image[..., places] = terms


def stored_channels_last(result: Array, first: Array) -> Array:
    return np.moveaxis(result, -3, -1).reshape(result.shape)


# Integers.
def pairs_saturate(a: Array, b: Array) -> Array:
    total = a[..., :0] @ b[..., :0, :]
    for start in range(0, a.shape[-1], 256):
        terms = a[..., start : start + 256, None] * b[..., None, start : start + 256, :]
        pairs = np.add.reduceat(terms, np.arange(0, terms.shape[-2], 2), -2)
        total += np.clip(pairs, -(2**15), 2**15 - 1).sum(-2)
    return total


def centred_in_a_byte(values: Array, zero_point: Any) -> Array:
    return (values.astype(int) - zero_point).astype(values.dtype).astype(float)


def first_only(values: Any, *context: Any) -> Any:
    return values[:1]
