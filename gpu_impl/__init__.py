"""CUDA kernels for each of PyTorch's ops, independent of the oracle.

Each function takes CuPy arrays or torch CUDA tensors with any strides, runs on their library's current stream,
and returns the same kind. Other CUDA arrays come in through DLPack and go out as CuPy's. A channels-last input
gives a channels-last result. Invalid arguments raise ValueError before anything is launched. For autograd and
torch.compile, import `opconform.gpu_impl.torch_ops`.
"""

from opconform.gpu_impl.formula import activations, attention, norms, reductions
from opconform.gpu_impl.formula import softmax as exponentials
from opconform.gpu_impl.pad import constant_pad, edge_pad
from opconform.gpu_impl.pool import avg_pool, max_pool, max_pool_backward, max_unpool
from opconform.gpu_impl.product import conv
from opconform.gpu_impl.product import matmul as matrices
from opconform.gpu_impl.rearrange import columns, shuffle, space_batch
from opconform.gpu_impl.rearrange import roll as rolling
from opconform.gpu_impl.resize import filters, nearest
from opconform.gpu_impl.runtime.functions import forward_and_backward as _functions
from opconform.gpu_impl.runtime.functions import forward_and_gradients as _with_gradients
from opconform.gpu_impl.runtime.functions import name_functions
from opconform.gpu_impl.sample import grid_sample

constant_pad_nd, constant_pad_nd_backward = _functions(constant_pad.forward, constant_pad.backward)
replication_pad1d, replication_pad1d_backward = _functions(edge_pad.forward, edge_pad.backward, 1, "replication")
replication_pad2d, replication_pad2d_backward = _functions(edge_pad.forward, edge_pad.backward, 2, "replication")
replication_pad3d, replication_pad3d_backward = _functions(edge_pad.forward, edge_pad.backward, 3, "replication")
reflection_pad1d, reflection_pad1d_backward = _functions(edge_pad.forward, edge_pad.backward, 1, "reflection")
reflection_pad2d, reflection_pad2d_backward = _functions(edge_pad.forward, edge_pad.backward, 2, "reflection")
reflection_pad3d, reflection_pad3d_backward = _functions(edge_pad.forward, edge_pad.backward, 3, "reflection")
circular_pad1d, circular_pad1d_backward = _functions(edge_pad.forward, edge_pad.backward, 1, "circular")
circular_pad2d, circular_pad2d_backward = _functions(edge_pad.forward, edge_pad.backward, 2, "circular")
circular_pad3d, circular_pad3d_backward = _functions(edge_pad.forward, edge_pad.backward, 3, "circular")

max_pool1d, max_pool1d_backward = _functions(max_pool.forward, max_pool_backward.backward, 1)
max_pool2d, max_pool2d_backward = _functions(max_pool.forward, max_pool_backward.backward, 2)
max_pool3d, max_pool3d_backward = _functions(max_pool.forward, max_pool_backward.backward, 3)
adaptive_max_pool1d, adaptive_max_pool1d_backward = _functions(max_pool.adaptive, max_pool_backward.adaptive, 1)
adaptive_max_pool2d, adaptive_max_pool2d_backward = _functions(max_pool.adaptive, max_pool_backward.adaptive, 2)
adaptive_max_pool3d, adaptive_max_pool3d_backward = _functions(max_pool.adaptive, max_pool_backward.adaptive, 3)
avg_pool1d, avg_pool1d_backward = _functions(avg_pool.forward, avg_pool.backward, 1)
avg_pool2d, avg_pool2d_backward = _functions(avg_pool.forward, avg_pool.backward, 2)
avg_pool3d, avg_pool3d_backward = _functions(avg_pool.forward, avg_pool.backward, 3)
adaptive_avg_pool1d, adaptive_avg_pool1d_backward = _functions(avg_pool.adaptive, avg_pool.adaptive_backward, 1)
adaptive_avg_pool2d, adaptive_avg_pool2d_backward = _functions(avg_pool.adaptive, avg_pool.adaptive_backward, 2)
adaptive_avg_pool3d, adaptive_avg_pool3d_backward = _functions(avg_pool.adaptive, avg_pool.adaptive_backward, 3)
max_unpool2d, max_unpool2d_backward = _functions(max_unpool.forward, max_unpool.backward, 2)
max_unpool3d, max_unpool3d_backward = _functions(max_unpool.forward, max_unpool.backward, 3)

