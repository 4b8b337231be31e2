"""CUDA kernels for every op: exact, deterministic, and independent of the oracle.

Each function takes CuPy arrays or torch CUDA tensors with any strides, runs on their library's current stream,
and returns the same kind. Other CUDA arrays come in through DLPack and go out as CuPy's. A channels-last input
gives a channels-last result. Invalid arguments raise ValueError before anything is launched. For autograd and
torch.compile, import `opconform.gpu_impl.torch_ops`.
"""

from opconform.gpu_impl.ops import (
    batch_to_space,
    batch_to_space_backward,
    batch_to_space_nd,
    batch_to_space_nd_backward,
    constant_pad_nd,
    constant_pad_nd_backward,
    edge_pads,
    max_pools,
    space_to_batch,
    space_to_batch_backward,
    space_to_batch_nd,
    space_to_batch_nd_backward,
    upsamples,
)

replication_pad1d, replication_pad1d_backward = edge_pads("replication", "Replicate", 1)
replication_pad2d, replication_pad2d_backward = edge_pads("replication", "Replicate", 2)
replication_pad3d, replication_pad3d_backward = edge_pads("replication", "Replicate", 3)
reflection_pad1d, reflection_pad1d_backward = edge_pads("reflection", "Reflect", 1)
reflection_pad2d, reflection_pad2d_backward = edge_pads("reflection", "Reflect", 2)
reflection_pad3d, reflection_pad3d_backward = edge_pads("reflection", "Reflect", 3)
circular_pad1d, circular_pad1d_backward = edge_pads("circular", "Wrap", 1)
circular_pad2d, circular_pad2d_backward = edge_pads("circular", "Wrap", 2)
circular_pad3d, circular_pad3d_backward = edge_pads("circular", "Wrap", 3)
upsample_nearest2d, upsample_nearest2d_backward = upsamples("upsample_nearest2d", "Nearest<false>")
upsample_nearest_exact2d, upsample_nearest_exact2d_backward = upsamples("upsample_nearest_exact2d", "Nearest<true>")
max_pool1d, max_pool1d_backward = max_pools(1)
max_pool2d, max_pool2d_backward = max_pools(2)
max_pool3d, max_pool3d_backward = max_pools(3)

__all__ = [
    "batch_to_space",
    "batch_to_space_backward",
    "batch_to_space_nd",
    "batch_to_space_nd_backward",
    "circular_pad1d",
    "circular_pad1d_backward",
    "circular_pad2d",
    "circular_pad2d_backward",
    "circular_pad3d",
    "circular_pad3d_backward",
    "constant_pad_nd",
    "constant_pad_nd_backward",
    "max_pool1d",
    "max_pool1d_backward",
    "max_pool2d",
    "max_pool2d_backward",
    "max_pool3d",
    "max_pool3d_backward",
    "reflection_pad1d",
    "reflection_pad1d_backward",
    "reflection_pad2d",
    "reflection_pad2d_backward",
    "reflection_pad3d",
    "reflection_pad3d_backward",
    "replication_pad1d",
    "replication_pad1d_backward",
    "replication_pad2d",
    "replication_pad2d_backward",
    "replication_pad3d",
    "replication_pad3d_backward",
    "space_to_batch",
    "space_to_batch_backward",
    "space_to_batch_nd",
    "space_to_batch_nd_backward",
    "upsample_nearest2d",
    "upsample_nearest2d_backward",
    "upsample_nearest_exact2d",
    "upsample_nearest_exact2d_backward",
]
