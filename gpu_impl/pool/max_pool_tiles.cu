// Max pooling in shared memory, for undilated windows. The width is reduced first and the depth last, which keeps the
// rule that the first of equal maxima wins, and the last NaN. A tap in the padding is clamped onto the edge: seeing an
// element twice changes nothing.
#include "common/tiles.cuh"
#include "pool/best.cuh"
#include "pool/slide.cuh"

// The windows along one axis. A thread takes a RUN of adjacent ones, which share their partial maxima.
template <int TAPS_, int STEP_, int PADDING, int RUN_>
struct Side {
  static constexpr int TAPS = TAPS_, STEP = STEP_, RUN = RUN_;

  // Where tap `k` of the run that starts at output `o` of the tile lies in the box.
  template <class Index>
  static DEVICE int place(const Tile<Index>& tile, const Cut<Index> (&cuts)[AXES], int a, Index o, int k) {
    const int i = int((tile.start[a] + o) * STEP - PADDING - tile.source[a]) + k;
    return lesser(k < PADDING ? greater(i, 0) : i, int(cuts[a].box) - 1);
  }
};

template <class Index, class T, bool INDICES, int CHANNELS, class Depth, class Height, class Width>
struct PoolTiles {
  using Running = Best<Index, T, 1>;
  using Column = Several<Running, Height::RUN>;

  // The maximum of a window's part of one row.
  struct alignas(sizeof(T) > 2 ? 2 * sizeof(T) : 4) Placed {
    T value;
    u16 column;  // of the box
  };

  struct Geometry {
    Index workers;
    Cut<Index> cuts[AXES];
    Box<Index> source;
    Index maxima_room, width, area, result_strides[AXES];
    Index row_items;
    Radix<Index> row_runs, rows, layers;
    Index column_items;
    Radix<Index> columns, column_runs, layer_runs;
  };

  static DEVICE void reduce_rows(const Geometry& g, const Tile<Index>& tile, const T* source, Placed* maxima) {
    share<2>(g.row_items, [&](Index item) {
      const Index channel = peel<CHANNELS>(item);
      const Index x = g.row_runs.peel(item) * Width::RUN;
      Placed* const to = maxima + (item * g.cuts[1].extent + x) * CHANNELS + channel;
      const Index y = g.rows.peel(item), z = g.layers.peel(item);
      const auto& axes = g.source.axes;
      const T* const row = source + channel + y * axes[2].pitch + z * axes[3].pitch + item * axes[4].pitch;
      Running best[Width::RUN];
      slide<Width::TAPS, Width::STEP>(best, [&](int k) {
        const int column = Width::place(tile, g.cuts, 1, x, k);
        return Running::of({row[column * CHANNELS]}, column);
      });
#pragma unroll
      for (int r = 0; r < Width::RUN; ++r) {
        Placed placed;
        narrow(best[r].value[0], placed.value), placed.column = u16(best[r].index[0]);
        if (x + r < g.cuts[1].extent) to[r * CHANNELS] = placed;
      }
    });
    barrier();
  }

  // Neighbouring threads take neighbouring columns, so they store to the results directly.
  static DEVICE void reduce_columns(const Geometry& g, const Tile<Index>& tile, const Placed* maxima,
                                    const Buffers& buffers) {
    const Index pitch = g.cuts[1].extent * CHANNELS;
    const Index corner = tile.source[3] * g.area + tile.source[2] * g.width + tile.source[1];
    Index origin = 0;
#pragma unroll
    for (int a = 0; a < AXES; ++a) origin += tile.start[a] * g.result_strides[a];
    share<2>(g.column_items, [&](Index item) {
      const Index channel = peel<CHANNELS>(item);
      const Index x = g.columns.peel(item), y = g.column_runs.peel(item) * Height::RUN;
      const Index z = g.layer_runs.peel(item) * Depth::RUN, plane = item;
      Column best[Depth::RUN];
      slide<Depth::TAPS, Depth::STEP>(best, [&](int d) {
        const Index layer = Depth::place(tile, g.cuts, 3, z, d);
        const Placed* const column =
            maxima + (plane * g.cuts[3].box + layer) * g.cuts[2].box * pitch + x * CHANNELS + channel;
        Column found;
        slide<Height::TAPS, Height::STEP>(found.each, [&](int k) {
          const int row = Height::place(tile, g.cuts, 2, y, k);
          const Placed placed = column[row * pitch];
          return Running::of({placed.value}, row * g.width + placed.column);
        });
#pragma unroll
        for (int r = 0; r < Height::RUN; ++r) found.each[r].index[0] += corner + layer * g.area;
        return found;
      });
      const auto& strides = g.result_strides;
      const Index at = origin + channel + x * strides[1] + y * strides[2] + z * strides[3] + plane * strides[4];
#pragma unroll
      for (int d = 0; d < Depth::RUN; ++d)
#pragma unroll
        for (int r = 0; r < Height::RUN; ++r)
          if (y + r < g.cuts[2].extent && (d == 0 || z + d < g.cuts[3].extent))
            best[d].each[r].template store<INDICES>(buffers, at + r * strides[2] + d * strides[3]);
    });
  }

  static DEVICE void run(Index number, const Buffers& buffers, const Geometry& g, char* shared) {
    const Tile<Index> tile(number, g.cuts);
    Placed* const maxima = reinterpret_cast<Placed*>(shared + g.maxima_room);
    reduce_rows(g, tile, g.source.template load<T>(buffers.at[0], tile.source, shared), maxima);
    reduce_columns(g, tile, maxima, buffers);
  }
};