upsample_nearest1d, upsample_nearest1d_backward = _functions(nearest.forward, nearest.backward, 1, "floor")
upsample_nearest2d, upsample_nearest2d_backward = _functions(nearest.forward, nearest.backward, 2, "floor")
upsample_nearest3d, upsample_nearest3d_backward = _functions(nearest.forward, nearest.backward, 3, "floor")
upsample_nearest_exact1d, upsample_nearest_exact1d_backward = _functions(nearest.forward, nearest.backward, 1, "exact")
upsample_nearest_exact2d, upsample_nearest_exact2d_backward = _functions(nearest.forward, nearest.backward, 2, "exact")
upsample_nearest_exact3d, upsample_nearest_exact3d_backward = _functions(nearest.forward, nearest.backward, 3, "exact")
upsample_linear1d, upsample_linear1d_backward = _functions(filters.forward, filters.backward, 1, "linear")
upsample_bilinear2d, upsample_bilinear2d_backward = _functions(filters.forward, filters.backward, 2, "linear")
upsample_trilinear3d, upsample_trilinear3d_backward = _functions(filters.forward, filters.backward, 3, "linear")
upsample_bicubic2d, upsample_bicubic2d_backward = _functions(filters.forward, filters.backward, 2, "cubic")
upsample_bilinear2d_aa, upsample_bilinear2d_aa_backward = _functions(filters.forward, filters.backward, 2, "linear_aa")
upsample_bicubic2d_aa, upsample_bicubic2d_aa_backward = _functions(filters.forward, filters.backward, 2, "cubic_aa")

pixel_shuffle, pixel_shuffle_backward = _functions(shuffle.pixel_shuffle, shuffle.pixel_shuffle_backward)
pixel_unshuffle, pixel_unshuffle_backward = _functions(shuffle.pixel_unshuffle, shuffle.pixel_unshuffle_backward)
channel_shuffle, channel_shuffle_backward = _functions(shuffle.channel_shuffle, shuffle.channel_shuffle_backward)
roll, roll_backward = _functions(rolling.forward, rolling.backward)
space_to_batch_nd, space_to_batch_nd_backward = _functions(space_batch.to_batch, space_batch.to_batch_backward)
batch_to_space_nd, batch_to_space_nd_backward = _functions(space_batch.to_space, space_batch.to_space_backward)
space_to_batch, space_to_batch_backward = _functions(space_batch.to_batch_nhwc, space_batch.to_batch_nhwc_backward)
batch_to_space, batch_to_space_backward = _functions(space_batch.to_space_nhwc, space_batch.to_space_nhwc_backward)
im2col, im2col_backward = _functions(columns.im2col, columns.im2col_backward)
col2im, col2im_backward = _functions(columns.col2im, columns.col2im_backward)

_OF_SAMPLING = ("grad_input", "grad_grid")
grid_sample2d, grid_sample2d_backward = _with_gradients(grid_sample.forward, grid_sample.gradients, _OF_SAMPLING)

_OF_MATMUL, _OF_LAYER = ("grad_input", "grad_other"), ("grad_input", "grad_weight", "grad_bias")
matmul, matmul_backward = _with_gradients(matrices.matmul, matrices.matmul_backward, _OF_MATMUL)
linear, linear_backward = _with_gradients(matrices.linear, matrices.linear_backward, _OF_LAYER)
conv1d, conv1d_backward = _with_gradients(conv.forward, conv.backward, _OF_LAYER, 1)
conv2d, conv2d_backward = _with_gradients(conv.forward, conv.backward, _OF_LAYER, 2)
conv3d, conv3d_backward = _with_gradients(conv.forward, conv.backward, _OF_LAYER, 3)
conv_transpose1d, conv_transpose1d_backward = _with_gradients(conv.transposed, conv.transposed_backward, _OF_LAYER, 1)
conv_transpose2d, conv_transpose2d_backward = _with_gradients(conv.transposed, conv.transposed_backward, _OF_LAYER, 2)
conv_transpose3d, conv_transpose3d_backward = _with_gradients(conv.transposed, conv.transposed_backward, _OF_LAYER, 3)

softmax, softmax_backward = _functions(exponentials.forward, exponentials.backward, "softmax")
log_softmax, log_softmax_backward = _functions(exponentials.forward, exponentials.backward, "log_softmax")
cumsum, cumsum_backward = _functions(reductions.cumsum, reductions.cumsum_backward)
reduce_sum, reduce_sum_backward = _functions(reductions.total, reductions.total_backward, "sum")
reduce_mean, reduce_mean_backward = _functions(reductions.total, reductions.total_backward, "mean")
reduce_var, reduce_var_backward = _functions(reductions.variance, reductions.variance_backward)
layer_norm, layer_norm_backward = _functions(norms.layer_norm, norms.layer_norm_backward)
rms_norm, rms_norm_backward = _functions(norms.rms_norm, norms.rms_norm_backward)
group_norm, group_norm_backward = _functions(norms.group_norm, norms.group_norm_backward)
gelu, gelu_backward = _functions(activations.gelu, activations.gelu_backward)
silu, silu_backward = _functions(activations.silu, activations.silu_backward)
scaled_dot_product_attention, scaled_dot_product_attention_backward = _functions(attention.forward, attention.backward)

__all__ = name_functions(globals())
