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

// All axes at once. A thread owns a strip of one output column, in LANES adjacent channels of PLANES planes. It
// sums each input row along the width, and then those sums along the height. If it SLIDES, it keeps the sums
// that the next output needs too, so that the work grows with a window's side and not with its area.
template <class Index, class T, int LANES, int PLANES, int DEPTH, int HEIGHT, int WIDTH, bool SLIDES, bool DENSE>
struct Filter {
  using R = Real<T>;
  using Element = Pack<T, LANES>;
  using Total = Sums<R, PLANES * LANES>;

  struct Geometry {
    Index threads;
    Divisor<Index> inner, width, strips, depth, middle;
    PlaneStrides<Index> planes;
    Index outer, height, strip, period;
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
    for (int p = 0; p < PLANES; ++p) {
      const Element* start = element(row, p * g.planes.outer);
#pragma unroll
      for (int k = 0; k < WIDTH; ++k) {
        const Element stored = DENSE ? load(start + k) : load(start, k * g.width_stride);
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
    for (int p = 0; p < PLANES; ++p) {
      Element result;
#pragma unroll
      for (int l = 0; l < LANES; ++l) narrow(total.lane[p * LANES + l], result.lane[l]);
      *element(output, p * g.period) = result;
    }
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Index channel = g.inner.peel(thread), x = g.width.peel(thread), top = g.strips.peel(thread) * g.strip;
    const Index z = DEPTH ? g.depth.peel(thread) : 0, middle = g.middle.peel(thread);
    // The last group of planes overlaps the one before, and stores the same sums again.
    const Index outer = lesser<Index>(thread * PLANES, g.outer - PLANES);
    const auto across = taps_of<WIDTH>(buffers, 0, x);
    Taps<R, DEPTH + !DEPTH> through{};
    if constexpr (DEPTH > 0) through = taps_of<DEPTH>(buffers, g.depth_table, z);
    const Element* corner = element(static_cast<const Element*>(buffers.at[0]),
                                    outer * g.planes.outer + middle * g.planes.middle + channel * g.planes.inner +
                                        through.first * g.depth_stride + across.first * g.width_stride);
    const auto sum_layers = [&](Index y) {
      if constexpr (DEPTH == 0) return sum_row(element(corner, y * g.height_stride), across, g);
      Total total;
#pragma unroll
      for (int k = 0; k < DEPTH; ++k)
        total.add(through.weight[k], sum_row(element(corner, y * g.height_stride + k * g.depth_stride), across, g));
      return total;
    };

    const Index pitch = g.width.value * g.inner.value, end = lesser<Index>(top + g.strip, g.height);
    Element* column = element(static_cast<Element*>(buffers.at[1]),
                              outer * g.period + (middle * g.depth.value + z) * g.height * pitch + x * g.inner.value + channel);
    Total rows[HEIGHT];  // the sums of the rows before `next`
    Index next = -1;
#pragma unroll 1
    for (Index y = top; y < end; ++y) {
      const auto down = taps_of<HEIGHT>(buffers, g.height_table, y);
      if constexpr (SLIDES) {
        if (next < down.first || next > down.first + HEIGHT) next = down.first;
#pragma unroll 1
        for (; next < down.first + HEIGHT; ++next) {
#pragma unroll
          for (int k = 1; k < HEIGHT; ++k) rows[k - 1] = rows[k];
          rows[HEIGHT - 1] = sum_layers(next);
        }
      }
      Total total;
#pragma unroll
      for (int k = 0; k < HEIGHT; ++k) total.add(down.weight[k], SLIDES ? rows[k] : sum_layers(down.first + k));
      store(element(column, y * pitch), total, g);
    }
  }
};

// One axis, with any number of taps. Between two such passes, the sums stay in float32 or wider.
template <class Index, class In, class Out, int LANES>
struct FilterAxis {
  using R = Real<In>;
  static constexpr int TOGETHER = LANES > 2 ? 4 : 8;

  struct Geometry {
    Index threads;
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
        stored[k] = load(static_cast<const Pack<In, LANES>*>(buffers.at[0]), offset + lesser<Index>(first + k, g.taps - 1) * stride);
#pragma unroll
      for (int k = 0; k < TOGETHER; ++k) {
        Sums<R, LANES> terms;
#pragma unroll
        for (int l = 0; l < LANES; ++l) terms.lane[l] = widen(stored[k].lane[l]);
        total.add(first + k < g.taps ? row[1 + first + k] : 0, terms);
      }
    }
    Pack<Out, LANES> result;
#pragma unroll
    for (int l = 0; l < LANES; ++l) narrow(total.lane[l], result.lane[l]);
    static_cast<Pack<Out, LANES>*>(buffers.at[1])[thread] = result;
  }
};
