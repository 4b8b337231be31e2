// Loads and addresses. Left alone, the compiler spreads each offset over 64-bit pointer arithmetic (five
// instructions for two) and sinks loads into the branches that use them, where they wait for memory in turn.
#pragma once
#include "runtime/kernel.cuh"

template <class T>
DEVICE T* element(T* base, i64 offset) { return base + offset; }

#ifdef __CUDA_ARCH__
#if __CUDA_ARCH__ >= 800
#define PREFETCH ".L2::256B"
#else
#define PREFETCH ""  // older architectures have no such hint
#endif

template <class T>
DEVICE T* element(T* base, i32 offset) {
#ifndef GEOMETRY  // constant offsets are better left to fold into the load
  asm("" : "+r"(offset));
#endif
  return base + offset;
}

template <class T>
DEVICE T load(const T* address) {
  constexpr int SIZE = sizeof(T);
  u32 w[(SIZE + 3) / 4];
  if constexpr (SIZE == 1) asm volatile("ld.global.nc.u8 %0, [%1];" : "=r"(w[0]) : "l"(address));
  if constexpr (SIZE == 2) asm volatile("ld.global.nc" PREFETCH ".u16 %0, [%1];" : "=r"(w[0]) : "l"(address));
  if constexpr (SIZE == 4) asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(w[0]) : "l"(address));
  if constexpr (SIZE == 8) asm volatile("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(address));
#pragma unroll
  for (int k = 0; k < SIZE / 16 * 4; k += 4)
    asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[k]), "=r"(w[k + 1]), "=r"(w[k + 2]), "=r"(w[k + 3])
                 : "l"(reinterpret_cast<const u32*>(address) + k));
  T value;
  memcpy(&value, w, SIZE);
  return value;
}
#else
template <class T>
DEVICE T* element(T* base, i32 offset) { return base + offset; }

template <class T>
DEVICE T load(const T* address) { return *address; }
#endif

template <class T, class Index>
DEVICE T load(const T* base, Index offset) { return load(element(base, offset)); }

// Starts to bring what a later load will need into the L2 cache.
DEVICE void prefetch(const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// Loads an index of max pooling. Its low half is enough for a narrow Index.
template <class Index>
DEVICE Index load_index(const i64* address) { return load(reinterpret_cast<const Index*>(address)); }

// Stores with one instruction, which the compiler would otherwise split where a branch beside it stores single lanes.
template <class T, int N>
DEVICE void store_whole(T* address, const Pack<T, N>& chunk) {
  Pack<u32, 4> words;
  memcpy(&words, &chunk, 16);
  *reinterpret_cast<Pack<u32, 4>*>(address) = words;
}

// An array of one thread's own. Unlike registers, it can be indexed by data.
template <class T, int N>
struct Scratchpad {
#ifdef __CUDA_ARCH__
  DEVICE T& operator[](int k) {
    __shared__ T slots[N][BLOCK];
    return slots[k][threadIdx.x];
  }
#else
  T slots[N];
  T& operator[](int k) { return slots[k]; }
#endif
};
