// Nearest resizing. `detail` holds the bits of the float32 step from one output to the next.
#include "common/gather.cuh"
#include "common/sum.cuh"

DEVICE float rounded_up(i32 n) { return __int2float_ru(n); }
DEVICE float rounded_up(i64 n) { return __ll2float_ru(n); }

template <bool CENTRED>
struct Nearest : PlainMap {
  template <class Index>
  static DEVICE float position(const Axis<Index>& axis, Index o) {
    const float step = __uint_as_float(u32(axis.detail));
    // From 2^23 on, float32 cannot hold o + 0.5.
    return !CENTRED ? float(o) * step : o < (1 << 23) ? (float(o) + 0.5f) * step : float((o + 0.5) * step);
  }

  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    const Index i = Index(lesser(position(axis, o), rounded_up(axis.size)));
    return {lesser<Index>(i, axis.size - 1) * axis.stride};
  }

  // Inverting the formula would round another way than it does, and lose gradients. So an estimate is walked
  // to the answer with the forward formula itself. `block.value` holds the bits of 1 / step.
  template <class Index>
  static DEVICE Index first_reaching(const Axis<Index>& axis, Index i) {
    const Index outputs = axis.size;
    if (i >= axis.length.value) return outputs;
    const float goal = rounded_up(i), estimate = goal * __uint_as_float(u32(axis.block.value)) + 0.25f;
    Index o = lesser(Index(lesser(estimate, float(outputs))), outputs);
#pragma unroll 1
    while (o > 0 && position(axis, o - 1) >= goal) --o;
#pragma unroll 1
    while (o < outputs && position(axis, o) < goal) ++o;
    return o;
  }

  template <class Index>
  static DEVICE Progression<Index> readers(const Axis<Index>& axis, Index i) {
    const Index first = first_reaching(axis, i);
    return {first, first_reaching(axis, i + 1) - first};
  }
};
