// Roll.
#include "common/gather.cuh"

// `before` is the shift, from 0 up to the size.
struct Rotate : PlainMap {
  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    return {(o - axis.before + (o < axis.before ? axis.size : 0)) * axis.stride};
  }
};
