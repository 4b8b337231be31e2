"""CUDA kernels for each of PyTorch's ops, independent of the oracle.

Each function takes CuPy arrays or torch CUDA tensors with any strides, runs on their library's current stream,
and returns the same kind. Other CUDA arrays come in through DLPack and go out as CuPy's. A channels-last input
gives a channels-last result. Invalid arguments raise ValueError before anything is launched. For autograd and
torch.compile, import `opconform.gpu_impl.torch_ops`.
"""

from opconform.gpu_impl.ops import (
    adaptive_avg_pools,
    adaptive_max_pools,
    avg_pools,
    batch_to_space,
    batch_to_space_backward,
    batch_to_space_nd,
    batch_to_space_nd_backward,
    channel_shuffle,
    channel_shuffle_backward,
    col2im,
    col2im_backward,
    constant_pad_nd,
    constant_pad_nd_backward,
    edge_pads,
    grid_sample2d,
    grid_sample2d_backward,
    im2col,
    im2col_backward,
    interpolations,
    max_pools,
    max_unpools,
    pixel_shuffle,
    pixel_shuffle_backward,
    pixel_unshuffle,
    pixel_unshuffle_backward,
    roll,
    roll_backward,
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
upsample_nearest1d, upsample_nearest1d_backward = upsamples("upsample_nearest1d", "Nearest<false>", 1)
upsample_nearest2d, upsample_nearest2d_backward = upsamples("upsample_nearest2d", "Nearest<false>", 2)
upsample_nearest3d, upsample_nearest3d_backward = upsamples("upsample_nearest3d", "Nearest<false>", 3)
upsample_nearest_exact1d, upsample_nearest_exact1d_backward = upsamples("upsample_nearest_exact1d", "Nearest<true>", 1)
upsample_nearest_exact2d, upsample_nearest_exact2d_backward = upsamples("upsample_nearest_exact2d", "Nearest<true>", 2)
upsample_nearest_exact3d, upsample_nearest_exact3d_backward = upsamples("upsample_nearest_exact3d", "Nearest<true>", 3)
upsample_linear1d, upsample_linear1d_backward = interpolations("upsample_linear1d", 1)
upsample_bilinear2d, upsample_bilinear2d_backward = interpolations("upsample_bilinear2d", 2)
upsample_trilinear3d, upsample_trilinear3d_backward = interpolations("upsample_trilinear3d", 3)
upsample_bicubic2d, upsample_bicubic2d_backward = interpolations("upsample_bicubic2d", 2)
upsample_bilinear2d_aa, upsample_bilinear2d_aa_backward = interpolations("upsample_bilinear2d_aa", 2)
upsample_bicubic2d_aa, upsample_bicubic2d_aa_backward = interpolations("upsample_bicubic2d_aa", 2)
max_pool1d, max_pool1d_backward = max_pools(1)
max_pool2d, max_pool2d_backward = max_pools(2)
max_pool3d, max_pool3d_backward = max_pools(3)
adaptive_max_pool1d, adaptive_max_pool1d_backward = adaptive_max_pools(1)
adaptive_max_pool2d, adaptive_max_pool2d_backward = adaptive_max_pools(2)
adaptive_max_pool3d, adaptive_max_pool3d_backward = adaptive_max_pools(3)
avg_pool1d, avg_pool1d_backward = avg_pools(1)
avg_pool2d, avg_pool2d_backward = avg_pools(2)
avg_pool3d, avg_pool3d_backward = avg_pools(3)
adaptive_avg_pool1d, adaptive_avg_pool1d_backward = adaptive_avg_pools(1)
adaptive_avg_pool2d, adaptive_avg_pool2d_backward = adaptive_avg_pools(2)
adaptive_avg_pool3d, adaptive_avg_pool3d_backward = adaptive_avg_pools(3)
max_unpool2d, max_unpool2d_backward = max_unpools(2)
max_unpool3d, max_unpool3d_backward = max_unpools(3)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool1d_backward",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool2d_backward",
    "adaptive_avg_pool3d",
    "adaptive_avg_pool3d_backward",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_backward",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_backward",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_backward",
    "avg_pool1d",
    "avg_pool1d_backward",
    "avg_pool2d",
    "avg_pool2d_backward",
    "avg_pool3d",
    "avg_pool3d_backward",
    "batch_to_space",
    "batch_to_space_backward",
    "batch_to_space_nd",
    "batch_to_space_nd_backward",
    "channel_shuffle",
    "channel_shuffle_backward",
    "circular_pad1d",
    "circular_pad1d_backward",
    "circular_pad2d",
    "circular_pad2d_backward",
    "circular_pad3d",
    "circular_pad3d_backward",
    "col2im",
    "col2im_backward",
    "constant_pad_nd",
    "constant_pad_nd_backward",
    "grid_sample2d",
    "grid_sample2d_backward",
    "im2col",
    "im2col_backward",
    "max_pool1d",
    "max_pool1d_backward",
    "max_pool2d",
    "max_pool2d_backward",
    "max_pool3d",
    "max_pool3d_backward",
    "max_unpool2d",
    "max_unpool2d_backward",
    "max_unpool3d",
    "max_unpool3d_backward",
    "pixel_shuffle",
    "pixel_shuffle_backward",
    "pixel_unshuffle",
    "pixel_unshuffle_backward",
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
    "roll",
    "roll_backward",
    "space_to_batch",
    "space_to_batch_backward",
    "space_to_batch_nd",
    "space_to_batch_nd_backward",
    "upsample_bicubic2d",
    "upsample_bicubic2d_aa",
    "upsample_bicubic2d_aa_backward",
    "upsample_bicubic2d_backward",
    "upsample_bilinear2d",
    "upsample_bilinear2d_aa",
    "upsample_bilinear2d_aa_backward",
    "upsample_bilinear2d_backward",
    "upsample_linear1d",
    "upsample_linear1d_backward",
    "upsample_nearest1d",
    "upsample_nearest1d_backward",
    "upsample_nearest2d",
    "upsample_nearest2d_backward",
    "upsample_nearest3d",
    "upsample_nearest3d_backward",
    "upsample_nearest_exact1d",
    "upsample_nearest_exact1d_backward",
    "upsample_nearest_exact2d",
    "upsample_nearest_exact2d_backward",
    "upsample_nearest_exact3d",
    "upsample_nearest_exact3d_backward",
    "upsample_trilinear3d",
    "upsample_trilinear3d_backward",
]
