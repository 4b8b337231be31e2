// Average pools at a stride of 1 whose windows all have one divisor, and their backwards. Overlapping windows share
// their partial sums, so the cost does not grow with their area. A block sums down the columns of the input into shared
// memory, and then along the rows. Both tensors are dense, and tiles do not overlap.
#include "common/tiles.cuh"
#include "pool/slide.cuh"

// A thread takes DOWN adjacent windows of a column, and then ACROSS of a row. A band is DOWN output rows of one plane,
// and a tile is some columns and CHANNELS of a stack of bands. A backward DIVIDES_FIRST, as PyTorch's does. If a
// pixel's channels do not fill a sector, the results are STAGED, so that neighbouring threads store neighbours.
template <class Index, class T, int CHANNELS, int LANES, bool DIVIDES_FIRST, bool STAGED, int HEIGHT, int DOWN,
          int WIDTH, int ACROSS>
struct AverageTiles {
  static constexpr int PACKS = CHANNELS / LANES;
  using Element = Pack<T, LANES>;

  struct alignas(sizeof(Pack<float, LANES>)) Total {
    float lane[LANES];

    DEVICE Total then(const Total& later) const {
      Total both;
#pragma unroll
      for (int l = 0; l < LANES; ++l) both.lane[l] = lane[l] + later.lane[l];
      return both;
    }

    DEVICE Total times(Index bits) const {
      Total scaled;
#pragma unroll
      for (int l = 0; l < LANES; ++l) scaled.lane[l] = lane[l] * __uint_as_float(u32(bits));
      return scaled;
    }
  };

  struct Geometry {
    Index workers;
    Divisor<Index> channel_tiles, column_tiles, plane_bands;
    Index bands, stack, packs, scale, staged_room;  // `packs` are those of a whole pixel
    Radix<Index> box, columns, runs;                // of a tile: its input columns, its output columns and their runs
    struct {
      Index inputs, outputs, padding;
    } h, w;
  };

  struct Corner {
    Index pack, x, band, left, bands;  // `left` is the first input column

    DEVICE Corner(Index tile, const Geometry& g)
        : pack(g.channel_tiles.peel(tile) * PACKS), x(g.column_tiles.peel(tile) * g.columns.value),
          band(tile * g.stack), left(clamp<Index>(x - g.w.padding, 0, g.w.inputs - g.box.value)),
          bands(lesser<Index>(g.stack, g.bands - band)) {}
  };

  // Where a band of a tile starts in the result, and how many rows its plane has from there on.
  struct Target {
    Element* start;
    Index rows;

    DEVICE Target(Index band, const Buffers& buffers, const Geometry& g, const Corner& corner) {
      Index plane = corner.band + band;
      const Index y = g.plane_bands.peel(plane) * DOWN, pixel = (plane * g.h.outputs + y) * g.w.outputs + corner.x;
      start = element(static_cast<Element*>(buffers.at[1]), pixel * g.packs + corner.pack);
      rows = g.h.outputs - y;
    }
  };

  static DEVICE void sum_column(Index item, const Buffers& buffers, const Geometry& g, const Corner& corner,
                                Total* sums) {
    const Index pack = peel<PACKS>(item), i = g.box.peel(item), band = item;
    if (band >= corner.bands) return;
    Index plane = corner.band + band;
    const Index top = g.plane_bands.peel(plane) * DOWN - g.h.padding, pitch = g.w.inputs * g.packs;
    const Index at = (plane * g.h.inputs + top) * pitch + (corner.left + i) * g.packs + corner.pack + pack;

    Element stored[DOWN + HEIGHT - 1] = {};
#pragma unroll
    for (int k = 0; k < DOWN + HEIGHT - 1; ++k)
      if (within(top + k, g.h.inputs)) stored[k] = load(static_cast<const Element*>(buffers.at[0]), at + k * pitch);
    Total totals[DOWN];
    slide<HEIGHT, 1>(totals, [&](int k) {
      Total term;
      widen_into(term.lane, stored[k]);
      return DIVIDES_FIRST ? term.times(g.scale) : term;
    });
#pragma unroll
    for (int r = 0; r < DOWN; ++r) sums[((band * DOWN + r) * g.box.value + i) * PACKS + pack] = totals[r];
  }

  static DEVICE void sum_row(Index item, const Buffers& buffers, const Geometry& g, const Corner& corner,
                             const Total* sums, Element* staged) {
    const Index pack = peel<PACKS>(item), x = g.runs.peel(item) * ACROSS, row = item, r = peel<DOWN>(item), band = item;
    if (band >= corner.bands) return;
    const Target target(band, buffers, g, corner);
    if (r >= target.rows) return;
    const Index first = corner.x + x - g.w.padding - corner.left, at = (row * g.box.value + first) * PACKS + pack;
    Total totals[ACROSS];
    slide<WIDTH, 1>(totals, [&](int k) { return within(first + k, g.box.value) ? sums[at + k * PACKS] : Total{}; });
#pragma unroll
    for (int k = 0; k < ACROSS; ++k) {
      const Total total = DIVIDES_FIRST ? totals[k] : totals[k].times(g.scale);
      const Element result = narrowed<T, LANES>(total.lane);
      if (STAGED) staged[(row * g.columns.value + x + k) * PACKS + pack] = result;
      else if (corner.x + x + k < g.w.outputs)
        *element(target.start, (r * g.w.outputs + x + k) * g.packs + pack) = result;
    }
  }

  static DEVICE void store_column(Index item, const Buffers& buffers, const Geometry& g, const Corner& corner,
                                  const Element* staged) {
    const Index pack = peel<PACKS>(item), x = g.columns.peel(item), band = item;
    if (band >= corner.bands || corner.x + x >= g.w.outputs) return;
    const Target target(band, buffers, g, corner);
#pragma unroll
    for (int r = 0; r < DOWN; ++r)
      if (r < target.rows)
        *element(target.start, (r * g.w.outputs + x) * g.packs + pack) =
            staged[((band * DOWN + r) * g.columns.value + x) * PACKS + pack];
  }

  static DEVICE void run(Index number, const Buffers& buffers, const Geometry& g, char* shared) {
    const Corner corner(number, g);
    Total* const sums = reinterpret_cast<Total*>(shared);
    Element* const staged = reinterpret_cast<Element*>(shared + g.staged_room);
    const Index packs = g.stack * PACKS;
    share<1>(packs * g.box.value, [&](Index item) { sum_column(item, buffers, g, corner, sums); });
    barrier();
    share<1>(packs * DOWN * g.runs.value, [&](Index item) { sum_row(item, buffers, g, corner, sums, staged); });
    if constexpr (STAGED) {
      barrier();
      share<1>(packs * g.columns.value, [&](Index item) { store_column(item, buffers, g, corner, staged); });
    }
  }
};
