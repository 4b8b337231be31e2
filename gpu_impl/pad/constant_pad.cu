// Constant pad. Its backward is itself, with the pads negated.
#include "common/gather.cuh"

struct Shift : PlainMap {
  static constexpr bool FILLS = true;

  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    const Index i = o - axis.before;
    const bool inside = 0 <= i && i < axis.size;
    return {inside ? i * axis.stride : 0, inside};
  }
};
