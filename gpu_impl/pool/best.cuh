// Max pooling's rule: the first of equal maxima wins, and so does the last NaN.
#pragma once
#include "common/memory.cuh"
#include "common/numbers.cuh"

// The running maximum of each lane. Its rule is associative, so rows can be reduced first, then joined.
template <class Index, class T, int LANES>
struct Best {
  Wide<T> value[LANES];
  Index index[LANES];

  static DEVICE Best of(const Pack<T, LANES> tap, Index at) {
    Best best;
#pragma unroll
    for (int l = 0; l < LANES; ++l) best.value[l] = widen(tap.lane[l]), best.index[l] = at;
    return best;
  }

  DEVICE void consider(const Best& later) {
#pragma unroll
    for (int l = 0; l < LANES; ++l) {
      const bool wins = (later.value[l] > value[l]) | (later.value[l] != later.value[l]);
      value[l] = wins ? later.value[l] : value[l];
      index[l] = wins ? later.index[l] : index[l];
    }
  }

  DEVICE Best then(const Best& later) const {
    Best both = *this;
    both.consider(later);
    return both;
  }

  template <bool INDICES>
  DEVICE void store(const Buffers& buffers, Index at) const {
    Pack<T, LANES> values;
    Pack<i64, LANES> indices;
#pragma unroll
    for (int l = 0; l < LANES; ++l)
      narrow(value[l], values.lane[l]), indices.lane[l] = sizeof(Index) == 4 ? u32(index[l]) : u64(index[l]);
    *element(static_cast<Pack<T, LANES>*>(buffers.at[1]), at) = values;
    if (INDICES) *element(static_cast<Pack<i64, LANES>*>(buffers.at[2]), at) = indices;
  }
};
