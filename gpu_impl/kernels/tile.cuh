// Kernels that work in shared memory. A block owns a tile of the result, and goes through phases: it loads the box
// of the source that the tile depends on, works on it, and stores the tile. Both tensors are dense.
#pragma once
#include "memory.cuh"
#include "numbers.cuh"

constexpr int AXES = 5;  // the channels that lie side by side, width, height, depth, and the planes

// The base of one digit of an item's number, which is below 2**15, so that one multiplication divides it. The highest
// digit has a `magic` of 0, and so is all that is left.
template <class Index>
struct Radix {
  Index value, magic, shift;

  DEVICE Index peel(Index& n) const {
    const Index whole = n;
    n = whole * magic >> shift;
    return whole - n * value;
  }
};

// Shares `count` items out among the threads of the block. Items must not depend on each other.
template <class Index, class Work>
DEVICE void share(Index count, Work work) {
#ifdef __CUDA_ARCH__
#pragma unroll
  for (int first = 0; first < int(count); first += BLOCK)
    if (first + BLOCK <= int(count) || first + int(threadIdx.x) < int(count)) work(Index(first + int(threadIdx.x)));
#else
  for (Index item = 0; item < count; ++item) work(item);
#endif
}

// Ends a phase. The host does all the items of one before it starts the next, and so has nothing to wait for.
DEVICE void barrier() {
#ifdef __CUDA_ARCH__
  __syncthreads();
#endif
}

// Starts to copy 16 bytes to shared memory.
DEVICE void start_copy(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  const u32 place = u32(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(from) : "memory");
#else
  *static_cast<Pack<u64, 2>*>(to) = *static_cast<const Pack<u64, 2>*>(from);
#endif
}

DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  barrier();
}

// How one axis is cut.
template <class Index>
struct Cut {
  Divisor<Index> tiles;
  Index extent, last;              // of a tile, and where the last one starts
  Index ratio, back, last_source;  // the box of a tile at `o` starts at `o * ratio / 2**16 - back`
};

// The last tile along an axis is moved back until it fits, so that all have one size. It skips what it repeats.
template <class Index>
struct Tile {
  Index number[AXES], start[AXES], repeated[AXES], source[AXES];

  DEVICE Tile(Index tile, const Cut<Index> (&cuts)[AXES]) {
#pragma unroll
    for (int a = 0; a < AXES; ++a) {
      const Cut<Index>& cut = cuts[a];
      number[a] = cut.tiles.peel(tile);
      // Known when the sizes are compiled in, and then all that deals with repeats folds away.
      const bool even = cut.tiles.value * cut.extent == cut.last + cut.extent;
      start[a] = even ? number[a] * cut.extent : lesser<Index>(number[a] * cut.extent, cut.last);
      repeated[a] = number[a] * cut.extent - start[a];
      const Index scaled = Index(i64(start[a]) * cut.ratio >> 16);
      source[a] = a == 0 || a == AXES - 1 ? start[a] : clamp<Index>(scaled - cut.back, 0, cut.last_source);
    }
  }
};

// A box of a tensor, as lines that are contiguous in it. In shared memory, each line has the alignment that it has
// in the tensor, so 16 bytes move at a time whatever the sizes are.
template <class Index>
struct Box {
  Index elements;  // of the whole tensor
  Index grain;     // every line starts at a multiple of this
  Index line, line_axis, all_chunks;
  Radix<Index> chunks;  // of a line
  struct {
    Radix<Index> lines;
    Index stride, pitch;  // in the tensor, and in shared memory
  } axes[AXES];

  DEVICE Index offset(const Index (&corner)[AXES]) const {
    Index total = 0;
#pragma unroll
    for (int a = 0; a < AXES; ++a) total += corner[a] * axes[a].stride;
    return total;
  }

  // Whether an earlier tile has the element at this offset from the corner too, along any spatial axis but one.
  DEVICE bool repeats(const Tile<Index>& tile, Index offset, Index ignored) const {
    bool found = false;
#pragma unroll
    for (int a = 1; a < AXES - 1; ++a)
      if (a != ignored && tile.repeated[a])
        found |= as_unsigned(offset) % as_unsigned(axes[a + 1].stride) < as_unsigned(tile.repeated[a] * axes[a].stride);
    return found;
  }

  // How far the box starts from an aligned place, in the tensor and so in its room.
  template <class T>
  DEVICE Index shift(const Index (&corner)[AXES]) const { return offset(corner) & (16 / sizeof(T) - 1) & -grain; }

  // Gives `move` each aligned chunk of V elements: its offsets in the tensor and from the start of the box in shared
  // memory, and the range of its elements that belong to the box.
  template <int V, class Move>
  DEVICE void each_chunk(const Index (&corner)[AXES], const Index (&skipped)[AXES], Move move) const {
    const Index origin = offset(corner);
    share(all_chunks, [&](Index item) {
      const Index chunk = chunks.peel(item);
      Index far = origin, near = 0, begin = 0;
      bool wanted = true;
#pragma unroll
      for (int a = 0; a < AXES; ++a) {
        const Index i = axes[a].lines.peel(item);
        far += i * axes[a].stride, near += i * axes[a].pitch;
        if (a == line_axis) begin = skipped[a] * axes[a].stride;
        if (a > line_axis) wanted &= i >= skipped[a];
      }
      const Index along = chunk * V - (far & (V - 1) & -grain);
      if (wanted && (grain >= V || along < line) && (!begin || along + V > begin))
        move(far + along, near + along, begin - along, line - along);
    });
  }

  template <class T>
  DEVICE const T* load(const void* tensor, const Index (&corner)[AXES], char* room) const {
    constexpr int V = 16 / sizeof(T);
    T* staged = reinterpret_cast<T*>(room) + shift<T>(corner);
    each_chunk<V>(corner, {}, [&](Index far, Index near, Index, Index) {
      const T* from = element(static_cast<const T*>(tensor), far);
      if (elements % V == 0 || far + V <= elements) return start_copy(staged + near, from);
#pragma unroll 1
      for (Index j = 0; j < elements % V; ++j) staged[near + j] = from[j];  // the end of the tensor
    });
    finish_copies();
    return staged;
  }

  template <class T, class Staged, class Convert>
  DEVICE void store(void* tensor, const Tile<Index>& tile, const Staged* staged, Convert convert) const {
    constexpr int V = 16 / sizeof(T);
    each_chunk<V>(tile.start, tile.repeated, [&](Index far, Index near, Index begin, Index end) {
      const auto given = *reinterpret_cast<const Pack<Staged, V>*>(staged + near);
      Pack<T, V> chunk;
#pragma unroll
      for (int j = 0; j < V; ++j) chunk.lane[j] = convert(given.lane[j]);
      T* target = element(static_cast<T*>(tensor), far);
      if (grain >= V || (begin <= 0 && end >= V)) return store_whole(target, chunk);
#pragma unroll
      for (int j = 0; j < V; ++j)
        if (begin <= (j & -grain) && (j & -grain) < end) target[j] = chunk.lane[j];
    });
  }
};
