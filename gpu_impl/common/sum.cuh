// The backward of a gather that reuses inputs. Each element of grad_input collects its own terms in a fixed
// order, so there is no atomic and the result is deterministic.
//
// As in gather.cuh, a thread owns the same V elements of several periods, and finds their terms once. An
// element is LANES adjacent numbers: channels, or the parts of a complex number.
#pragma once
#include "common/axis.cuh"
#include "common/memory.cuh"
#include "common/numbers.cuh"
#include "common/planes.cuh"

template <class Index, class Map, class T, int LANES, int V, int PERIODS, int TOGETHER>
struct Sum {
  using Element = Pack<T, LANES>;
  using Totals = Wide<T>[PERIODS][LANES];
  using Readers = decltype(Map::readers(Axis<Index>(), Index()));

  struct Geometry {
    Index workers;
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

  // TOGETHER terms are loaded before any is added, so that they wait for memory at once. One past the end of the
  // row is loaded all the same, from a clamped place, so that no load waits on a branch.
  static DEVICE void add_row(Totals& totals, const Element* row, const Readers& columns, const Geometry& g) {
#pragma unroll 1
    for (Index c = 0; c < columns.count; c += TOGETHER) {
      Element terms[TOGETHER][PERIODS];
#pragma unroll
      for (int k = 0; k < TOGETHER; ++k) {
        const Element* term = element(row, columns[lesser<Index>(c + k, columns.count - 1)] * g.width.stride);
#pragma unroll
        for (int u = 0; u < PERIODS; ++u, term = element(term, g.period_stride)) terms[k][u] = load(term);
      }
#pragma unroll
      for (int k = 0; k < TOGETHER; ++k)
#pragma unroll
        for (int u = 0; u < PERIODS; ++u)
#pragma unroll
          for (int l = 0; l < LANES; ++l)
            totals[u][l] += k == 0 || c + k < columns.count ? widen(terms[k][u].lane[l]) : 0;
    }
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Index first = g.chunks.peel(thread) * V;
    // The last batch of periods overlaps the one before, and stores the same sums again.
    const Index begin = lesser<Index>(thread * PERIODS, g.periods - PERIODS);
    const Element* gradients = element(static_cast<const Element*>(buffers.at[0]), begin * g.period_stride);

    Index r = first;
    const Index channel = V == 1 ? g.inner.peel(r) : 0;
    Index x = g.width.length.peel(r);
    Row row = locate_row(g, r, channel);
    Pack<Element, V> results[PERIODS];
#pragma unroll
    for (int j = 0; j < V; ++j) {
      const Readers columns = Map::readers(g.width, x);
      Totals totals = {};
#pragma unroll 1
      for (Index a = 0; a < row.depth.count; ++a)
#pragma unroll 1
        for (Index b = 0; b < row.height.count; ++b) {
          const Index line = row.offset + row.depth[a] * g.depth.stride + row.height[b] * g.height.stride;
          add_row(totals, element(gradients, line), columns, g);
        }
#pragma unroll
      for (int u = 0; u < PERIODS; ++u) results[u].lane[j] = narrowed<T, LANES>(totals[u]);
      if (j + 1 < V && ++x == g.width.length.value) {
        x = 0;
        row = locate_row(g, ++r, channel);
      }
    }

    Element* output = element(static_cast<Element*>(buffers.at[1]), begin * g.period + first);
#pragma unroll
    for (int u = 0; u < PERIODS; ++u, output = element(output, g.period))
      *reinterpret_cast<Pack<Element, V>*>(output) = results[u];
  }
};
