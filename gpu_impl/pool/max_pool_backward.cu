// The backward of max pooling, as a gather: each input adds up the windows over it that chose it.
#include "pool/geometry.cuh"

template <class Index, class T, int LANES>
struct Vote {
  Wide<T> gradient[LANES];
  Index index[LANES];

  // One that is not `real` is loaded all the same, from a clamped place, so that no load waits on a branch.
  static DEVICE Vote read(const Pack<T, LANES>* gradients, const Pack<i64, LANES>* indices, bool real) {
    const Pack<T, LANES> stored = load(gradients);
    Vote vote;
    if constexpr (LANES == 1) {
      vote.index[0] = load_index<Index>(indices->lane);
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

  DEVICE Pack<T, LANES> stored() const { return narrowed<T, LANES>(lane); }
};

// For windows that overlap little. A thread owns one input in each of several planes, which share its windows.
template <class Index, class T, int LANES, int PLANES>
struct PoolGradientPoint {
  struct Geometry : PoolGeometry<Index> {
    Index outer, groups;  // the planes, and how many groups of them a thread takes in turn
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    Site<Index> site(thread, g);
    const Index me = site.z * g.d.weight + site.y * g.h.weight + site.x, middle = g.middle.peel(site.plane);
    const Index z0 = g.d.first_over(site.z), y0 = g.h.first_over(site.y), x0 = g.w.first_over(site.x);
    const Index z1 = g.d.last_over(site.z), y1 = g.h.last_over(site.y), x1 = g.w.last_over(site.x);
    const Index period = g.middle.value * g.d.inputs * g.h.inputs * g.w.inputs * g.inner.value;
    const Index begin = site.plane * g.groups * PLANES, end = lesser<Index>(begin + g.groups * PLANES, g.outer);
    site.plane = middle;
    const Index place = site.result(g, g.d.inputs, g.h.inputs, g.w.inputs, site.y, site.x);
#pragma unroll 1
    for (Index group = begin; group < end; group += PLANES) {
      // The last group overlaps the one before, and stores the same sums again.
      const Index outer = lesser<Index>(group, g.outer - PLANES);
      const Index plane = g.planes.at(outer, middle, site.channel),
                  index_plane = g.index_planes.at(outer, middle, site.channel);
      Total<Index, T, LANES> totals[PLANES];
#pragma unroll 1
      for (Index z = z0; z <= z1; ++z)
#pragma unroll 1
        for (Index y = y0; y <= y1; ++y)
#pragma unroll 1
          for (Index x = x0; x <= x1; ++x) {
            const auto* gradient = element(static_cast<const Pack<T, LANES>*>(buffers.at[0]),
                                           plane + z * g.d.stride + y * g.h.stride + x * g.w.stride);
            const auto* index =
                element(static_cast<const Pack<i64, LANES>*>(buffers.at[1]),
                        index_plane + z * g.d.index_stride + y * g.h.index_stride + x * g.w.index_stride);
            Vote<Index, T, LANES> votes[PLANES];
#pragma unroll
            for (int p = 0; p < PLANES; ++p) {
              votes[p] = Vote<Index, T, LANES>::read(gradient, index, true);
              gradient = element(gradient, g.planes.outer), index = element(index, g.index_planes.outer);
            }
#pragma unroll
            for (int p = 0; p < PLANES; ++p) totals[p].count(votes[p], me);
          }
      auto* output = element(static_cast<Pack<T, LANES>*>(buffers.at[2]), outer * period + place);
#pragma unroll
      for (int p = 0; p < PLANES; ++p, output = element(output, period)) *output = totals[p].stored();
    }
  }
};

// For large windows over many channels. A thread walks down a strip of COLUMNS inputs, and adds each window over it
// to the sum that it chose. So a window costs one step, and not one for each input under it. Only the ROWS rows
// under a window are unfinished at a time, and their sums lie in a ring. PIXEL is the stride along the width of both
// tensors if they are channels-last, and otherwise 0.
template <class Index, class T, int ROWS, int COLUMNS, int TOGETHER, int PIXEL>
struct PoolGradientStrip {
  struct Geometry : PoolGeometry<Index> {
    Index strip;
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    const auto* gradients =
        static_cast<const Pack<T, 1>*>(buffers.at[0]) + g.planes.offset(g.middle, site.plane, site.channel);
    const auto* indices =
        static_cast<const Pack<i64, 1>*>(buffers.at[1]) + g.index_planes.offset(g.middle, site.plane, site.channel);
    const Index left = site.x * COLUMNS, columns = lesser<Index>(COLUMNS, g.w.inputs - left);
    Index top = site.y * g.strip;
    const Index bottom = lesser<Index>(top + g.strip, g.h.inputs), y1 = g.h.last_over(bottom - 1);
    const Index x0 = g.w.first_over(left), x1 = g.w.last_over(left + columns - 1);
    T* output = static_cast<T*>(buffers.at[2]) + site.result(g, g.d.inputs, g.h.inputs, g.w.inputs, top, left);
    Scratchpad<Wide<T>, ROWS * COLUMNS> totals;
#pragma unroll
    for (int k = 0; k < ROWS * COLUMNS; ++k) totals[k] = 0;

    u32 head = 0;  // the place of row `top` in the ring
    for (Index y = g.h.first_over(top);; ++y) {
#pragma unroll 1
      for (; top < bottom && (y > y1 || top < g.h.start(y)); ++top, head = head + 1 < ROWS ? head + 1 : 0) {
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
          if (c < columns) narrow(totals[head * COLUMNS + c], *element(output, c * g.inner.value));
          totals[head * COLUMNS + c] = 0;
        }
        output = element(output, g.w.inputs * g.inner.value);
      }
      if (y > y1) return;
      const Index corner = site.z * g.d.weight + top * g.h.weight + left;
      for (Index z = g.d.first_over(site.z); z <= g.d.last_over(site.z); ++z)
#pragma unroll 1
        for (Index first = x0; first <= x1; first += TOGETHER) {
          // The last few end at the end of the row, so that their places are constants from the first.
          const Index start = lesser<Index>(first, g.w.outputs - TOGETHER);
          const auto* gradient = element(gradients, z * g.d.stride + y * g.h.stride + start * g.w.stride);
          const auto* index = element(indices, z * g.d.index_stride + y * g.h.index_stride + start * g.w.index_stride);
          Vote<Index, T, 1> votes[TOGETHER];
#pragma unroll
          for (int k = 0; k < TOGETHER; ++k)
            votes[k] = Vote<Index, T, 1>::read(PIXEL ? gradient + k * PIXEL : element(gradient, k * g.w.stride),
                                               PIXEL ? index + k * PIXEL : element(index, k * g.w.index_stride),
                                               start + k >= first);
#pragma unroll
          for (int k = 0; k < TOGETHER; ++k) {
            // An index outside the ring goes to the row past its last, which costs less than a branch.
            Index row =
                Index(lesser(as_unsigned(votes[k].index[0]) - as_unsigned(corner), as_unsigned(ROWS * g.w.inputs)));
            const Index column = g.width.peel(row);
            if (column < COLUMNS && row < ROWS)
              totals[lesser<u32>(head + row, head + row - ROWS) * COLUMNS + int(column)] += votes[k].gradient[0];
          }
        }
    }
  }
};

// One axis of a patch of inputs under undilated windows. Patch `t` starts at input `t * PITCH`, and lies under the
// windows `t * STEPS + k`, for `k` from FIRST to LAST. It overlaps the next patch by EXTRA inputs.
template <int TAPS, int STEP, int PADDING, int STEPS_, int EXTRA>
struct Patch {
  static constexpr int STEPS = STEPS_, PITCH = STEPS * STEP, LENGTH = PITCH + EXTRA;
  static constexpr int FIRST = -((TAPS - 1 - PADDING) / STEP), LAST = (LENGTH - 1 + PADDING) / STEP;
  static constexpr int WINDOWS = LAST - FIRST + 1;
  static DEVICE bool covers(int window, int i) {
    const int start = (FIRST + window) * STEP - PADDING;
    return start <= i && i < start + TAPS;
  }
};

// A thread owns a patch of inputs. It loads each window over the patch once, and which of its inputs a window can
// have chosen is known at compile time.
template <class Index, class T, int LANES, bool DEEP, bool PAIRS, class Rows, class Columns>
struct PoolGradientPatch {
  using Geometry = PoolGeometry<Index>;
  using Element = Pack<T, LANES>;
  using Totals = Total<Index, T, LANES>[Rows::LENGTH][Columns::LENGTH];

