"""Faults of the ops that only rearrange: the same elements, dealt in another order."""

from opconform.conformance.diagnose.fault_models.model import defined_in
from opconform.conformance.diagnose.fault_models.table import Table

_BATCHES = """
other-block-size: one axis's block size is used for the other's, in the batch offset
    group = (x[0] % block[0] * block[0] + x[-1] % block[-1]) % prod(block) if sum(1) == 2 else group
block-offsets-swapped: offsets within a block are flattened column-major
    offset = n // N // earlier(block) % block; group = sum(x % block * earlier(block))
batch-outermost: the batch is ordered by image and then by block offset, not the reverse
    offset = n // later(block) % block; sample = n // prod(block); sample = n * prod(block) + group
blocks-are-tiles: the image is cut into contiguous tiles, not into interleaved grids
    i = offset * out + o - before; i = x % in; group = sum(x // in * later(block))
"""
_PADDING = """
pads-with-edge: the padding repeats the edge, where it should be zeros
    inside = in > 0; read = min(max(i, 0), in - 1)
"""
_SHUFFLES = """
blocks-outermost: the block offsets lie outside the channels, as in TensorFlow and ONNX's DCR mode
    blocks_first = 1
shuffle-inverted: this is the inverse shuffle, with `C / groups` groups
    groups = max(in // groups, 1)
"""
_BLOCKS = """
block-transposed: the row and the column within a block are swapped
    offset = offset[0] if axis else offset[1]; i = o * block + (row if axis else column)
"""
_DEPTHS = """
blocks-innermost: the block offsets lie inside the channels, as in PyTorch and ONNX's CRD mode
    blocks_first = 0
"""
_COLUMNS = """
columns-channels-last: a column holds tap after tap, each with all its channels, as in TensorFlow
    tap = c // C // later(kernel) % kernel; channel = c % C
taps-column-major: the taps of a window are in column-major order
    tap = c // earlier(kernel) % kernel
"""
_ROWS = """
rows-by-dilated-block: a row is split into its channel and its tap by the size of the dilated block, not of the block
    tap = c // later(span) % span; channel = c // prod(span)
"""
FAULT_MODELS = Table()
FAULT_MODELS.add_rules(defined_in("tf.space_batch"), _BATCHES)
FAULT_MODELS.add_rules(defined_in("tf.space_batch", backward=False), _PADDING)
FAULT_MODELS.add_rules(defined_in("torch.shuffle"), _SHUFFLES, local=False)
FAULT_MODELS.add_rules(defined_in("torch.shuffle", "onnx.depth", "tf.depth"), _BLOCKS)
FAULT_MODELS.add_rules(defined_in("tf.depth"), _DEPTHS)
FAULT_MODELS.add_rules(defined_in("torch.im2col"), _COLUMNS)
FAULT_MODELS.add_rules(defined_in("onnx.col2im"), _ROWS, local=False)
FAULT_MODELS.add_rules(defined_in("torch.roll"), "rolls-backwards: the shift has the other sign\n    shift = -shift")
