// Streams the inputs into the L2 cache a little before they are loaded, so that a kernel which mostly stores does not
// wait for its few loads. Blocks start in order, and most ops read their inputs in that order, so each block asks for
// the share of a later one.
#pragma once
#include "runtime/kernel.cuh"

struct ReadAhead {
  u32 blocks, lead;  // how many blocks ask, and how many blocks ahead
  u32 shares[2];     // of each input for one block, in 256ths of 16 bytes

  DEVICE void request(const Buffers& buffers) const {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x != 0 || blockIdx.x >= blocks) return;
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const u64 start = u64(blockIdx.x + lead) * shares[k];
      const u32 bytes = 16 * ((u32(start & 255) + shares[k]) >> 8);
      const char* const from = static_cast<const char*>(buffers.at[k]) + 16 * (start >> 8);
      if (bytes) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
    }
#endif
  }
};
