// Roll and im2col. A shuffle only permutes axes, so it needs no Map of its own.
#include "gather.cuh"

// `before` is the shift, from 0 up to the size.
struct Rotate : PlainMap {
  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    return {(o - axis.before + (o < axis.before ? axis.size : 0)) * axis.stride};
  }
};

// A window and a tap each have a column and a row, which are mapped as 1 and 2. `detail` is the stride of a window,
// or the dilation of a tap. Whether an element is padding depends on both together.
struct Unfold : PlainMap {
  static constexpr bool FILLS = true, JOINT = true;

  template <class Index, int RANK>
  static DEVICE Read<Index> read_jointly(const Axis<Index> (&axes)[RANK], Index position) {
    Index x = 0, y = 0, width = 0, height = 0, offset = 0;
#pragma unroll
    for (int a = 0; a < 6; ++a) {
      const Axis<Index>& axis = axes[a];
      const Index i = axis.length.peel(position), at = axis.mapped ? i * axis.detail - axis.before : i;
      if (axis.mapped == 1) x += at, width = axis.size;
      if (axis.mapped == 2) y += at, height = axis.size;
      offset += at * axis.stride;
    }
    const bool inside = as_unsigned(x) < as_unsigned(width) && as_unsigned(y) < as_unsigned(height);
    return {inside ? offset : 0, inside};
  }
};
