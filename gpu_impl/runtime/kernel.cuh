// Shared by every kernel. A kernel is a struct with a `Geometry`, which its launcher fills field by field,
// and a `run` for one worker: a thread, or a block that owns a tile (see tiles.cuh). No worker waits for another, so
// the host can run them one after the other.
#pragma once

#ifdef __CUDACC__
#define DEVICE __device__ __forceinline__
#else
#include "runtime/host_shim.h"
#endif

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

struct Buffers {
  void* at[7];        // the inputs, then the results
  const char* table;  // what the launcher worked out beforehand
};

// N adjacent elements, moved by one instruction of up to 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T lane[N];
};

template <class T> DEVICE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> DEVICE T greater(T a, T b) { return a > b ? a : b; }
template <class T> DEVICE T clamp(T x, T low, T high) { return lesser(greater(x, low), high); }

DEVICE u32 as_unsigned(i32 n) { return n; }
DEVICE u64 as_unsigned(i64 n) { return n; }
template <class Index> DEVICE bool within(Index i, Index count) { return as_unsigned(i) < as_unsigned(count); }
DEVICE u32 high_half(i32 a, i32 b) { return __umulhi(u32(a), u32(b)); }
DEVICE u64 high_half(i64 a, i64 b) { return __umul64hi(u64(a), u64(b)); }

// Division of a non-negative number by multiplication (Granlund and Montgomery, 1994).
template <class Index>
struct Divisor {
  Index value, magic, shift;

#ifdef GEOMETRY
  DEVICE Index quotient(Index n) const { return Index(as_unsigned(n) / as_unsigned(value)); }  // by a constant
#else
  DEVICE Index quotient(Index n) const { return Index((high_half(n, magic) + n) >> u32(shift)); }
#endif

  // Takes the lowest digit off a mixed-radix number.
  DEVICE Index peel(Index& n) const {
    const Index whole = n;
    n = quotient(whole);
    return whole - n * value;
  }
};
