"""An op of your own: a NumPy function is its definition. `own_op_kernel.py` gets it wrong."""

import numpy as np

from opconform import spec


@spec.moves(rank=4, shift=spec.integer(-3, 3))
def shift_rows(input, *, shift):
    """Rotates the rows of each image by `shift`."""
    return np.roll(input, shift, axis=2)
