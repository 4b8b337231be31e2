// The backward of a gather that reuses inputs. Each element of grad_input collects its own terms in a fixed
// order, so there is no atomic and the result is deterministic.
//
// As in gather.cuh, a thread owns the same V elements of several periods, and finds their terms once. An
// element is LANES adjacent numbers: channels, or the parts of a complex number.
#pragma once
#include "axis.cuh"
#include "memory.cuh"
#include "numbers.cuh"
#include "planes.cuh"

template <class Index, class Map, class T, int LANES, int V, int PERIODS>
struct Sum {
  using Element = Pack<T, LANES>;
  using Readers = decltype(Map::readers(Axis<Index>(), Index()));

  struct Geometry {
    Index threads;
    Divisor<Index> chunks, inner, middle;
    PlaneStrides<Index> planes;
    Index period, period_stride, periods;
    Axis<Index> depth, height, width;
  };

  struct Row {
    Index offset;
    Readers depth, height;
  };

  static DEVICE Row locate_row(const Geometry& g, Index row, Index channel) {
    const Index y = g.height.length.peel(row), z = g.depth.length.peel(row);
    const Readers alone{0, 1};
    return {g.planes.offset(g.middle, row, channel), g.depth.mapped ? Map::readers(g.depth, z) : alone,
            g.height.mapped ? Map::readers(g.height, y) : alone};
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Index first = g.chunks.peel(thread) * V, begin = thread * PERIODS;
    const Element* gradients = static_cast<const Element*>(buffers.at[0]);
    Index starts[PERIODS];
#pragma unroll
    for (int u = 0; u < PERIODS; ++u) starts[u] = lesser<Index>(begin + u, g.periods - 1) * g.period_stride;

    Index r = first;
    const Index channel = V == 1 ? g.inner.peel(r) : 0;
    Index x = g.width.length.peel(r);
    Row row = locate_row(g, r, channel);
    Pack<Element, V> results[PERIODS];
#pragma unroll
    for (int j = 0; j < V; ++j) {
      const Readers columns = Map::readers(g.width, x);
      Wide<T> totals[PERIODS][LANES] = {};
#pragma unroll 1
      for (Index a = 0; a < row.depth.count; ++a)
#pragma unroll 1
        for (Index b = 0; b < row.height.count; ++b) {
          const Index line = row.offset + row.depth[a] * g.depth.stride + row.height[b] * g.height.stride;
#pragma unroll 1
          for (Index c = 0; c < columns.count; ++c) {
            const Index offset = line + columns[c] * g.width.stride;
#pragma unroll
            for (int u = 0; u < PERIODS; ++u) {
              const Element term = load(gradients, starts[u] + offset);
#pragma unroll
              for (int l = 0; l < LANES; ++l) totals[u][l] += widen(term.lane[l]);
            }
          }
        }
#pragma unroll
      for (int u = 0; u < PERIODS; ++u)
#pragma unroll
        for (int l = 0; l < LANES; ++l) narrow(totals[u][l], results[u].lane[j].lane[l]);
      if (j + 1 < V && ++x == g.width.length.value) {
        x = 0;
        row = locate_row(g, ++r, channel);
      }
    }

    Element* output = static_cast<Element*>(buffers.at[1]) + first;
#pragma unroll
    for (int u = 0; u < PERIODS; ++u)
      if (begin + u < g.periods)
        *reinterpret_cast<Pack<Element, V>*>(element(output, (begin + u) * g.period)) = results[u];
  }
};
