// col2im as a gather: each pixel adds up the taps that lie on it, in PLANES planes at once.
#include "common/memory.cuh"
#include "common/numbers.cuh"

template <class Index, class T, int PARTS, int PLANES, int TOGETHER>
struct Fold {
  using Element = Pack<T, PARTS>;

  struct Side {
    Divisor<Index> pixels, step, dilation;
    Index windows, taps, padding, window_stride, tap_stride;

    DEVICE Index first_over(Index i) const {
      return step.quotient(greater<Index>(i + padding - (taps - 1) * dilation.value + step.value - 1, 0));
    }
    DEVICE Index last_over(Index i) const { return lesser<Index>(step.quotient(i + padding), windows - 1); }

    // False if pixel `i` lies between two taps of the window.
    DEVICE bool locate(Index i, Index window, Index& offset) const {
      Index tap = i + padding - window * step.value;
      const bool hit = dilation.peel(tap) == 0;
      offset = window * window_stride + tap * tap_stride;
      return hit;
    }
  };

  struct Geometry {
    Index workers;
    Divisor<Index> channels;
    Index planes, batch_stride, channel_stride;
    Side h, w;
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Index x = g.w.pixels.peel(thread), y = g.h.pixels.peel(thread);
    const Index first = lesser<Index>(thread * PLANES, g.planes - PLANES);
    Index planes[PLANES], row, column;
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      Index sample = first + p;
      const Index channel = g.channels.peel(sample);
      planes[p] = sample * g.batch_stride + channel * g.channel_stride;
    }

    Wide<T> totals[PLANES][PARTS] = {};
    for (Index a = g.h.last_over(y); a >= g.h.first_over(y); --a) {
      if (!g.h.locate(y, a, row)) continue;
      // TOGETHER taps are loaded before any is added, so that they wait for memory at once.
      for (Index b = g.w.last_over(x); b >= g.w.first_over(x); b -= TOGETHER) {
        Element terms[TOGETHER][PLANES] = {};
#pragma unroll
        for (int k = 0; k < TOGETHER; ++k) {
          const bool hit = b - k >= g.w.first_over(x) && g.w.locate(x, b - k, column);
#pragma unroll
          for (int p = 0; p < PLANES; ++p)
            if (hit) terms[k][p] = load(static_cast<const Element*>(buffers.at[0]), planes[p] + row + column);
        }
#pragma unroll
        for (int k = 0; k < TOGETHER; ++k)
#pragma unroll
          for (int p = 0; p < PLANES; ++p)
#pragma unroll
            for (int l = 0; l < PARTS; ++l) totals[p][l] += widen(terms[k][p].lane[l]);
      }
    }
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const Element result = narrowed<T, PARTS>(totals[p]);
      static_cast<Element*>(buffers.at[1])[((first + p) * g.h.pixels.value + y) * g.w.pixels.value + x] = result;
    }
  }
};
