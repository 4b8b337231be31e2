// Copies a dense result into an `out` of another layout, or clears one.
#include "runtime/kernel.cuh"

template <class Index, class Word, int MAX_RANK>
struct Copy {
  struct Geometry {
    Index workers, rank;
    struct {
      Divisor<Index> length;
      Index stride;
    } axes[MAX_RANK];  // innermost first
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    Index rest = thread, offset = 0;
    for (int a = 0; a < g.rank; ++a) offset += g.axes[a].length.peel(rest) * g.axes[a].stride;
    static_cast<Word*>(buffers.at[1])[offset] = static_cast<const Word*>(buffers.at[0])[thread];
  }
};

template <class Index>
struct Zero {
  struct Geometry {
    Index workers, bytes;
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    if (16 * thread + 16 <= g.bytes) static_cast<Pack<u64, 2>*>(buffers.at[0])[thread] = {};
    else for (Index k = 16 * thread; k < g.bytes; ++k) static_cast<u8*>(buffers.at[0])[k] = 0;
  }
};
