// The weighted sums of filter.cu, from a box in shared memory. So memory is read 16 bytes at a time, however narrow the
// elements are and wherever their rows start. Results go straight to their tensor, or are staged in a second box.
#include "common/tiles.cuh"
#include "weighted/taps.cuh"

// A thread walks down a strip of one output column, in LANES adjacent channels of PLANES planes. A tile has CHANNELS
// side by side. One load takes ABREAST taps of a row, which the table has aligned. Signals have no HEIGHT, and the
// rows of a strip are then groups of planes.
template <class Index, class T, int CHANNELS, int LANES, int PLANES, int DEPTH, int HEIGHT, int WIDTH, int ABREAST>
struct FilterTiles {
  using R = Real<T>;
  using Total = Sums<R, PLANES * LANES>;

  struct Geometry {
    Index workers;
    Cut<Index> cuts[AXES];
    Box<Index> source, result;
    Index staged, result_room, items, rows, strip, source_pitch, result_pitch;
    Radix<Index> columns, groups, layers;
    Index height_table, depth_table;  // where each starts, in bytes; that of the width is first
  };

  static DEVICE Total sum_row(const Cursor<T> (&planes)[PLANES], Index offset, const Taps<R, WIDTH>& across) {
    Total total;
#pragma unroll
    for (int k = 0; k < WIDTH; k += ABREAST) {
      Total terms[ABREAST];
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        R loaded[LANES * ABREAST];
        widen_into(loaded, planes[p].template load<LANES * ABREAST>(offset + k * CHANNELS));
#pragma unroll
        for (int l = 0; l < LANES * ABREAST; ++l) terms[l / LANES].lane[p * LANES + l % LANES] = loaded[l];
      }
#pragma unroll
      for (int j = 0; j < ABREAST; ++j) total.add(across.weight[k + j], terms[j]);
    }
    return total;
  }

  template <bool STAGED>
  static DEVICE void sum_strip(Index item, const Buffers& buffers, const Geometry& g, const Tile<Index>& tile,
                               const T* source, T* result) {
    const Index channel = peel<CHANNELS / LANES>(item) * LANES;
    const Index x = g.columns.peel(item), plane = HEIGHT ? g.groups.peel(item) * PLANES : 0;
    const Index z = DEPTH ? g.layers.peel(item) : 0, y = item * g.strip;
    const int count = int(lesser<Index>(g.strip, g.rows - y));

    const Weights<R, WIDTH> columns(buffers, Index(0), tile.start[1] + x);
    const Weights<R, HEIGHT> rows(buffers, g.height_table, tile.start[2] + y);
    const Weights<R, DEPTH> layers(buffers, g.depth_table, tile.start[3] + z);
    const auto across = columns.taps();
    const auto through = layers.taps();
    const auto &from = g.source.axes, &to = g.result.axes;
    const auto input = [&](int p, Index k, Index j, Index i) {
      return source + channel + (i - tile.source[1]) * CHANNELS + (j - tile.source[2]) * g.source_pitch +
             (k - tile.source[3]) * from[3].pitch + (plane + p) * from[4].pitch;
    };
    const auto output = [&](int p, int r) {
      const auto pitch = [&](int a) { return STAGED ? to[a].pitch : to[a].stride; };
      const Index column = x * (STAGED ? CHANNELS : to[1].stride);
      return result + (channel + column + (y + r) * g.result_pitch + z * pitch(3) + (plane + p) * pitch(4));
    };

    Cursor<T> inputs[PLANES];
    Cursor<T, STAGED> outputs[PLANES];
    const auto start_at = [&](Index row) {
#pragma unroll
      for (int p = 0; p < PLANES; ++p)
        inputs[p].point_at(input(p, through.first, row, across.first)), outputs[p].point_at(output(p, 0));
    };
    const auto next_row = [&] {
      Total total;
      if constexpr (DEPTH == 0) total = sum_row(inputs, 0, across);
#pragma unroll
      for (int k = 0; k < DEPTH; ++k) total.add(through.weight[k], sum_row(inputs, k * from[3].pitch, across));
#pragma unroll
      for (int p = 0; p < PLANES; ++p) inputs[p].advance(g.source_pitch);
      return total;
    };
    const auto emit = [&](const Total& total) {
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        *reinterpret_cast<Pack<T, LANES>*>(outputs[p].place()) = narrowed<T, LANES>(total.lane + p * LANES);
        outputs[p].advance(g.result_pitch);
      }
    };

    R alarm = 0;
    if constexpr (HEIGHT > 0) {
      Strip<R, HEIGHT, Total> strip(rows, count);
      start_at(strip.down.first);
      strip.walk(next_row, emit);
      alarm = strip.alarm;
    } else {
      start_at(y);
#pragma unroll 1
      for (int r = 0; r < count; ++r) {
        const Total total = next_row();
        total.watch(alarm);
        emit(total);
      }
    }
    if (alarm == alarm) return;
#pragma unroll 1
    for (int n = 0; n < count * PLANES * LANES; ++n) {
      const int l = n % LANES, p = n / LANES % PLANES, r = n / (LANES * PLANES);
      const auto term = [&](int k, int j, int i) { return widen(input(p, k, HEIGHT ? j : y + r, i)[l]); };
      narrow(careful_sum(rows, r, layers, columns, term), output(p, r)[l]);
    }
  }

  static DEVICE void run(Index number, const Buffers& buffers, const Geometry& g, char* shared) {
    const Tile<Index> tile(number, g.cuts);
    const T* const source = g.source.template load<T>(buffers.at[0], tile.source, shared);
    // The choice depends on the sizes, so one kernel has both ways.
    if (g.staged) {
      T* const result = g.result.template in<T>(shared + g.result_room, tile.start);
      share<1>(g.items, [&](Index item) { sum_strip<true>(item, buffers, g, tile, source, result); });
      barrier();
      g.result.template store<T>(buffers.at[1], tile.start, result, [](T sum) { return sum; });
    } else {
      T* const result = element(static_cast<T*>(buffers.at[1]), g.result.offset(tile.start));
      share<1>(g.items, [&](Index item) { sum_strip<false>(item, buffers, g, tile, source, result); });
    }
  }
};
