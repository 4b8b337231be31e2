// Max pooling in shared memory, for undilated windows. The width is swept first and the depth last, which keeps the
// rule that the first of equal maxima wins, and the last NaN.
#include "best.cuh"
#include "slide.cuh"
#include "sweep.cuh"

// A maximum between two sweeps. Its Place is its index, less that of the box's corner.
template <class T, class Place>
struct alignas(2 * (sizeof(T) > sizeof(Place) ? sizeof(T) : sizeof(Place))) Placed {
  T value;
  Place place;
};

template <class T> DEVICE T value_of(T plain) { return plain; }
template <class T> DEVICE int place_of(T) { return 0; }
template <class T> DEVICE void put(Wide<T> value, int, T& plain) { narrow(value, plain); }
template <class T, class Place> DEVICE T value_of(Placed<T, Place> placed) { return placed.value; }
template <class T, class Place> DEVICE int place_of(Placed<T, Place> placed) { return placed.place; }
template <class T, class Place> DEVICE void put(Wide<T> value, int place, Placed<T, Place>& placed) {
  narrow(value, placed.value), placed.place = Place(place);
}

// `detail` is what a step along the axis adds to an index. A tap in the padding is clamped onto the edge: seeing an
// element twice changes nothing.
template <class T, int TAPS, int STEP, int PADDING, int RUN_, int LANES_>
struct Maximize {
  static constexpr int RUN = RUN_, LANES = LANES_, SPAN = (RUN - 1) * STEP + TAPS;
  using Running = Best<int, T, LANES>;
  int first, weight;

  template <class Index>
  DEVICE Maximize(const Sweep<Index>& s, const Tile<Index>& tile, const Buffers&, Index run)
      : first(s.window(tile, run * RUN, STEP, PADDING)), weight(s.detail) {}

  template <class Index, class In, class Out>
  DEVICE void operator()(const Pack<In, LANES> (&span)[SPAN], const Index (&places)[SPAN],
                         Pack<Out, LANES> (&results)[RUN]) const {
    Running best[RUN];
    slide<TAPS, STEP>(best, [&](int k) {
      Running tap;
#pragma unroll
      for (int l = 0; l < LANES; ++l)
        tap.value[l] = widen(value_of(span[k].lane[l])),
        tap.index[l] = place_of(span[k].lane[l]) + int(places[k]) * weight;
      return tap;
    });
#pragma unroll
    for (int r = 0; r < RUN; ++r)
#pragma unroll
      for (int l = 0; l < LANES; ++l) put(best[r].value[l], best[r].index[l], results[r].lane[l]);
  }
};

// Found is Placed, or T itself if no indices are wanted.
template <class Index, class T, class Found, class... Maximizes>
struct PoolTiles {
  struct Geometry : SweptGeometry<Index, sizeof...(Maximizes)> {
    Box<Index> indices;
    Index width, area;
  };

  static DEVICE void run(Index number, const Buffers& buffers, const Geometry& g, char* shared) {
    const Tile<Index> tile(number, g.cuts);
    const T* source = g.source.template load<T>(buffers.at[0], tile.source, shared);
    Found* maxima = g.template last_room<T, Found>(tile, shared);
    sweep_all<Found, true, 0, Maximizes...>(g, tile, buffers, shared, source, maxima);
    barrier();
    g.result.template store<T>(buffers.at[1], tile, maxima, [](Found found) { return value_of(found); });
    if constexpr (sizeof(Found) > sizeof(T)) {
      const Index corner = tile.source[3] * g.area + tile.source[2] * g.width + tile.source[1];
      g.indices.template store<u64>(buffers.at[2], tile, maxima,
                                    [&](Found found) { return as_unsigned(corner) + u32(found.place); });
    }
  }
};
