// The skeleton of every op that only moves elements.
//
// Each thread stores V words, 16 bytes, at a time. Finding their sources costs more than moving them, so the
// output is cut into periods: as few whole planes as make a multiple of 16 bytes. The sources repeat from one
// period to the next, so a thread finds them once, then copies the same chunk of several periods. Rows may
// have any length and alignment, and no thread takes a slower path at an edge.
#pragma once
#include "common/fetch.cuh"

template <class Index, class Map, class Word, int V, template <class, class, int> class Fetch, bool SHORT_ROWS,
          int MAX_RANK>
struct Gather {
  static constexpr int IN_FLIGHT = V == 8 ? 4 : 2;
  using Chunk = Pack<Word, V>;

  struct Geometry {
    Index workers;
    Divisor<Index> tile, phases, tiles;  // a thread is (batch of periods, tile, phase, chunk of the tile)
    Index phase_length;
    Index period, period_stride;  // in the output, and in the input
    Index periods_per_thread, whole_periods, leftover;
    u32 fill[4];
    Index rank;
    Axis<Index> axes[MAX_RANK];  // of one period, innermost first
  };

  static DEVICE Read<Index> along(const Axis<Index>& axis, Index o, Index phase) {
    return axis.mapped ? Map::read(axis, o, phase) : Read<Index>{o * axis.stride};
  }

  static DEVICE Read<Index> locate_row(const Geometry& g, Index row, Index phase) {
    Read<Index> total{0};
#pragma unroll
    for (int a = 1; a < MAX_RANK; ++a) {
      if (a >= g.rank) break;
      const Axis<Index>& axis = g.axes[a];
      const Read<Index> read = along(axis, axis.length.peel(row), Map::PHASED ? axis.block.peel(phase) : 0);
      total = {total.offset + read.offset, total.inside && read.inside};
    }
    return total;
  }

  static DEVICE void locate_by_axes(const Geometry& g, Index first, Index phase, Read<Index> (&reads)[V]) {
    const Axis<Index>& inner = g.axes[0];
    const Index inner_phase = Map::PHASED ? inner.block.peel(phase) : 0;
    Index row = first, x = inner.length.peel(row);
    Read<Index> base = locate_row(g, row, phase), next = base;
    // Unless rows are short, a chunk reaches into one more row at most.
    if (V > 1 && !SHORT_ROWS && x + V > inner.length.value) next = locate_row(g, row + 1, phase);
#pragma unroll
    for (int j = 0; j < V; ++j) {
      const Read<Index> read = along(inner, x, inner_phase);
      reads[j] = {base.offset + read.offset, !Map::FILLS || (base.inside && read.inside)};
      if (j + 1 < V && ++x == inner.length.value) {
        x = 0;
        base = SHORT_ROWS ? locate_row(g, ++row, phase) : next;
      }
    }
  }

  static DEVICE void locate(const Geometry& g, Index first, Index phase, Read<Index> (&reads)[V]) {
    if constexpr (Map::JOINT) {
#pragma unroll
      for (int j = 0; j < V; ++j) reads[j] = Map::read_jointly(g.axes, first + j);
    } else {
      locate_by_axes(g, first, phase, reads);
    }
  }

  // Copies what there is of a chunk at either end of the tensor.
  static DEVICE void copy_part(Word* output, const Word* input, Index period, const Read<Index> (&reads)[V],
                               Index count, Word fill) {
#pragma unroll
    for (int j = 0; j < V; ++j)
      if (j < count) output[j] = reads[j].inside ? input[period + reads[j].offset] : fill;
  }

  static DEVICE void run(Index thread, const Buffers& buffers, const Geometry& g) {
    // Phases read interleaved elements, so neighbouring threads take different phases and share cache lines.
    const Index within = Map::PHASED ? g.tile.peel(thread) : 0;
    const Index phase = Map::PHASED ? g.phases.peel(thread) : 0;
    const Index chunk = g.tiles.peel(thread) * (Map::PHASED ? g.tile.value : 1) + within;
    if (chunk * V >= g.period) return;
    // A phase may start anywhere. Its chunks start at the first aligned word, and its first thread copies the head.
    const Index head = Map::PHASED ? -(phase * g.phase_length) & (V - 1) : 0, first = chunk * V + head;

    Word fill;
    memcpy(&fill, g.fill, sizeof(Word));
    const Word* input = static_cast<const Word*>(buffers.at[0]);
    Word* output = static_cast<Word*>(buffers.at[1]) + phase * g.phase_length + first;
    Read<Index> reads[V];
    if (head && chunk == 0 && thread == 0) {
      locate(g, 0, phase, reads);
      copy_part(output - head, input, 0, reads, lesser(head, g.phase_length), fill);
    }
    locate(g, first, phase, reads);
    const Fetch<Index, Word, V> fetch(reads, fill);

    const Index whole =
        g.whole_periods + (first + V <= g.leftover) - (Map::PHASED && first + V > g.period + g.leftover);
    const Index begin = thread * g.periods_per_thread, end = lesser<Index>(begin + g.periods_per_thread, whole);
#pragma unroll 1
    for (Index t = begin; t < end; t += IN_FLIGHT) {
      typename Fetch<Index, Word, V>::Pending pending[IN_FLIGHT];
#pragma unroll
      for (int u = 0; u < IN_FLIGHT; ++u)
        pending[u] = fetch.request(input, lesser<Index>(t + u, end - 1) * g.period_stride);
#pragma unroll
      for (int u = 0; u < IN_FLIGHT; ++u)
        if (t + u < end) *reinterpret_cast<Chunk*>(element(output, (t + u) * g.period)) = fetch.assemble(pending[u]);
    }

    const Index last = g.whole_periods - (Map::PHASED && first >= g.leftover),
                left = g.leftover - first + (last < g.whole_periods) * g.period;
    if (0 < left && left < V && begin <= last && last < begin + g.periods_per_thread)
      copy_part(output + last * g.period, input, last * g.period_stride, reads, left, fill);
  }
};
