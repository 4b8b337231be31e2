// How a thread loads one chunk, given where its V words come from. `request` only issues loads, and `assemble`
// waits for them, so that several chunks can be in flight.
#pragma once
#include "common/axis.cuh"
#include "common/memory.cuh"

template <class Index, class Word, int V>
struct Singly {
  using Pending = Pack<Word, V>;
  const Read<Index> (&reads)[V];
  const Word fill;

  DEVICE Singly(const Read<Index> (&reads)[V], Word fill) : reads(reads), fill(fill) {}

  DEVICE Pending request(const Word* input, Index period) const {
    Pending chunk;
#pragma unroll
    for (int j = 0; j < V; ++j) chunk.lane[j] = reads[j].inside ? load(input, period + reads[j].offset) : fill;
    return chunk;
  }

  DEVICE Pack<Word, V> assemble(const Pending& chunk) const { return chunk; }
};

// For 2-byte words, whose speed the number of loads limits. It loads the aligned 4 bytes around the first of
// each pair. The second is nearly always there too, or in the next pair's load.
template <class Index, class Word, int V>
struct InPairs {
  static constexpr int PAIRS = V / 2;
  struct Pending {
    u32 first[PAIRS], second[PAIRS];
  };
  Index first[PAIRS], second[PAIRS];
  bool wanted[PAIRS], apart[PAIRS];
  u32 selector[PAIRS], kept[PAIRS], fills;

  DEVICE InPairs(const Read<Index> (&reads)[V], Word fill) : fills(fill * 0x10001u) {
#pragma unroll
    for (int k = PAIRS - 1; k >= 0; --k) {
      const Read<Index> low = reads[2 * k], high = reads[2 * k + 1];
      const Index a = low.inside ? low.offset : high.offset, b = high.inside ? high.offset : a;
      wanted[k] = low.inside || high.inside;
      first[k] = wanted[k] ? a >> 1 : -1;
      second[k] = b >> 1;
      const bool together = second[k] == first[k];
      apart[k] = wanted[k] && !together && (k == PAIRS - 1 || second[k] != first[(k + 1) % PAIRS]);
      selector[k] = 0x1010 + u32(a & 1) * 0x22 + u32(b & 1) * 0x2200 + (together ? 0 : 0x4400);
      kept[k] = (low.inside ? 0xffffu : 0) | (high.inside ? 0xffff0000u : 0);
    }
  }

  DEVICE Pending request(const Word* input, Index period) const {
    const u32* words = reinterpret_cast<const u32*>(input);
    Pending loaded;
#pragma unroll
    for (int k = 0; k < PAIRS; ++k) {
      loaded.first[k] = wanted[k] ? load(words, (period >> 1) + first[k]) : 0;
      loaded.second[k] = apart[k] ? load(words, (period >> 1) + second[k]) : 0;
    }
    return loaded;
  }

  DEVICE Pack<Word, V> assemble(const Pending& loaded) const {
    u32 pairs[PAIRS];
#pragma unroll
    for (int k = 0; k < PAIRS; ++k) {
      const u32 other = apart[k] || k == PAIRS - 1 ? loaded.second[k] : loaded.first[(k + 1) % PAIRS];
      pairs[k] = (__byte_perm(loaded.first[k], other, selector[k]) & kept[k]) | (fills & ~kept[k]);
    }
    Pack<Word, V> chunk;
    memcpy(&chunk, pairs, sizeof(chunk));
    return chunk;
  }
};
