"""The rearranging ops in TensorFlow."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.backends.frameworks import Ints, Pairs
from opconform.conformance.backends.frameworks.tensorflow import by_tape, pair_table
from opconform.conformance.core.arrays import Array


def space_to_batch_nd(input: Array, block_shape: Ints, paddings: Pairs) -> Any:
    blocks = np.array(block_shape, np.int64)
    return tf.raw_ops.SpaceToBatchND(input=input, block_shape=blocks, paddings=pair_table(paddings))


def batch_to_space_nd(input: Array, block_shape: Ints, crops: Pairs) -> Any:
    return tf.raw_ops.BatchToSpaceND(input=input, block_shape=np.array(block_shape, np.int64), crops=pair_table(crops))


def space_to_batch(input: Array, block_size: int, paddings: Pairs) -> Any:
    return tf.raw_ops.SpaceToBatch(input=input, paddings=pair_table(paddings), block_size=block_size)


def batch_to_space(input: Array, block_size: int, crops: Pairs) -> Any:
    return tf.raw_ops.BatchToSpace(input=input, crops=pair_table(crops), block_size=block_size)


def roll(input: Array, shifts: Ints, dims: Ints) -> Any:
    if not dims:
        raise NotImplementedError("Roll needs an axis")
    return tf.raw_ops.Roll(input=input, shift=np.array(shifts), axis=dims)


def tf_depth_to_space(input: Array, block_size: int) -> Any:
    return tf.raw_ops.DepthToSpace(input=tf.constant(input), block_size=block_size)


def tf_space_to_depth(input: Array, block_size: int) -> Any:
    return tf.raw_ops.SpaceToDepth(input=tf.constant(input), block_size=block_size)


space_to_batch_nd_backward = partial(by_tape, space_to_batch_nd)
batch_to_space_nd_backward = partial(by_tape, batch_to_space_nd)
space_to_batch_backward = partial(by_tape, space_to_batch)
batch_to_space_backward = partial(by_tape, batch_to_space)
