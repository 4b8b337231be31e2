// The names by which people know the ops, and the search that finds an op by any of them.

const SEARCH_HINT = "MaxPool, interpolate, Conv…";
const DIALECTS = { torch: "PyTorch", onnx: "ONNX", tf: "TensorFlow and LiteRT" };

// An engine's own name for an op, where it does not follow from ours.
const OPERATORS = {
  onnx_col2im: "Col2Im", onnx_matmul: "MatMul", onnx_matmul_integer: "MatMulInteger", onnx_qlinear_conv: "QLinearConv", onnx_qlinear_matmul: "QLinearMatMul",
  tf_pad: "PADV2", tf_max_pool: "MAX_POOL_2D", tf_avg_pool: "AVERAGE_POOL_2D", tf_resize_nearest: "RESIZE_NEAREST_NEIGHBOR",
  tf_conv2d: "CONV_2D", tf_depthwise_conv2d: "DEPTHWISE_CONV_2D",
};

function operatorOf(op) {
  if (Object.hasOwn(OPERATORS, op)) return OPERATORS[op];
  if (op.startsWith("onnx_")) return op.split("_").slice(1).map((word) => word[0].toUpperCase() + word.slice(1)).join("");
  return op.startsWith("tf_") ? op.slice(3).toUpperCase() : op;
}

// Further names for the ops that each pattern matches. `#` stands for an op's number of spatial axes.
const OTHER_NAMES = [
  [/pad/, "padding"],
  [/constant_pad|^tf_pad|onnx_pad/, "ZeroPad#d ZeroPadding#D ConstantPad#d"],
  [/replication|onnx_pad/, "replicate edge"],
  [/reflection|mirror|onnx_pad/, "reflect MirrorPad"],
  [/circular|onnx_pad/, "circular wrap"],
  [/upsample|resize/, "interpolate interpolation resize Upsample UpSampling#D"],
  [/nearest|onnx_resize/, "UpsamplingNearest#d ResizeNearestNeighbor"],
  [/bilinear|onnx_resize/, "UpsamplingBilinear#d ResizeBilinear"],
  [/bicubic|onnx_resize/, "ResizeBicubic"],
  [/_aa|onnx_resize/, "antialias"],
  [/max_pool/, "MaxPool#d MaxPooling#D"],
  [/(avg|average)_pool/, "AvgPool#d AveragePool#d AveragePooling#D"],
  [/(global|adaptive)_max/, "GlobalMaxPooling#D AdaptiveMaxPool#d"],
  [/global_average|adaptive_avg/, "GlobalAveragePooling#D GlobalAvgPool AdaptiveAvgPool#d"],
  [/unpool/, "MaxUnpool#d"],
  [/im2col/, "unfold extract_patches"],
  [/col2im/, "fold"],
  [/pixel_shuffle|depth_to_space/, "PixelShuffle DepthToSpace"],
  [/pixel_unshuffle|space_to_depth/, "PixelUnshuffle SpaceToDepth"],
  [/grid_sample/, "grid_sampler_#d warp"],
  [/conv/, "convolution"],
  [/^conv\dd|^onnx_conv$|tf_conv/, "Conv#d DepthwiseConv#D"],
  [/conv_transpose|transpose_conv/, "ConvTranspose#d Conv#DTranspose TransposeConv transposed deconvolution"],
  [/matmul|gemm/, "matmul BatchMatMul gemm bmm dot matrix multiplication multiply"],
  [/^linear|gemm|fully_connected/, "Linear Dense FullyConnected fc addmm gemm InnerProduct"],
  [/qlinear|integer/, "quantized int8"],
  [/scaled_dot_product_attention/, "SDPA FlashAttention MultiHeadAttention MHA GQA"],
  [/layer_norm/, "LayerNormalization"],
  [/rms_norm/, "RMSNormalization"],
  [/group_norm/, "GroupNormalization InstanceNormalization"],
  [/^silu/, "swish activation"],
  [/^gelu/, "activation"],
  [/cumsum/, "cumulative prefix scan"],
  [/^reduce_/, "reduction"],
  [/reduce_var/, "variance"],
  [/_backward$/, "gradient"],
];

function namesOf(op) {
  const ranks = op.match(/\d(?=d)/) ?? (op.startsWith("tf_") ? [2] : [1, 2, 3]);
  const others = OTHER_NAMES.filter(([pattern]) => pattern.test(op)).flatMap(([, names]) => unique(ranks.map((rank) => names.replaceAll("#", rank))));
  return [op, operatorOf(op), ...others].join(" ");
}

// Case, underscores and a module's prefix play no part, so `nn.MaxPool2d` finds max_pool2d.
const plain = (text) => text.toLowerCase().replace(/[_-]/g, "");
const searchWords = (query) => plain(query ?? "").replace(/([a-z]\w*(\.|::))+(?=[a-z])|\(.*/g, "").split(/\s+/);

function matchesSearch(query, ...texts) {
  const all = plain(texts.join(" "));
  return searchWords(query).every((word) => all.includes(word));
}
