// Kernels that work in shared memory. A block owns a tile of the result, and goes through phases: it loads the box
// of the source that the tile depends on, works on it, and stores the tile. Both tensors are dense.
#pragma once
#include "common/memory.cuh"
#include "common/numbers.cuh"

constexpr int AXES = 5;  // the channels that lie side by side, width, height, depth, and the planes

// The base of one digit of an item's number, which is below 2**15, so that one multiplication divides it.
template <class Index>
struct Radix {
  Index value, magic, shift;

  DEVICE Index peel(Index& n) const {
    const Index whole = n;
    n = whole * magic >> shift;
    return whole - n * value;
  }
};

// Takes a digit whose base is a constant off an item's number.
template <u32 BASE, class Index>
DEVICE Index peel(Index& item) {
  const Index digit = Index(as_unsigned(item) % BASE);
  item = Index(as_unsigned(item) / BASE);
  return digit;
}

// Shares `count` items out among the threads of the block. Items must not depend on each other.
template <int UNROLLED = 8, class Index, class Work>
DEVICE void share(Index count, Work work) {
#if defined(__CUDA_ARCH__) && defined(GEOMETRY)
#pragma unroll UNROLLED
  for (int first = 0; first < int(count); first += BLOCK)
    if (first + BLOCK <= int(count) || first + int(threadIdx.x) < int(count)) work(Index(first + int(threadIdx.x)));
#elif defined(__CUDA_ARCH__)
#pragma unroll 1
  for (int item = threadIdx.x; item < int(count); item += blockDim.x) work(Index(item));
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
  asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(place), "l"(from) : "memory");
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

// A place in shared memory that a loop moves on. Given a pointer, the compiler would work it out afresh in each turn.
template <class T, bool SHARED = true>
struct Cursor {
#ifdef __CUDA_ARCH__
  u32 address;

  DEVICE void point_at(const T* place) { address = u32(__cvta_generic_to_shared(place)); }
  DEVICE void advance(int elements) {
    address += elements * int(sizeof(T));
    asm("" : "+r"(address));
  }
  DEVICE T* place() const { return static_cast<T*>(__cvta_shared_to_generic(address)); }
#else
  T* address;

  void point_at(const T* place) { address = const_cast<T*>(place); }
  void advance(int elements) { address += elements; }
  T* place() const { return address; }
#endif

  // Loads whole words, or the compiler would load narrow elements one by one.
  template <int N>
  DEVICE Pack<T, N> load(int offset) const {
    if constexpr (N * sizeof(T) < 4) {
      return *reinterpret_cast<const Pack<T, N>*>(place() + offset);
    } else {
      const auto words = *reinterpret_cast<const Pack<u32, N * sizeof(T) / 4>*>(place() + offset);
      Pack<T, N> loaded;
      memcpy(&loaded, &words, sizeof(loaded));
      return loaded;
    }
  }
};

// A place in a tensor that a loop moves on.
template <class T>
struct Cursor<T, false> {
  T* address;

  DEVICE void point_at(T* place) { address = place; }
  DEVICE void advance(int elements) { address = element(address, elements); }
  DEVICE T* place() const { return address; }
};

// How one axis is cut.
template <class Index>
struct Cut {
  Divisor<Index> tiles;
  Index extent, last;                   // of a tile, and where the last one starts
  Index box, ratio, back, last_source;  // the box of a tile at `o` starts at `o * ratio / 2**16 - back`
};

// The last tile along an axis is moved back until it fits, so that all have one size. It stores some results again,
// so no result may depend on which tile works it out.
template <class Index>
struct Tile {
  Index start[AXES], source[AXES];

  DEVICE Tile(Index tile, const Cut<Index> (&cuts)[AXES]) {
#pragma unroll
    for (int a = 0; a < AXES; ++a) {
      const Cut<Index>& cut = cuts[a];
      start[a] = lesser<Index>((a < AXES - 1 ? cut.tiles.peel(tile) : tile) * cut.extent, cut.last);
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
  Index line, items;
  Radix<Index> movers;  // the threads that share a line
  struct {
    Radix<Index> lines;
    Index stride, pitch;  // in the tensor, and in shared memory
  } axes[AXES];

  DEVICE Index offset(const Index (&corner)[AXES]) const {
    Index total = corner[0];
#pragma unroll
    for (int a = 1; a < AXES; ++a) total += corner[a] * axes[a].stride;
    return total;
  }

  // Where the box starts in its room, as an array of Staged that stands for one of T.
  template <class T, class Staged = T>
  DEVICE Staged* in(char* room, const Index (&corner)[AXES]) const {
    return reinterpret_cast<Staged*>(room) + (offset(corner) & (16 / sizeof(T) - 1));
  }

  // Gives `move` each mover of each line, with the line's offsets in the tensor and in the staged box.
  template <class Move>
  DEVICE void each_line(const Index (&corner)[AXES], Move move) const {
    const Index origin = offset(corner);
    share(items, [&](Index item) {
      const Index mover = movers.peel(item);
      Index far = origin, near = 0;
#pragma unroll
      for (int a = 1; a < AXES; ++a) {
        const Index i = a < AXES - 1 ? axes[a].lines.peel(item) : item;
        far += i * axes[a].stride, near += i * axes[a].pitch;
      }
      move(mover, far, near);
    });
  }

  // Loads the whole aligned chunks that a line touches, as far as the tensor has them.
  template <class T>
  DEVICE const T* load(const void* tensor, const Index (&corner)[AXES], char* room) const {
    constexpr int V = 16 / sizeof(T);
    T* const staged = in<T>(room, corner);
    each_line(corner, [&](Index mover, Index far, Index near) {
      const T* from = element(static_cast<const T*>(tensor), far);
      const Index in_chunks = lesser<Index>(line, (elements & -V) - far);
      const Index step = movers.value * V, first = mover * V - (far & (V - 1));
      const T* chunk = element(from, first);
      Cursor<T> to;
      to.point_at(staged + near + first);
#pragma unroll 1
      for (Index k = first; k < in_chunks; k += step, chunk = element(chunk, step), to.advance(step))
        start_copy(to.place(), chunk);
#pragma unroll 1
      for (Index k = greater<Index>(in_chunks, 0) + mover; k < line; k += movers.value) staged[near + k] = from[k];
    });
    finish_copies();
    return staged;
  }

  template <class T, class Staged, class Convert>
  DEVICE void store(void* tensor, const Index (&corner)[AXES], const Staged* staged, Convert convert) const {
    constexpr int V = 16 / sizeof(T);
    each_line(corner, [&](Index mover, Index far, Index near) {
      T* to = element(static_cast<T*>(tensor), far);
      const Index head = lesser<Index>(-far & (V - 1), line), tail = (line - head) & (V - 1);
      const Index step = movers.value * V, first = head + mover * V;
      T* target = element(to, first);
      Cursor<Staged> from;
      from.point_at(staged + near + first);
#pragma unroll 1
      for (Index k = first; k < line - tail; k += step, target = element(target, step), from.advance(step)) {
        const auto given = from.template load<V>(0);
        Pack<T, V> chunk;
#pragma unroll
        for (int j = 0; j < V; ++j) chunk.lane[j] = convert(given.lane[j]);
        store_whole(target, chunk);
      }
#pragma unroll 1
      for (Index end = mover; end < head + tail; end += movers.value) {
        const Index k = end < head ? end : line - tail + end - head;
        to[k] = convert(staged[near + k]);
      }
    });
  }
};
