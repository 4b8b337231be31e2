// Running sums along rows, from either end. A team goes through its row in batches of HELD chunks for each member, and
// carries the total from one batch to the next. A chunk is LANES adjacent elements, along the row or ACROSS that many.
//
// Along a row, the members take turns chunk by chunk, so that each load is contiguous, and the team scans the totals of
// HELD turns side by side. Across rows, a member takes HELD chunks in succession, and the team scans the lanes so.
#include "formula/teams.cuh"

template <class Index, class T, int LANES, int HELD, bool ACROSS, bool MIRRORED>  // the last, if lanes count backwards
struct Scan {
  using R = Real<T>;
  static constexpr int ROWS = ACROSS ? LANES : 1, ALONG = ACROSS ? 1 : LANES, SUMS = ACROSS ? LANES : HELD;
  using Sums = Pack<R, SUMS>;
  enum { INPUT, OUTPUT = 4, CARRIES };  // the last has the running sums of the totals of each row's parts

  struct Geometry {
    Index workers;
    Teams<Index> teams;
    Index runs, length, part_length, parts, batches, direction;
    Places<Index> step, lane;
    Loops<Index> loops;
  };

  struct Thread {
    Seat seat;
    Places<Index> at;
    Index begin, length;
    Index position, left;  // of the member's first chunk in this batch, and how many chunks there are from that on
    Chunk<T, LANES> chunks[HELD];
    R carry[ROWS];
    Sums sums, before, total;  // up to and with this member, before it, and of the whole team
  };

