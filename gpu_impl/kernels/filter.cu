// Weighted sums whose weights are a product of one for each axis: average pools, linear and cubic resizing, and
// their backwards. The launcher works the weights out and hands them over as a table, so one kernel serves all.
#include "memory.cuh"
#include "numbers.cuh"
#include "planes.cuh"

// A row of the table: the weights of K adjacent inputs, all within their axis.
template <class R, int K>
struct alignas(16) Taps {
  union {
    i32 first;
    R word;
  };
  R weight[K];
};

template <class R, int N>
struct Sums {
  R lane[N] = {};

  // A weight of 0 only fills a row of the table up, and must not make NaN of an infinity.
  DEVICE void add(R weight, const Sums& terms) {
#pragma unroll
    for (int n = 0; n < N; ++n)
      if (weight != 0) lane[n] = multiply_add(weight, terms.lane[n], lane[n]);
  }
};

// All axes at once, in LANES adjacent channels of PLANES planes. Each input row is summed along the width, and then
// those sums along the height. A thread that SLIDES walks down a strip of one output column, and keeps the sums that
// the next output needs too, so that the work grows with a window's side and not with its area. Any other keeps to
// one output position, whose weights it uses for several groups of planes.
template <class Index, class T, int LANES, int PLANES, int DEPTH, int HEIGHT, int WIDTH, bool SLIDES, bool DENSE>
struct Filter {
  using R = Real<T>;
  using Element = Pack<T, LANES>;
  using Total = Sums<R, PLANES * LANES>;

  struct Geometry {
    Index workers;
    Divisor<Index> inner, width, strips, depth, middle;
    PlaneStrides<Index> planes;
    Index outer, groups, height, strip, period;
    Index depth_stride, height_stride, width_stride;
    Index height_table, depth_table;  // where each starts, in bytes; that of the width is first
  };

  template <int K>
  static DEVICE Taps<R, K> taps_of(const Buffers& buffers, Index table, Index o) {
    return load(reinterpret_cast<const Taps<R, K>*>(buffers.table + table), o);
  }

