// Adjacent elements that one instruction loads or stores.
#pragma once
#include "common/memory.cuh"
#include "common/numbers.cuh"

// Narrow elements are held as whole words. Otherwise the compiler splits and joins them after each load that is
// conditional, and so waits for one load before it starts the next.
template <class T, int N>
struct Chunk {
  static constexpr int WORDS = (sizeof(T) * N + 3) / 4;
  Pack<u32, WORDS> words;

  static DEVICE Chunk of(const Pack<T, N>& elements) {
    Chunk chunk = {};
    memcpy(&chunk, &elements, sizeof(elements));
    return chunk;
  }

  static DEVICE Chunk at(const T* address) {
    if constexpr (sizeof(T) * N < 4) return {load(reinterpret_cast<const u16*>(address))};
    else return {load(reinterpret_cast<const Pack<u32, WORDS>*>(address))};
  }

  // Widens afresh each time. The compiler would rather keep the values from pass to pass, and run out of registers.
  DEVICE void widen_to(Real<T>* values) const {
    Pack<u32, WORDS> copy = words;
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(T) < 4) {
#pragma unroll
      for (u32& word : copy.lane) asm volatile("" : "+r"(word));
    }
#endif
    Pack<T, N> elements;
    memcpy(&elements, &copy, sizeof(elements));
    widen_into(values, elements);
  }

  static DEVICE void store(T* address, const Real<T>* values) {
    const Pack<T, N> elements = narrowed<T, N>(values);
#ifdef __CUDA_ARCH__
    if constexpr (WORDS == 4) {  // the compiler may split a plain store
      const Pack<u32, 4> w = of(elements).words;
      asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(w.lane[0]), "r"(w.lane[1]),
                   "r"(w.lane[2]), "r"(w.lane[3]));
      return;
    }
#endif
    *reinterpret_cast<Pack<T, N>*>(address) = elements;
  }
};

// Returns the address so many steps on. For a constant count, that is one instruction.
template <class T, class Index>
DEVICE T* stepped(T* address, int count, Index step) {
#if defined(__CUDA_ARCH__) && !defined(GEOMETRY)
  if constexpr (sizeof(Index) == 4) {
    if (count) asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(step), "r"(count * int(sizeof(T))));
    __builtin_assume(__isGlobal(address));
    return address;
  }
#endif
  return address + i64(count) * step;
}

// Returns an address that the compiler keeps, where it would work it out again for each use.
template <class T, class Index>
DEVICE T* kept(T* base, Index offset) {
  base += offset;
#ifdef __CUDA_ARCH__
  asm volatile("" : "+l"(base));
  __builtin_assume(__isGlobal(base));
#endif
  return base;
}

// Returns how many elements lie between the last multiple of N elements in memory and this one.
template <int N, class T>
DEVICE int skew_of(const T* address) { return int(reinterpret_cast<u64>(address) / sizeof(T) % N); }
