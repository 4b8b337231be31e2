// Space to batch and batch to space. Each is the other's backward. The shuffles use ToSpace too.
#include "common/gather.cuh"

struct ToBatch : PlainMap {
  static constexpr bool FILLS = true, PHASED = true;

  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index phase) {
    const Index i = o * axis.block.value + phase - axis.before;
    const bool inside = 0 <= i && i < axis.size;
    return {inside ? i * axis.stride : 0, inside};
  }
};

// `detail` is the stride from one offset within a block to the next, which lies along the input's batch.
struct ToSpace : PlainMap {
  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    Index i = o - axis.before;
    const Index phase = axis.block.peel(i);
    return {i * axis.stride + phase * axis.detail};
  }
};
