// Max unpooling and its backward: one thread for each index. An index outside its plane is skipped.
#include "runtime/kernel.cuh"

template <class Index, class Word, bool SCATTERS>
struct Unpool {
  struct Geometry {
    Index workers, area;
    struct {
      Divisor<Index> length;
      Index small_stride, index_stride, plane_stride;
    } axes[5];  // of the indices, innermost first
    struct {
      Divisor<Index> length;
      Index stride;
    } spatial[3];  // of the large tensor
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    Index small = 0, at = 0, large = 0;
#pragma unroll
    for (const auto& axis : g.axes) {
      const Index i = axis.length.peel(thread);
      small += i * axis.small_stride, at += i * axis.index_stride, large += i * axis.plane_stride;
    }
    const i64 index = static_cast<const i64*>(buffers.at[1])[at];
    const bool inside = 0 <= index && index < g.area;
    Index rest = inside ? Index(index) : 0;
#pragma unroll
    for (const auto& axis : g.spatial) large += axis.length.peel(rest) * axis.stride;
    const Word* input = static_cast<const Word*>(buffers.at[0]);
    Word* output = static_cast<Word*>(buffers.at[2]);
    if (!SCATTERS) output[small] = inside ? input[large] : 0;
    else if (inside) output[large] = input[small];
  }
};
