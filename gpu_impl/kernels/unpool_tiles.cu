// The backward of max pooling in shared memory. Each window adds its gradient to the input that it chose, so its cost
// does not grow with its area. Windows that lie far enough apart cannot choose the same input. They make up a round,
// and the rounds come in a fixed order: there is no atomic, and the result is deterministic.
#include "tile.cuh"

template <class T>
struct alignas(sizeof(T) > 2 ? 2 * sizeof(T) : 4) Vote {
  T gradient;
  u16 slot;  // of the chosen input among the totals; 0 if that is in another tile
};

// In a round, a thread takes TOGETHER windows that are adjacent along the width. It has LOADS in flight.
template <class Index, class T, int TOGETHER, int LOADS>
struct UnpoolTiles {
  using Total = Wide<T>;

  struct Geometry {
    Index workers;
    Cut<Index> cuts[AXES];
    Box<Index> result;
    Divisor<Index> width, height;
    Index inputs;                           // from the first of a tile to its last, as indices count them
    Index windows, rounds, voters, ballot;  // each of a round's TOGETHER ballots has a vote of each voter
    Index votes, bytes;                     // where the votes start, and where they end
    struct {
      Radix<Index> windows, apart;
      Index stride, round_pitch, voter_pitch;
    } axes[AXES];
  };

  // Loads the windows over the tile, and files the vote of each under its round.
  static DEVICE void collect(const Buffers& buffers, const Geometry& g, const Tile<Index>& tile, Index first_slot,
                             Vote<T>* votes) {
    Index corner = 0;
#pragma unroll
    for (int a = 0; a < AXES; ++a) corner += tile.source[a] * g.axes[a].stride;
    const Index first_input = (tile.start[3] * g.height.value + tile.start[2]) * g.width.value + tile.start[1];
    const Index threads = (g.windows + LOADS - 1) / LOADS;
    share(threads, [&](Index item) {
      T gradients[LOADS];
      Index chosen[LOADS], places[LOADS], slots[LOADS];
#pragma unroll
      for (int k = 0; k < LOADS; ++k) {
        Index window = item + k * threads, at = corner;
        if ((k + 1) * threads > g.windows) window = lesser<Index>(window, g.windows - 1);
        places[k] = 0, slots[k] = first_slot;
#pragma unroll
        for (int a = 0; a < AXES; ++a) {
          Index i = g.axes[a].windows.peel(window);
          at += i * g.axes[a].stride;
          if (a == 0 || a == AXES - 1) slots[k] += i * g.result.axes[a].pitch;
          places[k] += g.axes[a].apart.peel(i) * g.axes[a].round_pitch;
          places[k] += i * g.axes[a].voter_pitch;
        }
        gradients[k] = load(static_cast<const T*>(buffers.at[0]), at);
        chosen[k] = load_index<Index>(element(static_cast<const i64*>(buffers.at[1]), at));
      }
#pragma unroll
      for (int k = 0; k < LOADS; ++k) {
        // An input to the left of the tile seems to lie far to the right, a row higher.
        const auto from_corner = as_unsigned(chosen[k]) - as_unsigned(first_input);
        bool inside =
            from_corner < as_unsigned(g.inputs) && ((k + 1) * threads <= g.windows || item + k * threads < g.windows);
        Index rest = Index(lesser(from_corner, as_unsigned(g.inputs)));
#pragma unroll
        for (int a = 1; a < AXES - 1; ++a) {
          const bool highest = a == 3 || g.cuts[3].extent * (a == 1 ? g.cuts[2].extent : 1) == 1;
          const Index i = highest ? rest : (a == 1 ? g.width : g.height).peel(rest);
          inside &= highest || !g.cuts[a].last || i < g.cuts[a].extent;
          slots[k] += i * g.result.axes[a].pitch;
          if (highest) break;
        }
        if (inside) votes[places[k]] = {gradients[k], u16(slots[k])};
      }
    });
    barrier();
  }

  // All the totals are read before any is written, so a later vote for the same input takes over the earlier sum.
  static DEVICE void count(const Vote<T>* votes, Index ballot, Total* totals) {
    Vote<T> cast[TOGETHER];
    Total sums[TOGETHER];
#pragma unroll
    for (int k = 0; k < TOGETHER; ++k) cast[k] = votes[k * ballot];
#pragma unroll
    for (int k = 0; k < TOGETHER; ++k) sums[k] = totals[cast[k].slot];
#pragma unroll
    for (int k = 0; k < TOGETHER; ++k) {
#pragma unroll
      for (int earlier = 0; earlier < k; ++earlier)
        if (cast[earlier].slot == cast[k].slot) sums[k] = sums[earlier];
      sums[k] += widen(cast[k].gradient);
      if (cast[k].slot) totals[cast[k].slot] = sums[k];
    }
  }

  static DEVICE void run(Index number, const Buffers& buffers, const Geometry& g, char* shared) {
    const Tile<Index> tile(number, g.cuts);
    Total* totals = reinterpret_cast<Total*>(shared);
    Vote<T>* votes = reinterpret_cast<Vote<T>*>(shared + g.votes);
    const Index first_slot = 16 + g.result.template shift<T>(tile.start);  // past slot 0, and as aligned
    share(g.bytes / 16, [&](Index k) { reinterpret_cast<Pack<u64, 2>*>(shared)[k] = {}; });
    barrier();
    collect(buffers, g, tile, first_slot, votes);
#pragma unroll 4
    for (Index round = 0; round < g.rounds; ++round) {
      share(g.voters, [&](Index voter) { count(votes + round * TOGETHER * g.ballot + voter, g.ballot, totals); });
      barrier();
    }
    g.result.template store<T>(buffers.at[2], tile, totals + first_slot, [](Total total) {
      T stored;
      narrow(total, stored);
      return stored;
    });
  }
};
