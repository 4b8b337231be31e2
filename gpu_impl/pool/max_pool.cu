// Max pooling, with or without INDICES. `Pool` takes any window. `PoolStrip` and `PoolBlock` take an undilated one,
// fixed at compile time, and reduce each input row once for all the outputs of a thread.
#include "pool/best.cuh"
#include "pool/geometry.cuh"
#include "pool/slide.cuh"

// A thread owns one output in each of PLANES planes, which share the work of finding its window.
template <class Index, class T, int LANES, bool INDICES, int PLANES>
struct Pool {
  using Running = Best<Index, T, LANES>;

  struct Geometry : PoolGeometry<Index> {
    Index last_group, period;  // the first plane of the last thread, and the outputs of a plane
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    // The last group of planes overlaps the one before, and stores the same results again.
    const Index first = PLANES > 1 ? lesser<Index>(site.plane * PLANES, g.last_group) : site.plane;
    const auto* plane =
        static_cast<const Pack<T, LANES>*>(buffers.at[0]) + g.planes.offset(g.middle, first, site.channel);
    const auto tap = [&](int p, Index z, Index y, Index x) {
      const Index offset = p * g.planes.outer + z * g.d.stride + y * g.h.stride + x * g.w.stride;
      return Running::of(plane[offset], z * g.d.weight + y * g.h.weight + x);
    };
    const Index z0 = g.d.first_tap(site.z), y0 = g.h.first_tap(site.y), x0 = g.w.first_tap(site.x);
    Running best[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) best[p] = tap(p, z0, y0, x0);
    const Index z1 = g.d.end_of_taps(site.z), y1 = g.h.end_of_taps(site.y), x1 = g.w.end_of_taps(site.x);
    constexpr int UNROLLED = PLANES > 1 ? 1 : 8;
    for (Index z = z0; z < z1; z += g.d.dilation)
      for (Index y = y0; y < y1; y += g.h.dilation)
#pragma unroll UNROLLED
        for (Index x = x0; x < x1; x += g.w.dilation)
#pragma unroll
          for (int p = 0; p < PLANES; ++p) best[p].consider(tap(p, z, y, x));
#pragma unroll
    for (int p = 0; p < PLANES; ++p)
      best[p].template store<INDICES>(buffers, thread + (first + p - site.plane) * g.period);
  }
};

// Finishes windows that are too few to keep the GPU busy, once `Pool` has found the maximum of each column. Columns
// are not met in the order of their indices, so the indices decide ties.
template <class Index, class T, bool INDICES>
struct PoolColumns {
  using Geometry = PoolGeometry<Index>;
  using Running = Best<Index, T, 1>;
  static constexpr int TOGETHER = 16;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    const Index line = g.planes.offset(g.middle, site.plane, site.channel) + site.y * g.h.stride;
    const auto column = [&](Index x) {
      const Index at = line + x * g.w.stride;
      const Index y = load_index<Index>(element(static_cast<const i64*>(buffers.at[3]), at));
      return Running::of(load(static_cast<const Pack<T, 1>*>(buffers.at[0]), at), y * g.w.inputs + x);
    };
    const Index first = g.w.first_tap(site.x), end = g.w.end_of_taps(site.x);
    Running best = column(first);
    for (Index x = first + 1; x < end; x += TOGETHER) {
      Running others[TOGETHER];
#pragma unroll
      for (int k = 0; k < TOGETHER; ++k) others[k] = column(lesser<Index>(x + k, end - 1));
#pragma unroll
      for (int k = 0; k < TOGETHER; ++k)
        best = others[k].index[0] > best.index[0] ? best.then(others[k]) : others[k].then(best);
    }
    best.template store<INDICES>(buffers, thread);
  }
};

// For small windows. A thread owns ROWS outputs in a column. A tap in the padding is clamped onto the edge: seeing
// an element twice changes nothing, so nothing branches.
template <class Index, class T, int LANES, bool INDICES, int DEPTH, int HEIGHT, int WIDTH, int STEP, int ROWS>
struct PoolStrip {
  using Geometry = PoolGeometry<Index>;
  using Running = Best<Index, T, LANES>;
  static constexpr int SPAN = (ROWS - 1) * STEP + HEIGHT;

