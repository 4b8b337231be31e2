// Weighted sums whose weights are a product of one for each axis: average pools, linear and cubic resizing, and
// their backwards. The launcher works the weights out and hands them over as a table, so one kernel serves all.
#include "common/planes.cuh"
#include "weighted/taps.cuh"

// All axes at once, in LANES adjacent channels of PLANES planes. A thread that SLIDES walks down a strip of one output
// column. Any other keeps to one output position, whose weights it uses for several groups of planes.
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
    Index depth_stride, height_stride, width_stride, ahead, last_prefetching;
    Index height_table, depth_table;  // where each starts, in bytes; that of the width is first
  };

  // A thread that slides leaves a weight of 0 to `careful_sum`.
  static DEVICE void add(Total& total, R weight, const Total& terms) {
    SLIDES ? total.add(weight, terms) : total.add_unless_zero(weight, terms);
  }

  static DEVICE Total sum_row(const Element* row, const Taps<R, WIDTH>& across, const Geometry& g) {
    Total terms[WIDTH], total;
#pragma unroll
    for (int p = 0; p < PLANES; ++p, row = element(row, g.planes.outer)) {
      const Element* tap = row;
#pragma unroll
      for (int k = 0; k < WIDTH; ++k, tap = DENSE ? tap + 1 : element(tap, g.width_stride))
        widen_into(terms[k].lane + p * LANES, load(tap));
    }
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) add(total, across.weight[k], terms[k]);
    return total;
  }

  static DEVICE void store(Element* output, const Total& total, const Geometry& g) {
#pragma unroll
    for (int p = 0; p < PLANES; ++p, output = element(output, g.period))
      *output = narrowed<T, LANES>(total.lane + p * LANES);
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    const Index channel = g.inner.peel(thread);
    const Index x = g.width.peel(thread), y = g.strips.peel(thread) * g.strip, z = DEPTH ? g.depth.peel(thread) : 0;
    const Index middle = g.middle.peel(thread), pitch = g.width.value * g.inner.value;

    const Weights<R, WIDTH> columns(buffers, Index(0), x);
    const Weights<R, HEIGHT> rows(buffers, g.height_table, y);
    const Weights<R, DEPTH> layers(buffers, g.depth_table, z);
    const auto across = columns.taps();
    const auto through = layers.taps();
    const Element* const input = element(static_cast<const Element*>(buffers.at[0]), g.planes.at(0, middle, channel));
    const Index corner = through.first * g.depth_stride + across.first * g.width_stride;
    const Index to = ((middle * g.depth.value + z) * g.height + y) * pitch + x * g.inner.value + channel;
    Element* const output = element(static_cast<Element*>(buffers.at[1]), to);

    const auto sum_layers = [&](const Element* start) {
      if constexpr (DEPTH == 0) return sum_row(start, across, g);
      Total total;
#pragma unroll
      for (int k = 0; k < DEPTH; ++k, start = element(start, g.depth_stride))
        add(total, through.weight[k], sum_row(start, across, g));
      return total;
    };

    // The last group of planes overlaps the one before, and stores the same sums again.
    if constexpr (SLIDES) {
      const Index outer = lesser<Index>(thread * PLANES, g.outer - PLANES);
      const int count = int(lesser<Index>(g.strip, g.height - y));
      Strip<R, HEIGHT, Total> strip(rows, count);
      const Element* from = element(input, corner + outer * g.planes.outer + strip.down.first * g.height_stride);
      Element* target = element(output, outer * g.period);
      const auto next_row = [&] {
        const Element* const row = from;
        from = element(from, g.height_stride);
        if (strip.row < g.last_prefetching) prefetch(element(row, g.ahead));
        return sum_layers(row);
      };
      strip.walk(next_row, [&](const Total& total) { store(target, total, g), target = element(target, pitch); });
      if (strip.alarm == strip.alarm) return;
#pragma unroll 1
      for (int n = 0; n < count * PLANES * LANES; ++n) {
        const int l = n % LANES, p = n / LANES % PLANES, r = n / (LANES * PLANES);
        const R sum = careful_sum(rows, r, layers, columns, [&](int k, int j, int i) {
          const Index at = k * g.depth_stride + j * g.height_stride + i * g.width_stride;
          return widen(input[(outer + p) * g.planes.outer + at].lane[l]);
        });
        narrow(sum, output[(outer + p) * g.period + r * pitch].lane[l]);
      }
    } else {
      const auto down = rows.taps();
      const Index begin = thread * g.groups * PLANES, end = lesser<Index>(begin + g.groups * PLANES, g.outer);
#pragma unroll 1
      for (Index group = begin; group < end; group += PLANES) {
        const Index outer = lesser<Index>(group, g.outer - PLANES), start = corner + outer * g.planes.outer;
        Total total;
#pragma unroll
        for (int k = 0; k < HEIGHT; ++k)
          add(total, down.weight[k], sum_layers(element(input, start + (down.first + k) * g.height_stride)));
        store(element(output, outer * g.period), total, g);
      }
    }
  }
};

// One axis, with any number of taps. Between two such passes, the sums stay in float32 or wider.
template <class Index, class In, class Out, int LANES>
struct FilterAxis {
  using R = Real<In>;
  using Element = Pack<In, LANES>;
  static constexpr int TOGETHER = LANES > 2 ? 8 : 16;

  struct Geometry {
    Index workers;
    Index filtered, taps, row_words;
    struct {
      Divisor<Index> length;
      Index stride;
    } axes[5];  // innermost first
  };

  // Adds up to N taps, whose loads are all in flight at once.
  template <int N>
  static DEVICE void add_taps(Sums<R, LANES>& total, const Element* input, Index stride, const R* weights, Index taps) {
    Element stored[N];
#pragma unroll
    for (int k = 0; k < N; ++k) stored[k] = load(input, lesser<Index>(k, taps - 1) * stride);
#pragma unroll
    for (int k = 0; k < N; ++k) {
      Sums<R, LANES> terms;
      widen_into(terms.lane, stored[k]);
      total.add_unless_zero(k < taps ? weights[k] : 0, terms);
    }
  }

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

    const auto* const input = element(static_cast<const Element*>(buffers.at[0]), offset);
    Sums<R, LANES> total;
    Index done = 0;
#pragma unroll 1
    for (; done + TOGETHER <= g.taps; done += TOGETHER)
      add_taps<TOGETHER>(total, element(input, done * stride), stride, row + 1 + done, TOGETHER);
#pragma unroll 1
    for (; done < g.taps; done += 4)
      add_taps<4>(total, element(input, done * stride), stride, row + 1 + done, g.taps - done);
    static_cast<Pack<Out, LANES>*>(buffers.at[1])[thread] = narrowed<Out, LANES>(total.lane);
  }
};