  static DEVICE void add_layer(Totals& totals, const Buffers& buffers, const Geometry& g, const Site<Index>& site,
                               Index z) {
    const Index plane = g.planes.offset(g.middle, site.plane, site.channel) + z * g.d.stride;
    const Index index_plane = g.index_planes.offset(g.middle, site.plane, site.channel) + z * g.d.index_stride;
    const auto* gradients = static_cast<const Element*>(buffers.at[0]);
    const auto* indices = static_cast<const Pack<i64, LANES>*>(buffers.at[1]);
    Vote<Index, T, LANES> votes[Rows::WINDOWS][Columns::WINDOWS];
#pragma unroll
    for (int b = 0; b < Columns::WINDOWS; ++b) {
      const Index column = site.x * Columns::STEPS + Columns::FIRST + b, x = clamp<Index>(column, 0, g.w.outputs - 1);
      const Index at = plane + x * g.w.stride, index_at = index_plane + x * g.w.index_stride;
#pragma unroll
      for (int a = 0; a < Rows::WINDOWS; ++a) {
        const Index row = site.y * Rows::STEPS + Rows::FIRST + a, y = clamp<Index>(row, 0, g.h.outputs - 1);
        votes[a][b] =
            Vote<Index, T, LANES>::read(element(gradients, at + y * g.h.stride),
                                        element(indices, index_at + y * g.h.index_stride), x == column && y == row);
      }
    }

    const Index corner = site.z * g.d.weight + site.y * Rows::PITCH * g.h.weight + site.x * Columns::PITCH;
#pragma unroll
    for (int r = 0; r < Rows::LENGTH; ++r)
#pragma unroll
      for (int c = 0; c < Columns::LENGTH; ++c)
#pragma unroll
        for (int a = 0; a < Rows::WINDOWS; ++a)
#pragma unroll
          for (int b = 0; b < Columns::WINDOWS; ++b)
            if (Rows::covers(a, r) && Columns::covers(b, c))
              totals[r][c].count(votes[a][b], corner + r * g.h.weight + c);
  }