  static DEVICE Total sum_row(const Element* row, const Taps<R, WIDTH>& across, const Geometry& g) {
    Total terms[WIDTH], total;
#pragma unroll
    for (int p = 0; p < PLANES; ++p, row = element(row, g.planes.outer)) {
      const Element* tap = row;
#pragma unroll
      for (int k = 0; k < WIDTH; ++k, tap = DENSE ? tap + 1 : element(tap, g.width_stride)) {
        const Element stored = load(tap);
#pragma unroll
        for (int l = 0; l < LANES; ++l) terms[k].lane[p * LANES + l] = widen(stored.lane[l]);
      }
    }
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) total.add(across.weight[k], terms[k]);
    return total;
  }

  static DEVICE void store(Element* output, const Total& total, const Geometry& g) {
#pragma unroll
    for (int p = 0; p < PLANES; ++p, output = element(output, g.period)) {
      Element result;
#pragma unroll
      for (int l = 0; l < LANES; ++l) narrow(total.lane[p * LANES + l], result.lane[l]);
      *output = result;
    }
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Index channel = g.inner.peel(thread);
    const Index x = g.width.peel(thread), y = g.strips.peel(thread) * g.strip, z = DEPTH ? g.depth.peel(thread) : 0;
    const Index middle = g.middle.peel(thread), pitch = g.width.value * g.inner.value;

    const auto across = taps_of<WIDTH>(buffers, 0, x);
    auto down = taps_of<HEIGHT>(buffers, g.height_table, y);
    Taps<R, DEPTH + !DEPTH> through{};
    if constexpr (DEPTH > 0) through = taps_of<DEPTH>(buffers, g.depth_table, z);
    const Index from = g.planes.at(0, middle, channel) + through.first * g.depth_stride + across.first * g.width_stride;
    const Index to = ((middle * g.depth.value + z) * g.height + y) * pitch + x * g.inner.value + channel;

    const auto sum_layers = [&](Index outer, Index row) {
      const Element* start =
          element(static_cast<const Element*>(buffers.at[0]), from + outer * g.planes.outer + row * g.height_stride);
      if constexpr (DEPTH == 0) return sum_row(start, across, g);
      Total total;
#pragma unroll
      for (int k = 0; k < DEPTH; ++k, start = element(start, g.depth_stride))
        total.add(through.weight[k], sum_row(start, across, g));
      return total;
    };
    Element* const output = element(static_cast<Element*>(buffers.at[1]), to);

    // The last group of planes overlaps the one before, and stores the same sums again.
    if constexpr (SLIDES) {
      const Index outer = lesser<Index>(thread * PLANES, g.outer - PLANES),
                  count = lesser<Index>(g.strip, g.height - y);
      Total rows[HEIGHT];  // the sums of the rows before `next`
      Index next = -1;
#pragma unroll 1
      for (Index r = 0; r < count; ++r) {
        const auto coming = taps_of<HEIGHT>(buffers, g.height_table, y + lesser<Index>(r + 1, count - 1));
        if (next < down.first || next > down.first + HEIGHT) next = down.first;
#pragma unroll 1
        for (; next < down.first + HEIGHT; ++next) {
#pragma unroll
          for (int k = 1; k < HEIGHT; ++k) rows[k - 1] = rows[k];
          rows[HEIGHT - 1] = sum_layers(outer, next);
        }
        Total total;
#pragma unroll
        for (int k = 0; k < HEIGHT; ++k) total.add(down.weight[k], rows[k]);
        store(element(output, outer * g.period + r * pitch), total, g);
        down = coming;
      }
    } else {
      const Index begin = thread * g.groups * PLANES, end = lesser<Index>(begin + g.groups * PLANES, g.outer);
#pragma unroll 1
      for (Index group = begin; group < end; group += PLANES) {
        const Index outer = lesser<Index>(group, g.outer - PLANES);
        Total total;
#pragma unroll
        for (int k = 0; k < HEIGHT; ++k) total.add(down.weight[k], sum_layers(outer, down.first + k));
        store(element(output, outer * g.period), total, g);
      }
    }
  }
};

// One axis, with any number of taps. Between two such passes, the sums stay in float32 or wider.
template <class Index, class In, class Out, int LANES>
struct FilterAxis {
  using R = Real<In>;
  static constexpr int TOGETHER = LANES > 2 ? 8 : 16;

  struct Geometry {
    Index workers;
    Index filtered, taps, row_words;
    struct {
      Divisor<Index> length;
      Index stride;
    } axes[5];  // innermost first
  };

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    Index rest = thread, offset = 0, o = 0;
#pragma unroll
    for (int a = 0; a < 5; ++a) {
      const Index at = g.axes[a].length.peel(rest);
      if (a == g.filtered) o = at;
      else offset += at * g.axes[a].stride;
    }
    const Index stride = g.axes[g.filtered].stride;
    const R* row = reinterpret_cast<const R*>(buffers.table) + i64(o) * g.row_words;
    offset += *reinterpret_cast<const i32*>(row) * stride;

    Sums<R, LANES> total;
#pragma unroll 1
    for (Index first = 0; first < g.taps; first += TOGETHER) {
      Pack<In, LANES> stored[TOGETHER];
#pragma unroll
      for (int k = 0; k < TOGETHER; ++k)
        stored[k] = load(static_cast<const Pack<In, LANES>*>(buffers.at[0]),
                         offset + lesser<Index>(first + k, g.taps - 1) * stride);
#pragma unroll
      for (int k = 0; k < TOGETHER; ++k) {
        Sums<R, LANES> terms;
#pragma unroll
        for (int l = 0; l < LANES; ++l) terms.lane[l] = widen(stored[k].lane[l]);
        total.add(first + k < g.taps ? row[1 + first + k] : 0, terms);
      }
    }
    static_cast<Pack<Out, LANES>*>(buffers.at[1])[thread] = narrowed<Out>(total.lane);
  }
};
