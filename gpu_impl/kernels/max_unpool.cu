// The backward of max pooling, as a gather: each input adds up the windows over it that chose it.
#include "windows.cuh"

template <class Index, class T, int LANES>
struct Vote {
  Wide<T> gradient[LANES];
  Index index[LANES];

  // One that is not `real` is loaded all the same, from a clamped place, so that no load waits on a branch.
  static DEVICE Vote read(const Pack<T, LANES>* gradients, const Pack<i64, LANES>* indices, bool real) {
    const Pack<T, LANES> stored = load(gradients);
    Vote vote;
    if constexpr (LANES == 1) {
      vote.index[0] = load(reinterpret_cast<const Index*>(indices));  // the low half is enough for a narrow Index
    } else {
      const Pack<i64, LANES> chosen = load(indices);
#pragma unroll
      for (int l = 0; l < LANES; ++l) vote.index[l] = Index(chosen.lane[l]);
    }
#pragma unroll
    for (int l = 0; l < LANES; ++l) vote.gradient[l] = real ? widen(stored.lane[l]) : 0;
    return vote;
  }
};

template <class Index, class T, int LANES>
struct Total {
  Wide<T> lane[LANES] = {};

  DEVICE void count(const Vote<Index, T, LANES>& vote, Index me) {
#pragma unroll
    for (int l = 0; l < LANES; ++l)
      if (vote.index[l] == me) lane[l] += vote.gradient[l];
  }

  DEVICE Pack<T, LANES> stored() const {
    Pack<T, LANES> result;
#pragma unroll
    for (int l = 0; l < LANES; ++l) narrow(lane[l], result.lane[l]);
    return result;
  }
};

template <class Index, class T, int LANES>
struct Unpool {
  using Geometry = PoolGeometry<Index>;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    const auto* gradients =
        static_cast<const Pack<T, LANES>*>(buffers.at[0]) + g.planes.offset(g.middle, site.plane, site.channel);
    const auto* indices =
        static_cast<const Pack<i64, LANES>*>(buffers.at[1]) + g.index_planes.offset(g.middle, site.plane, site.channel);
    const Index me = (site.z * g.h.inputs + site.y) * g.w.inputs + site.x;
    Total<Index, T, LANES> total;
    for (Index z = g.d.first_over(site.z); z <= g.d.last_over(site.z); ++z)
      for (Index y = g.h.first_over(site.y); y <= g.h.last_over(site.y); ++y)
        for (Index x = g.w.first_over(site.x); x <= g.w.last_over(site.x); ++x) {
          const auto* gradient = element(gradients, z * g.d.stride + y * g.h.stride + x * g.w.stride);
          const auto* index = element(indices, z * g.d.index_stride + y * g.h.index_stride + x * g.w.index_stride);
          total.count(Vote<Index, T, LANES>::read(gradient, index, true), me);
        }
    static_cast<Pack<T, LANES>*>(buffers.at[2])[thread] = total.stored();
  }
};

// One axis of a tile of STEPS * STEP inputs, under undilated windows. Tile `t` lies under the windows
// `t * STEPS + k`, for `k` from FIRST to LAST.
template <int TAPS, int STEP, int PADDING, int STEPS_>
struct Tile {
  static constexpr int STEPS = STEPS_, LENGTH = STEPS * STEP;
  static constexpr int FIRST = -((TAPS - 1 - PADDING) / STEP), LAST = (LENGTH - 1 + PADDING) / STEP;
  static constexpr int WINDOWS = LAST - FIRST + 1;
  static DEVICE bool covers(int window, int i) {
    const int start = (FIRST + window) * STEP - PADDING;
    return start <= i && i < start + TAPS;
  }
};

// A thread owns a tile of inputs. It loads each window over the tile once, and which of its inputs a window can
// have chosen is known at compile time.
template <class Index, class T, int LANES, bool DEEP, class Rows, class Columns>
struct UnpoolTile {
  using Geometry = PoolGeometry<Index>;
  using Element = Pack<T, LANES>;
  using Totals = Total<Index, T, LANES>[Rows::LENGTH][Columns::LENGTH];

  static DEVICE void add_layer(Totals& totals, const Buffers& buffers, const Geometry& g, const Site<Index>& site, Index z) {
    const Index plane = g.planes.offset(g.middle, site.plane, site.channel) + z * g.d.stride;
    const Index index_plane = g.index_planes.offset(g.middle, site.plane, site.channel) + z * g.d.index_stride;
    Vote<Index, T, LANES> votes[Rows::WINDOWS][Columns::WINDOWS];
#pragma unroll
    for (int b = 0; b < Columns::WINDOWS; ++b) {
      const Index column = site.x * Columns::STEPS + Columns::FIRST + b, x = clamp<Index>(column, 0, g.w.outputs - 1);
      const auto* gradients = element(static_cast<const Element*>(buffers.at[0]), plane + x * g.w.stride);
      const auto* indices = element(static_cast<const Pack<i64, LANES>*>(buffers.at[1]), index_plane + x * g.w.index_stride);
#pragma unroll
      for (int a = 0; a < Rows::WINDOWS; ++a) {
        const Index row = site.y * Rows::STEPS + Rows::FIRST + a, y = clamp<Index>(row, 0, g.h.outputs - 1);
        votes[a][b] = Vote<Index, T, LANES>::read(element(gradients, y * g.h.stride),
                                                  element(indices, y * g.h.index_stride), x == column && y == row);
      }
    }

    const Index corner = (site.z * g.h.inputs + site.y * Rows::LENGTH) * g.w.inputs + site.x * Columns::LENGTH;
#pragma unroll
    for (int r = 0; r < Rows::LENGTH; ++r)
#pragma unroll
      for (int c = 0; c < Columns::LENGTH; ++c)
#pragma unroll
        for (int a = 0; a < Rows::WINDOWS; ++a)
#pragma unroll
          for (int b = 0; b < Columns::WINDOWS; ++b)
            if (Rows::covers(a, r) && Columns::covers(b, c)) totals[r][c].count(votes[a][b], corner + r * g.w.inputs + c);
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    Totals totals;
    if constexpr (DEEP) {
#pragma unroll 1
      for (Index z = g.d.first_over(site.z); z <= g.d.last_over(site.z); ++z) add_layer(totals, buffers, g, site, z);
    } else {
      add_layer(totals, buffers, g, site, 0);
    }

    const Index top = site.y * Rows::LENGTH, left = site.x * Columns::LENGTH;
    const Index corner = site.result(g, g.d.inputs, g.h.inputs, g.w.inputs, top, left);
    Element* output = static_cast<Element*>(buffers.at[2]);
    const auto row_start = [&](int r) { return corner + r * g.w.inputs * g.inner.value; };
    if constexpr (LANES == 1 && Columns::LENGTH == 2) {
      if (g.inner.value == 1 && g.w.inputs % 2 == 0) {
#pragma unroll
        for (int r = 0; r < Rows::LENGTH; ++r)
          if (top + r < g.h.inputs)
            *reinterpret_cast<Pack<Element, 2>*>(element(output, row_start(r))) = {totals[r][0].stored(), totals[r][1].stored()};
        return;
      }
    }
#pragma unroll
    for (int r = 0; r < Rows::LENGTH; ++r)
#pragma unroll
      for (int c = 0; c < Columns::LENGTH; ++c)
        if (top + r < g.h.inputs && left + c < g.w.inputs)
          *element(output, row_start(r) + c * g.inner.value) = totals[r][c].stored();
  }
};
