// Max pooling. Threads run along the innermost axis, and each holds LANES adjacent channels.
//
// `Pool` and `Unpool` take any window. The `Strip` kernels take small undilated ones, fixed at compile time:
// a thread owns ROWS results in a column, and loads each row that they share once.
#include "numbers.cuh"
#include "planes.cuh"

template <class Index>
struct Window {
  Divisor<Index> threads;  // along this axis
  Divisor<Index> step;
  Index inputs, outputs, taps, padding, dilation;
  Index stride, index_stride;  // of the values that are read, and of the indices

  DEVICE Index start(Index o) const { return o * step.value - padding; }
  DEVICE Index clamped(Index i) const { return clamp<Index>(i, 0, inputs - 1); }
  DEVICE Index first_tap(Index o) const {
    const Index i = start(o);
    return i >= 0 ? i : i + (dilation - 1 - i) / dilation * dilation;
  }
  DEVICE Index end_of_taps(Index o) const { return lesser<Index>(start(o) + (taps - 1) * dilation + 1, inputs); }

  // The windows whose span holds input `i`.
  DEVICE Index first_over(Index i) const {
    return step.quotient(greater<Index>(i + padding - (taps - 1) * dilation + step.value - 1, 0));
  }
  DEVICE Index last_over(Index i) const { return lesser<Index>(step.quotient(i + padding), outputs - 1); }
};

template <class Index>
struct PoolGeometry {
  Index threads;
  Divisor<Index> inner, middle;
  PlaneStrides<Index> planes, index_planes;
  Window<Index> d, h, w;
};

template <class Index>
struct Site {
  Index channel, x, y, z, plane;

  DEVICE Site(Index thread, const PoolGeometry<Index>& g)
      : channel(g.inner.peel(thread)), x(g.w.threads.peel(thread)), y(g.h.threads.peel(thread)),
        z(g.d.threads.peel(thread)), plane(thread) {}

  // The place of this site's `row` in a dense result of the given sizes.
  DEVICE Index result(const PoolGeometry<Index>& g, Index depth, Index height, Index width, Index row) const {
    return (((plane * depth + z) * height + row) * width + x) * g.inner.value + channel;
  }
};

// The running maximum of each lane. Its rule is associative, so rows can be reduced first, then joined.
template <class Index, class T, int LANES>
struct Best {
  Wide<T> value[LANES];
  Index index[LANES];

  static DEVICE Best of(const Pack<T, LANES> tap, Index at) {
    Best best;
#pragma unroll
    for (int l = 0; l < LANES; ++l) best.value[l] = widen(tap.lane[l]), best.index[l] = at;
    return best;
  }

  DEVICE void consider(const Best& later) {
#pragma unroll
    for (int l = 0; l < LANES; ++l) {
      const bool wins = (later.value[l] > value[l]) | (later.value[l] != later.value[l]);
      value[l] = wins ? later.value[l] : value[l];
      index[l] = wins ? later.index[l] : index[l];
    }
  }

  DEVICE void store(const Buffers& buffers, Index at) const {
    Pack<T, LANES> values;
    Pack<i64, LANES> indices;
#pragma unroll
    for (int l = 0; l < LANES; ++l) narrow(value[l], values.lane[l]), indices.lane[l] = index[l];
    static_cast<Pack<T, LANES>*>(buffers.at[1])[at] = values;
    static_cast<Pack<i64, LANES>*>(buffers.at[2])[at] = indices;
  }
};

template <class Index, class T, int LANES>
struct Pool {
  using Geometry = PoolGeometry<Index>;
  using Running = Best<Index, T, LANES>;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    const auto* __restrict__ plane = static_cast<const Pack<T, LANES>*>(buffers.at[0]) + g.planes.offset(g.middle, site.plane, site.channel);
    const auto tap = [&](Index z, Index y, Index x) {
      return Running::of(plane[z * g.d.stride + y * g.h.stride + x * g.w.stride], (z * g.h.inputs + y) * g.w.inputs + x);
    };
    const Index z0 = g.d.first_tap(site.z), y0 = g.h.first_tap(site.y), x0 = g.w.first_tap(site.x);
    Running best = tap(z0, y0, x0);
    for (Index z = z0; z < g.d.end_of_taps(site.z); z += g.d.dilation)
      for (Index y = y0; y < g.h.end_of_taps(site.y); y += g.h.dilation)
        for (Index x = x0; x < g.w.end_of_taps(site.x); x += g.w.dilation) best.consider(tap(z, y, x));
    best.store(buffers, thread);
  }
};

// A tap in the padding is clamped onto the edge. Seeing an element twice changes nothing, so nothing branches.
template <class Index, class T, int LANES, int DEPTH, int HEIGHT, int WIDTH, int STEP, int ROWS>
struct PoolStrip {
  using Geometry = PoolGeometry<Index>;
  using Running = Best<Index, T, LANES>;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    const auto* plane = static_cast<const Pack<T, LANES>*>(buffers.at[0]) + g.planes.offset(g.middle, site.plane, site.channel);
    const Index top = site.y * ROWS;
    Index xs[WIDTH];
    const Pack<T, LANES>* __restrict__ columns[WIDTH];
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) {
      xs[c] = g.w.clamped(g.w.start(site.x) + c);
      columns[c] = plane + xs[c] * g.w.stride;
    }

    Running best[ROWS];
