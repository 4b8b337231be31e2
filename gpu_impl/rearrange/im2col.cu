// im2col: a Map for any call, and a kernel for channels-last images.
#include "common/gather.cuh"
#include "common/tiles.cuh"

// A window and a tap each have a column and a row, which are mapped as 1 and 2. `detail` is the stride of a window,
// or the dilation of a tap. Whether an element is padding depends on both together.
struct Unfold : PlainMap {
  static constexpr bool FILLS = true, JOINT = true;

  template <class Index, int RANK>
  static DEVICE Read<Index> read_jointly(const Axis<Index> (&axes)[RANK], Index position) {
    Index x = 0, y = 0, width = 0, height = 0, offset = 0;
#pragma unroll
    for (int a = 0; a < 6; ++a) {
      const Axis<Index>& axis = axes[a];
      const Index i = axis.length.peel(position), at = axis.mapped ? i * axis.detail - axis.before : i;
      if (axis.mapped == 1) x += at, width = axis.size;
      if (axis.mapped == 2) y += at, height = axis.size;
      offset += at * axis.stride;
    }
    const bool inside = within(x, width) && within(y, height);
    return {inside ? offset : 0, inside};
  }
};

// In the columns of a channels-last image the taps are innermost, so a gather would load from a cache line for each.
// Here neighbouring threads load neighbouring channels, and shared memory turns those round. An item is LANES channels
// of one window, and a tile is a run of items, TURNS for each thread.
template <class Index, class Word, int LANES, int HEIGHT, int WIDTH, int TURNS>
struct UnfoldTiles {
  static constexpr int TAPS = HEIGHT * WIDTH, ITEMS = BLOCK * TURNS, V = 16 / sizeof(Word);
  using Element = Pack<Word, LANES>;

  struct Side {
    Divisor<Index> windows;
    Index inputs, step, padding, dilation, stride;

    DEVICE Index first_tap(Index& item) const { return windows.peel(item) * step - padding; }
  };

  struct Geometry {
    Index workers, items;
    Divisor<Index> packs;
    Index batch_stride, pack_stride;
    Side h, w;
  };

  static DEVICE void load_taps(Element (&taps)[TAPS], Index item, const Buffers& buffers, const Geometry& g) {
    const Index pack = g.packs.peel(item), left = g.w.first_tap(item), top = g.h.first_tap(item);
    const Index plane = item * g.batch_stride + pack * g.pack_stride;
#pragma unroll
    for (int k = 0; k < TAPS; ++k) {
      const Index y = top + k / WIDTH * g.h.dilation, x = left + k % WIDTH * g.w.dilation;
      const Index at = plane + y * g.h.stride + x * g.w.stride;
      const bool inside = within(y, g.h.inputs) && within(x, g.w.inputs);
      taps[k] = inside ? load(static_cast<const Element*>(buffers.at[0]), at) : Element{};
    }
  }

  static DEVICE void run(Index number, const Buffers& buffers, const Geometry& g, char* shared) {
    const Index first = number * ITEMS;
    share<1>(Index(BLOCK), [&](Index thread) {
      Element taps[TURNS][TAPS];
#pragma unroll
      for (int t = 0; t < TURNS; ++t)
        load_taps(taps[t], lesser<Index>(first + t * BLOCK + thread, g.items - 1), buffers, g);
#pragma unroll
      for (int n = 0; n < TURNS * TAPS; ++n) {
        const int t = n / TAPS, k = n % TAPS;
        Element turned;
#pragma unroll
        for (int l = 0; l < LANES; ++l) turned.lane[l] = taps[t][(k * LANES + l) % TAPS].lane[(k * LANES + l) / TAPS];
        reinterpret_cast<Element*>(shared)[(t * BLOCK + thread) * TAPS + k] = turned;
      }
    });
    barrier();

    const Word* const staged = reinterpret_cast<const Word*>(shared);
    Word* const output = element(static_cast<Word*>(buffers.at[1]), first * TAPS * LANES);
    const Index words = lesser<Index>(ITEMS, g.items - first) * TAPS * LANES, chunks = words / V;
    share(chunks, [&](Index k) {
      reinterpret_cast<Pack<u32, 4>*>(output)[k] = reinterpret_cast<const Pack<u32, 4>*>(staged)[k];
    });
    share<1>(words % V, [&](Index k) { output[chunks * V + k] = staged[chunks * V + k]; });
  }
};
