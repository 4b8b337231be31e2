// A team is the threads that share one row: a run of elements that are reduced or scanned together.
#pragma once
#include "common/threads.cuh"
#include "common/tiles.cuh"
#include "formula/chunks.cuh"

constexpr int MOST_LOOPS = 12;

// An offset into each tensor, and the numbers of a row and of a part of it.
template <class Index>
struct Places {
  Index input, gradient, weight, bias, output, row, part;
};

// The loops that lead from one team's run to the next, innermost first.
template <class Index>
struct Loops {
  Index count;
  Places<Index> start;
  struct {
    Divisor<Index> extent;
    Places<Index> step;
  } loops[MOST_LOOPS];

  DEVICE Places<Index> at(Index number) const {
    Places<Index> sum = start;
#pragma unroll
    for (int l = 0; l < MOST_LOOPS; ++l) {
      if (l >= count) break;
      const Index i = loops[l].extent.peel(number);
      const Places<Index>& step = loops[l].step;
      sum.input += i * step.input, sum.gradient += i * step.gradient, sum.output += i * step.output;
      sum.weight += i * step.weight, sum.bias += i * step.bias, sum.row += i * step.row, sum.part += i * step.part;
    }
    return sum;
  }
};

// A thread's place in its block.
struct Seat {
  int team, member;
  int rank;  // within its group
};

// The threads of a block form groups of `span`. A group has `width` teams side by side, so that neighbouring threads
// can take neighbouring rows. The width is a power of two within a warp. So is the span, or else it is whole warps.
template <class Index>
struct Teams {
  Index threads, per_block, members, width_shift;
  Index steps, steps_between_warps;  // each bit is a distance between lanes that exchange values
  Divisor<Index> span;

  DEVICE int width() const { return 1 << width_shift; }
  DEVICE int warps() const { return int(as_unsigned(span.value) / WARP); }  // of a group

  DEVICE Seat seat(int thread) const {
    Index group = thread;
    const int rank = int(span.peel(group));
    return {(int(group) << width_shift) + (rank & (width() - 1)), rank >> width_shift, rank};
  }
};

template <class Thread, int MOST, class Value, class Combine>
DEVICE void combine_lanes(PerThread<Thread, MOST>& threads, Value Thread::*field, int steps, Combine combine) {
#pragma unroll
  for (int step = 1; step < WARP; step *= 2)
    if (steps & step)
      threads.shuffle(field, [&](int lane) { return lane ^ step; },
                      [&](Thread& own, const Value& theirs) { own.*field = combine(own.*field, theirs); });
}

// Combines a field of the members of each team, in a fixed order. All of them get the same result, since `combine` is
// commutative. It takes a slot of shared memory for each team in each warp, which is free again after the next barrier.
template <class Index, class Thread, int MOST, class Value, class Combine>
DEVICE void combine_members(PerThread<Thread, MOST>& threads, Value Thread::*field, const Teams<Index>& teams,
                            Value* slots, const Value& none, Combine combine) {
  combine_lanes(threads, field, int(teams.steps), combine);
  if (teams.span.value <= WARP) return;
  const int width = teams.width(), count = teams.warps() * width, steps = int(teams.steps_between_warps);
  threads.each([&](int thread, Thread& own) {
    if (thread % WARP < width) slots[thread / WARP * width + thread % WARP] = own.*field;
  });
  barrier();
  threads.each([&](int thread, Thread& own) {
    const Value* const of_group = slots + as_unsigned(thread - own.seat.rank) / WARP * width;
    const int first = thread & (steps | (width - 1));
    own.*field = first < count ? of_group[first] : none;
#pragma unroll 1
    for (int k = first + WARP; k < count; k += WARP) own.*field = combine(own.*field, of_group[k]);
  });
  combine_lanes(threads, field, steps, combine);
}

template <class R, int N>
DEVICE Pack<R, N> operator+(Pack<R, N> a, const Pack<R, N>& b) {
#pragma unroll
  for (int l = 0; l < N; ++l) a.lane[l] += b.lane[l];
  return a;
}

struct Plus {
  template <class Value>
  DEVICE Value operator()(const Value& a, const Value& b) const { return a + b; }
};