#pragma unroll
    for (int layer = 0; layer < DEPTH; ++layer) {
      const Index z = g.d.clamped(g.d.start(site.z) + layer);
#pragma unroll
      for (int r = 0; r < (ROWS - 1) * STEP + HEIGHT; ++r) {
        const Index y = g.h.clamped(g.h.start(top) + r), line = z * g.d.stride + y * g.h.stride;
        Running row = Running::of(columns[0][line], xs[0]);
#pragma unroll
        for (int c = 1; c < WIDTH; ++c) row.consider(Running::of(columns[c][line], xs[c]));
#pragma unroll
        for (int l = 0; l < LANES; ++l) row.index[l] += (z * g.h.inputs + y) * g.w.inputs;
#pragma unroll
        for (int t = 0; t < ROWS; ++t) {
          if (layer == 0 && r == t * STEP) best[t] = row;
          else if (t * STEP <= r && r < t * STEP + HEIGHT) best[t].consider(row);
        }
      }
    }

    const Index at = site.result(g, g.d.outputs, g.h.outputs, g.w.outputs, top);
#pragma unroll
    for (int t = 0; t < ROWS; ++t)
      if (top + t < g.h.outputs) best[t].store(buffers, at + t * g.w.outputs * g.inner.value);
  }
};

// The windows of one plane, for the backward: each input looks for the ones that chose it.
template <class Index, class T, int LANES>
struct Windows {
  const PoolGeometry<Index>& g;
  const Pack<T, LANES>* __restrict__ gradients;
  const Pack<i64, LANES>* __restrict__ indices;

  struct Entry {
    Pack<T, LANES> gradient;
    Pack<i64, LANES> index;
  };

  struct Total {
    Wide<T> lane[LANES] = {};

    DEVICE void add_if_chosen(const Entry& entry, Index me) {
#pragma unroll
      for (int l = 0; l < LANES; ++l)
        if (Index(entry.index.lane[l]) == me) lane[l] += widen(entry.gradient.lane[l]);
    }

    DEVICE void store(const Buffers& buffers, Index at) const {
      Pack<T, LANES> stored;
#pragma unroll
      for (int l = 0; l < LANES; ++l) narrow(lane[l], stored.lane[l]);
      static_cast<Pack<T, LANES>*>(buffers.at[2])[at] = stored;
    }
  };

  DEVICE Windows(const Buffers& buffers, const PoolGeometry<Index>& g, const Site<Index>& site)
      : g(g),
        gradients(static_cast<const Pack<T, LANES>*>(buffers.at[0]) + g.planes.offset(g.middle, site.plane, site.channel)),
        indices(static_cast<const Pack<i64, LANES>*>(buffers.at[1]) + g.index_planes.offset(g.middle, site.plane, site.channel)) {}

  DEVICE Entry at(Index z, Index y, Index x) const {
    return {gradients[z * g.d.stride + y * g.h.stride + x * g.w.stride],
            indices[z * g.d.index_stride + y * g.h.index_stride + x * g.w.index_stride]};
  }
};

template <class Index, class T, int LANES>
struct Unpool {
  using Geometry = PoolGeometry<Index>;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    const Windows<Index, T, LANES> windows(buffers, g, site);
    const Index me = (site.z * g.h.inputs + site.y) * g.w.inputs + site.x;
    typename Windows<Index, T, LANES>::Total total;
    for (Index z = g.d.first_over(site.z); z <= g.d.last_over(site.z); ++z)
      for (Index y = g.h.first_over(site.y); y <= g.h.last_over(site.y); ++y)
        for (Index x = g.w.first_over(site.x); x <= g.w.last_over(site.x); ++x)
          total.add_if_chosen(windows.at(z, y, x), me);
    total.store(buffers, thread);
  }
};

// Strips are counted in padded rows and ROWS is a multiple of STEP, so which windows lie over which rows is
// known at compile time. At most COLUMNS windows lie over one column.
template <class Index, class T, int LANES, int HEIGHT, int STEP, int COLUMNS, int ROWS>
struct UnpoolStrip {
  using Geometry = PoolGeometry<Index>;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    const Windows<Index, T, LANES> windows(buffers, g, site);
    const Index top = site.y * ROWS - g.h.padding;
    const Index me = (site.z * g.h.inputs + top) * g.w.inputs + site.x;
    const Index left = g.w.first_over(site.x), right = g.w.last_over(site.x);
    typename Windows<Index, T, LANES>::Total totals[ROWS];

#pragma unroll 1
    for (Index z = g.d.first_over(site.z); z <= g.d.last_over(site.z); ++z)
#pragma unroll
      for (int above = -((HEIGHT - 1) / STEP); above < ROWS / STEP; ++above) {
        const Index y = site.y * (ROWS / STEP) + above;
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
          // Loading from a clamped place and then ignoring it lets all the loads issue together.
          const bool real = 0 <= y && y < g.h.outputs && left + c <= right;
          auto entry = windows.at(z, clamp<Index>(y, 0, g.h.outputs - 1), lesser<Index>(left + c, right));
#pragma unroll
          for (int l = 0; l < LANES; ++l) entry.index.lane[l] = real ? entry.index.lane[l] : -1;
#pragma unroll
          for (int r = 0; r < ROWS; ++r)
            if (above * STEP <= r && r < above * STEP + HEIGHT) totals[r].add_if_chosen(entry, me + r * g.w.inputs);
        }
      }

    const Index at = site.result(g, g.d.inputs, g.h.inputs, g.w.inputs, top);
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
      if (0 <= top + r && top + r < g.h.inputs) totals[r].store(buffers, at + r * g.w.inputs * g.inner.value);
  }
};
