// Values that the threads of a block keep across barriers, and pass to each other within a warp.
#pragma once
#include "runtime/kernel.cuh"

constexpr int WARP = 32;

// The host runs a block phase by phase, and so keeps the values of all its threads.
template <class T, int MOST>
struct PerThread {
#ifdef __CUDA_ARCH__
  T own;
#else
  T own[MOST];
#endif
  int count = MOST;

  template <class Work>
  DEVICE void each(Work work) {
#ifdef __CUDA_ARCH__
    work(int(threadIdx.x), own);
#else
    for (int thread = 0; thread < count; ++thread) work(thread, own[thread]);
#endif
  }

  // Gives `work` a field of the thread in lane `source(lane)` of the same warp, as it was before any thread's work.
  template <class Value, class Source, class Work>
  DEVICE void shuffle(Value T::*field, Source source, Work work) {
#ifdef __CUDA_ARCH__
    u32 words[sizeof(Value) / 4];
    memcpy(words, &(own.*field), sizeof(Value));
#pragma unroll
    for (u32& word : words) word = __shfl_sync(~0u, word, source(int(threadIdx.x % WARP)));
    Value theirs;
    memcpy(&theirs, words, sizeof(Value));
    work(own, theirs);
#else
    for (T* warp = own; warp < own + count; warp += WARP) {
      Value before[WARP];
      for (int lane = 0; lane < WARP; ++lane) before[lane] = warp[lane].*field;
      for (int lane = 0; lane < WARP; ++lane) work(warp[lane], before[source(lane) & (WARP - 1)]);
    }
#endif
  }
};
