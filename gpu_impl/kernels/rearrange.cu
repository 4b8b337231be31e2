// Roll and im2col. A shuffle only permutes axes, so it needs no Map of its own.
#include "gather.cuh"

// `before` is the shift, from 0 up to the size.
struct Rotate : PlainMap {
  template <class Index>
  static DEVICE Read<Index> read(const Axis<Index>& axis, Index o, Index) {
    return {(o - axis.before + (o < axis.before ? axis.size : 0)) * axis.stride};
  }
};

// The four innermost axes are the window's column and row, then the tap's. `detail` is the stride of a window, or
// the dilation of a tap. Whether an element is padding depends on two axes together.
struct Unfold : PlainMap {
  static constexpr bool FILLS = true, JOINT = true;

  template <class Index, int RANK>
  static DEVICE Read<Index> read_jointly(const Axis<Index> (&axes)[RANK], Index rank, Index position) {
    Index at[2] = {-axes[0].before, -axes[1].before}, offset = 0;
#pragma unroll
    for (int a = 0; a < 4; ++a) at[a % 2] += axes[a].length.peel(position) * axes[a].detail;
    for (int a = 4; a < rank; ++a) offset += axes[a].length.peel(position) * axes[a].stride;
    const bool inside = 0 <= at[0] && at[0] < axes[0].size && 0 <= at[1] && at[1] < axes[1].size;
    return {inside ? offset + at[0] * axes[0].stride + at[1] * axes[1].stride : 0, inside};
  }
};