  // Joins rows in aligned pairs first. Overlapping windows then have terms in common, which are computed once.
  static DEVICE Running join(const Running (&rows)[SPAN], int first) {
    const int end = first + HEIGHT, paired = first + first % 2;
    if (paired + 2 > end) return HEIGHT == 1 ? rows[first] : rows[first].then(rows[end - 1]);
    Running best = rows[paired].then(rows[paired + 1]);
#pragma unroll
    for (int r = paired + 2; r + 2 <= end; r += 2) best.consider(rows[r].then(rows[r + 1]));
    if (end % 2) best.consider(rows[end - 1]);
    return first % 2 ? rows[first].then(best) : best;
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    const auto* values = static_cast<const Pack<T, LANES>*>(buffers.at[0]);
    const Index plane = g.planes.offset(g.middle, site.plane, site.channel), top = site.y * ROWS;
    Index xs[WIDTH], columns[WIDTH];
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) {
      xs[c] = g.w.clamped(g.w.start(site.x) + c);
      columns[c] = plane + xs[c] * g.w.stride;
    }

    Running best[ROWS];
#pragma unroll
    for (int layer = 0; layer < DEPTH; ++layer) {
      const Index z = g.d.clamped(g.d.start(site.z) + layer);
      Running rows[SPAN];
#pragma unroll
      for (int r = 0; r < SPAN; ++r) {
        const Index y = g.h.clamped(g.h.start(top) + r), line = z * g.d.stride + y * g.h.stride;
        rows[r] = Running::of(load(values, columns[0] + line), xs[0]);
#pragma unroll
        for (int c = 1; c < WIDTH; ++c) rows[r].consider(Running::of(load(values, columns[c] + line), xs[c]));
#pragma unroll
        for (int l = 0; l < LANES; ++l) rows[r].index[l] += z * g.d.weight + y * g.h.weight;
      }
#pragma unroll
      for (int t = 0; t < ROWS; ++t) best[t] = layer == 0 ? join(rows, t * STEP) : best[t].then(join(rows, t * STEP));
    }

    const Index at = site.result(g, g.d.outputs, g.h.outputs, g.w.outputs, top, site.x);
#pragma unroll
    for (int t = 0; t < ROWS; ++t)
      if (top + t < g.h.outputs) best[t].template store<INDICES>(buffers, at + t * g.w.outputs * g.inner.value);
  }
};

// For large windows in one or two dimensions. A thread owns ROWS by COLUMNS outputs.
template <class Index, class T, int LANES, bool INDICES, int HEIGHT, int DOWN, int ROWS, int WIDTH, int ACROSS,
          int COLUMNS>
struct PoolBlock {
  using Geometry = PoolGeometry<Index>;
  using Running = Best<Index, T, LANES>;
  using Row = Several<Running, COLUMNS>;

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    const auto* values = static_cast<const Pack<T, LANES>*>(buffers.at[0]);
    const Index plane = g.planes.offset(g.middle, site.plane, site.channel), top = site.y * ROWS,
                left = site.x * COLUMNS;
    Row best[ROWS];
    slide<HEIGHT, DOWN>(best, [&](int r) {
      const Index y = g.h.clamped(g.h.start(top) + r);
      const auto* line = element(values, plane + y * g.h.stride);
      Row row;
      slide<WIDTH, ACROSS>(row.each, [&](int c) {
        const Index x = g.w.clamped(g.w.start(left) + c);
        return Running::of(load(line, x * g.w.stride), x);
      });
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c)
#pragma unroll
        for (int l = 0; l < LANES; ++l) row.each[c].index[l] += y * g.h.weight;
      return row;
    });

    const Index at = site.result(g, 1, g.h.outputs, g.w.outputs, top, left);
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c)
        if (top + r < g.h.outputs && left + c < g.w.outputs)
          best[r].each[c].template store<INDICES>(buffers, at + (r * g.w.outputs + c) * g.inner.value);
  }
};