  // The chunks of a run start at aligned addresses, and so the first and the last may reach outside it.
  static DEVICE void find_run(Thread& own, Index run, const Buffers& buffers, const Geometry& g) {
    own.at = g.loops.at(run < g.runs ? run : 0);
    own.begin = own.at.part * g.part_length, own.length = lesser(g.length - own.begin, g.part_length);
    const int skew = skew_of<ALONG>(static_cast<const T*>(buffers.at[INPUT]) + (own.at.input + own.begin));
    const Index chunks = run < g.runs ? as_unsigned(own.length + skew + ALONG - 1) / ALONG : 0;
    const Index first = own.seat.member * (ACROSS ? HELD : 1), previous = own.at.part - g.direction;
    own.position = own.begin - skew + (g.direction < 0 ? chunks - 1 - first : first) * ALONG, own.left = chunks - first;
    const R* const carries = static_cast<const R*>(buffers.at[CARRIES]);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      const Index part = (own.at.row + row * g.lane.row) * g.parts + previous;
      own.carry[row] = within(previous, g.parts) ? carries[part] : 0;
    }
  }

  static DEVICE Index chunks_to(int k, const Geometry& g) { return ACROSS ? k : k * g.teams.members; }
  static DEVICE Index moved(Index chunks, const Geometry& g) { return chunks * ALONG * g.direction; }
  static DEVICE Index along(Index position, Index step) { return ACROSS ? position * step : position; }
  static DEVICE bool is_inside(const Thread& own, Index position) { return within(position - own.begin, own.length); }

  static DEVICE Index position_of(const Thread& own, int k, const Geometry& g) {
    return own.position + moved(chunks_to(k, g), g);
  }

  static DEVICE bool is_whole(const Thread& own, Index position) {
    return ACROSS || within(position - own.begin, greater<Index>(own.length - (ALONG - 1), 0));
  }

  static DEVICE void load_batch(Thread& own, bool is_last, const Buffers& buffers, const Geometry& g) {
    const Index offset = own.at.input + along(own.position, g.step.input);
    const T* const input = kept(static_cast<const T*>(buffers.at[INPUT]), offset);
    const Index step = along(moved(chunks_to(1, g), g), g.step.input), batch = HELD * g.teams.members;
    bool is_ragged = false;
#pragma unroll
    for (int k = 0; k < HELD; ++k) {
      const bool exists = chunks_to(k, g) < own.left, whole = is_whole(own, position_of(own, k, g));
      own.chunks[k] = {};
      if (exists && whole) own.chunks[k] = Chunk<T, LANES>::at(stepped(input, k, step));
      is_ragged |= exists && !whole;
    }
    if (!is_last) {
      const T* const next = kept(input, along(moved(batch, g), g.step.input));
#pragma unroll
      for (int k = 0; k < HELD; ++k)
        if (chunks_to(k, g) < own.left - batch) prefetch(stepped(next, k, step));
    }
    if (is_ragged) {
#pragma unroll
      for (int k = 0; k < HELD; ++k) {
        if (chunks_to(k, g) >= own.left || is_whole(own, position_of(own, k, g))) continue;
        Pack<T, LANES> inside = {};
#pragma unroll
        for (int l = 0; l < LANES; ++l)
          if (is_inside(own, position_of(own, k, g) + l)) inside.lane[l] = stepped(input, k, step)[l];
        own.chunks[k] = Chunk<T, LANES>::of(inside);
      }
    }
#pragma unroll
    for (int k = 0; k < HELD; ++k) {
      R values[LANES];
      own.chunks[k].widen_to(values);
#pragma unroll
      for (int l = 0; l < LANES; ++l) {
        R& sum = own.sums.lane[ACROSS ? l : k];
        const R value = values[MIRRORED ? LANES - 1 - l : l];
        sum = (ACROSS ? k : l) ? sum + value : value;
      }
    }
  }

  static DEVICE void scan_teams(PerThread<Thread, 1024>& threads, const Teams<Index>& teams, Sums* of_warps) {
    const int width = teams.width(), steps = int(teams.steps);
#pragma unroll
    for (int step = 1; step < WARP; step *= 2)
      if (steps & step)
        threads.shuffle(&Thread::sums, [&](int lane) { return lane - step; }, [&](Thread& own, Sums theirs) {
          if ((own.seat.rank & (WARP - 1)) >= step) own.sums = own.sums + theirs;
        });
    threads.shuffle(&Thread::sums, [&](int lane) { return lane - width; }, [&](Thread& own, Sums theirs) {
      own.before = own.seat.rank & steps ? theirs : Sums{};
    });
    if (teams.span.value <= WARP) {
      threads.shuffle(&Thread::sums, [&](int lane) { return lane | steps; },
                      [](Thread& own, Sums last) { own.total = last; });
      return;
    }
    threads.each([&](int thread, Thread& own) {
      if ((thread & steps) == steps) of_warps[thread / WARP * width + (thread & (width - 1))] = own.sums;
    });
    barrier();
    threads.each([&](int thread, Thread& own) {
      const Sums* const of_team = of_warps + (thread - own.seat.rank) / WARP * width + (thread & (width - 1));
      int warp = 0;
      own.total = {};
#pragma unroll 2
      for (; warp < own.seat.rank / WARP; ++warp) own.total = own.total + of_team[warp * width];
      own.before = own.before + own.total;
#pragma unroll 2
      for (; warp < teams.warps(); ++warp) own.total = own.total + of_team[warp * width];
    });
  }

  static DEVICE void store_batch(Thread& own, const Buffers& buffers, const Geometry& g) {
    T* const output = kept(static_cast<T*>(buffers.at[OUTPUT]), own.at.output + along(own.position, g.step.output));
#pragma unroll
    for (int s = 0; s < SUMS; ++s) {
      own.before.lane[s] += own.carry[s % ROWS];
      own.carry[s % ROWS] += own.total.lane[s];
    }
#pragma unroll
    for (int k = 0; k < HELD; ++k) {
      if (chunks_to(k, g) >= own.left) break;
      const Index position = position_of(own, k, g);
      T* const place = stepped(output, k, along(moved(chunks_to(1, g), g), g.step.output));
      R values[LANES];
      own.chunks[k].widen_to(values);
#pragma unroll
      for (int l = 0; l < LANES; ++l) {
        R& value = values[MIRRORED ? LANES - 1 - l : l];
        value = own.before.lane[ACROSS ? l : k] += value;
      }
      if (is_whole(own, position)) {
        Chunk<T, LANES>::store(place, values);
      } else {
#pragma unroll
        for (int l = 0; l < LANES; ++l)
          if (is_inside(own, position + l)) narrow(values[l], place[l]);
      }
    }
    own.position += moved(HELD * g.teams.members, g), own.left -= HELD * g.teams.members;
  }

  static DEVICE void run(Index block, const Buffers& buffers, const Geometry& g, char* shared) {
    PerThread<Thread, 1024> threads;
    threads.count = int(g.teams.threads);
    if (g.parts > 1) block = g.workers - 1 - block;  // the L2 cache still has what was totalled last
    threads.each([&](int thread, Thread& own) {
      own.seat = g.teams.seat(thread);
      find_run(own, block * g.teams.per_block + own.seat.team, buffers, g);
    });
#pragma unroll 1
    for (Index batch = 0; batch < g.batches; ++batch) {
      // Batches use two halves of the shared memory by turns, and so need only one barrier each.
      const int half = int(batch & 1) * (threads.count / WARP * g.teams.width());
      threads.each([&](int, Thread& own) { load_batch(own, batch + 1 == g.batches, buffers, g); });
      scan_teams(threads, g.teams, reinterpret_cast<Sums*>(shared) + half);
      threads.each([&](int, Thread& own) { store_batch(own, buffers, g); });
    }
  }
};