  // Two stores of half a sector each cost L2 twice what one whole one does. With an odd width, every other row
  // is misaligned: there a thread stores its second column with the next thread's first, which it has too.
  static DEVICE void store_pair(Element* output, Index at, const Total<Index, T, LANES> (&row)[Columns::LENGTH],
                                bool first, bool last) {
    constexpr int END = Columns::LENGTH - 1;
    constexpr bool ODD_WIDTH = END == 2;
    const bool shifted = ODD_WIDTH && at % 2;
    if (ODD_WIDTH && (shifted ? first : last)) *element(output, at) = row[0].stored();
    if (ODD_WIDTH && last) return;
    Total<Index, T, LANES> a, b;
    a.lane[0] = shifted ? row[1].lane[0] : row[0].lane[0];
    b.lane[0] = shifted ? row[END].lane[0] : row[1].lane[0];
    const Pack<Element, 2> pair = {a.stored(), b.stored()};
    *reinterpret_cast<Pack<Element, 2>*>(element(output, at + shifted)) = pair;
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Site<Index> site(thread, g);
    Totals totals;
    if constexpr (DEEP) {
      const Index last = g.d.last_over(site.z);
#pragma unroll 1
      for (Index z = g.d.first_over(site.z); z <= last; ++z) add_layer(totals, buffers, g, site, z);
    } else {
      add_layer(totals, buffers, g, site, 0);
    }

    const Index top = site.y * Rows::PITCH, left = site.x * Columns::PITCH;
    const Index corner = site.result(g, g.d.inputs, g.h.inputs, g.w.inputs, top, left);
    Element* output = static_cast<Element*>(buffers.at[2]);
#pragma unroll
    for (int r = 0; r < Rows::LENGTH; ++r) {
      if (top + r >= g.h.inputs) break;
      const Index at = corner + r * g.w.inputs * g.inner.value;
      if constexpr (PAIRS) {
        store_pair(output, at, totals[r], left == 0, left + 1 == g.w.inputs);
      } else {
#pragma unroll
        for (int c = 0; c < Columns::LENGTH; ++c)
          if (left + c < g.w.inputs) *element(output, at + c * g.inner.value) = totals[r][c].stored();
      }
    }
  }
};
