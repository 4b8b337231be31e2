// The weighted sums of filter.cu, in shared memory. Between two sweeps, the sums stay in float32 or wider.
#include "slide.cuh"
#include "sweep.cuh"

// Each output of a run weighs TAPS adjacent inputs, from its own one of OFFSETS in the span on. The table has a row for
// each run of each tile, and `detail` says where it starts.
template <class R, int TAPS, int LANES_, int... OFFSETS>
struct Weigh {
  static constexpr int RUN = sizeof...(OFFSETS), LANES = LANES_, SPAN = (OFFSETS, ...) + TAPS;

  struct alignas(16) Row {
    R first, weight[RUN][TAPS];
  } row;
  int first;

  // The rows of a tile are interleaved, 16 bytes at a time, so that a warp reads them in few cache lines.
  template <class Index>
  DEVICE Weigh(const Sweep<Index>& s, const Tile<Index>& tile, const Buffers& buffers, Index run) {
    constexpr int PARTS = sizeof(Row) / 16;
    const auto* start = element(reinterpret_cast<const Pack<u32, 4>*>(buffers.table + s.detail),
                                s.of(tile.number) * PARTS * s.runs.value + run);
    Pack<u32, 4> parts[PARTS];
#pragma unroll
    for (int k = 0; k < PARTS; ++k) parts[k] = load(start + k * s.runs.value);
    memcpy(&row, parts, sizeof(Row));
    first = int(row.first);
  }

  template <class Index, class In, class Out>
  DEVICE void operator()(const Pack<In, LANES> (&span)[SPAN], const Index (&)[SPAN],
                         Pack<Out, LANES> (&results)[RUN]) const {
    R sums[RUN][LANES];
    const auto add_up = [&](bool careful) {
      const int offsets[] = {OFFSETS...};
      bool any_nan = false;
#pragma unroll
      for (int r = 0; r < RUN; ++r)
#pragma unroll
        for (int l = 0; l < LANES; ++l) {
          R sum = 0;
#pragma unroll
          for (int k = 0; k < TAPS; ++k)
            if (!careful || row.weight[r][k] != 0)
              sum = multiply_add(row.weight[r][k], R(widen(span[offsets[r] + k].lane[l])), sum);
          sums[r][l] = sum, any_nan |= sum != sum;
        }
      return any_nan;
    };
    // A weight of 0 only fills a row of the table up, and must not make NaN of an infinity. That is rare, so the
    // weights are only looked at once there is a NaN.
    if (__builtin_expect(add_up(false), 0)) add_up(true);
#pragma unroll
    for (int r = 0; r < RUN; ++r) results[r] = narrowed<Out>(sums[r]);
  }
};

// For windows whose taps all have the weight whose bits are in `detail`. They share their partial sums.
template <int TAPS, int STEP, int PADDING, int RUN_, int LANES_>
struct Average {
  static constexpr int RUN = RUN_, LANES = LANES_, SPAN = (RUN - 1) * STEP + TAPS;
  int first;
  float weight;

  struct Sums {
    float lane[LANES];

    DEVICE Sums then(Sums later) const {
#pragma unroll
      for (int l = 0; l < LANES; ++l) later.lane[l] += lane[l];
      return later;
    }
  };

  template <class Index>
  DEVICE Average(const Sweep<Index>& s, const Tile<Index>& tile, const Buffers&, Index run)
      : first(s.window(tile, run * RUN, STEP, PADDING)), weight(__uint_as_float(u32(s.detail))) {}

  template <class Index, class In, class Out>
  DEVICE void operator()(const Pack<In, LANES> (&span)[SPAN], const Index (&places)[SPAN],
                         Pack<Out, LANES> (&results)[RUN]) const {
    Sums sums[RUN];
    slide<TAPS, STEP>(sums, [&](int k) {
      Sums terms;
#pragma unroll
      for (int l = 0; l < LANES; ++l)
        terms.lane[l] = places[k] == first + k ? multiply_add(weight, float(widen(span[k].lane[l])), 0.0f) : 0;
      return terms;
    });
#pragma unroll
    for (int r = 0; r < RUN; ++r) results[r] = narrowed<Out>(sums[r].lane);
  }
};

// Each tensor goes through shared memory only if the kernel LOADS it, or STORES it.
template <class Index, class T, bool LOADS, bool STORES, class... Reducers>
struct FilterTiles {
  using Geometry = SweptGeometry<Index, sizeof...(Reducers)>;

  static DEVICE void run(Index number, const Buffers& buffers, const Geometry& g, char* shared) {
    const Tile<Index> tile(number, g.cuts);
    const T* source = LOADS ? g.source.template load<T>(buffers.at[0], tile.source, shared)
                            : element(static_cast<const T*>(buffers.at[0]), g.source.offset(tile.source));
    T* sums = STORES ? g.template last_room<T, T>(tile, shared)
                     : element(static_cast<T*>(buffers.at[1]), g.result.offset(tile.start));
    sweep_all<Real<T>, STORES, 0, Reducers...>(g, tile, buffers, shared, source, sums);
    if constexpr (STORES) {
      barrier();
      g.result.template store<T>(buffers.at[1], tile, sums, [](T sum) { return sum; });
    }
  }
};
