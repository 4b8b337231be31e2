// Nearest resizing. `detail` holds the bits of the float32 step from one output to the next.
#include "gather.cuh"
#include "sum.cuh"

template <bool CENTRED>
struct Nearest : PlainMap {
  template <class Index>
  static DEVICE Index source(const Axis<Index>& axis, Index o, Index inputs) {
    const float step = __uint_as_float(u32(axis.detail));
    // From 2^23 on, float32 cannot hold o + 0.5.
    const float at = !CENTRED ? float(o) * step : o < (1 << 23) ? (float(o) + 0.5f) * step : float((o + 0.5) * step);
    return at < float(inputs) ? lesser<Index>(Index(at), inputs - 1) : inputs - 1;
  }

  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    return {source(axis, o, axis.size) * axis.stride};
  }

  // Inverting the formula would round another way than it does, and lose gradients. So an estimate is walked
  // to the answer with the forward formula itself. `block.value` holds the bits of 1 / step.
  template <class Index>
  static DEVICE Index first_reaching(const Axis<Index>& axis, Index i) {
    const Index inputs = axis.length.value, outputs = axis.size;
    if (i >= inputs) return outputs;
    Index o = Index(lesser(float(i) * __uint_as_float(u32(axis.block.value)) + 0.25f, float(outputs)));
    o = lesser(o, outputs);
#pragma unroll 1
    while (o > 0 && source(axis, o - 1, inputs) >= i) --o;
#pragma unroll 1
    while (o < outputs && source(axis, o, inputs) < i) ++o;
    return o;
  }

  template <class Index>
  static DEVICE Progression<Index> readers(const Axis<Index>& axis, Index i) {
    const Index first = first_reaching(axis, i);
    return {first, first_reaching(axis, i + 1) - first};
  }
};
