// The backward of max pooling in shared memory. Each window adds its gradient to the input that it chose, so its cost
// does not grow with its area. Windows that lie far enough apart cannot choose the same input. They make up a round,
// and the rounds come in a fixed order: there is no atomic, and the result is deterministic.
#include "common/tiles.cuh"

template <class T>
struct alignas(sizeof(T) > 2 ? 2 * sizeof(T) : 4) Vote {
  T gradient;
  u16 slot;  // of the chosen input among the totals; 0 if that is in another tile
};

// In a round, a thread takes TOGETHER windows that are adjacent along the width. If that is 0, no two windows overlap,
// and there are no rounds. CHANNELS says whether several lie side by side.
template <class Index, class T, int RANK, bool CHANNELS, int TOGETHER>
struct PoolGradientTiles {
  using Total = Wide<T>;
  static constexpr int LOADS = 8;  // in flight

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
      Index stride, voters, round_pitch, voter_pitch;
    } axes[AXES];
  };

  static DEVICE constexpr bool is_spatial(int a) { return 1 <= a && a <= RANK; }

  // Adds the place of a chosen input to `slot`, and returns whether the tile has that input.
  static DEVICE bool locate(const Geometry& g, Index chosen, Index first_input, Index& slot) {
    // An input to the left of the tile seems to lie far to the right, a row higher.
    const auto from_corner = as_unsigned(chosen) - as_unsigned(first_input);
    bool inside = from_corner < as_unsigned(g.inputs);
    Index rest = Index(lesser(from_corner, as_unsigned(g.inputs)));
#pragma unroll
    for (int a = 1; a <= RANK; ++a) {
      const Index i = a == RANK ? rest : (a == 1 ? g.width : g.height).peel(rest);
      inside &= a == RANK || i < g.cuts[a].extent;
      slot += i * g.result.axes[a].pitch;
    }
    return inside;
  }

  // Loads the windows over the tile, and files the vote of each under its round. Rounds are counted from the corner
  // of the plane and not from that of the tile, so that every tile adds in the same order.
  static DEVICE void collect(const Buffers& buffers, const Geometry& g, const Tile<Index>& tile, Index first_slot,
                             Vote<T>* votes, Total* totals) {
    Index corner = 0, phases[AXES];
#pragma unroll
    for (int a = 0; a < AXES; ++a) {
      corner += tile.source[a] * g.axes[a].stride;
      if (TOGETHER && is_spatial(a)) phases[a] = as_unsigned(tile.source[a]) % as_unsigned(g.axes[a].apart.value);
    }
    const Index first_input = (tile.start[3] * g.height.value + tile.start[2]) * g.width.value + tile.start[1];
    const Index threads = (g.windows + BLOCK * LOADS - 1) / (BLOCK * LOADS) * BLOCK;
    share<1>(threads, [&](Index item) {
      T gradients[LOADS];
      Index chosen[LOADS], places[LOADS], slots[LOADS];
#pragma unroll
      for (int k = 0; k < LOADS; ++k) {
        if (k * threads >= g.windows) break;
        Index window = lesser<Index>(item + k * threads, g.windows - 1), at = corner;
        places[k] = 0, slots[k] = first_slot;
#pragma unroll
        for (int a = !CHANNELS; a < AXES; ++a) {
          if (a > RANK && a < AXES - 1) continue;
          Index i = a < AXES - 1 ? g.axes[a].windows.peel(window) : window;
          at += i * g.axes[a].stride;
          if (!is_spatial(a)) slots[k] += i * g.result.axes[a].pitch;
          if (TOGETHER && is_spatial(a)) {
            i += phases[a];
            places[k] += g.axes[a].apart.peel(i) * g.axes[a].round_pitch;
            if (i == g.axes[a].voters) i = 0;  // the first voter has no window in these rounds
          }
          places[k] += i * g.axes[a].voter_pitch;
        }
        gradients[k] = load(static_cast<const T*>(buffers.at[0]), at);
        chosen[k] = load_index<Index>(element(static_cast<const i64*>(buffers.at[1]), at));
      }
#pragma unroll
      for (int k = 0; k < LOADS; ++k) {
        if (k * threads >= g.windows) break;
        if (!locate(g, chosen[k], first_input, slots[k]) || item + k * threads >= g.windows) continue;
        if constexpr (TOGETHER) votes[places[k]] = {gradients[k], u16(slots[k])};
        else totals[slots[k]] = Total(0) + widen(gradients[k]);
      }
    });
    barrier();
  }

  // All the totals are read before any is written, so a later vote for the same input takes over the earlier sum.
  static DEVICE void count(const Vote<T>* votes, Index ballot, Total* totals) {
    Vote<T> cast[TOGETHER + !TOGETHER];
    Total sums[TOGETHER + !TOGETHER];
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
    Total* const first = g.result.template in<T, Total>(shared, tile.start) + 16;  // past slot 0, and as aligned
    share(g.bytes / 16, [&](Index k) { reinterpret_cast<Pack<u64, 2>*>(shared)[k] = {}; });
    barrier();
    collect(buffers, g, tile, Index(first - totals), votes, totals);
    if constexpr (TOGETHER > 0) {
#pragma unroll 4
      for (Index round = 0; round < g.rounds; ++round) {
        share<4>(g.voters, [&](Index voter) { count(votes + round * TOGETHER * g.ballot + voter, g.ballot, totals); });
        barrier();
      }
    }
    g.result.template store<T>(buffers.at[2], tile.start, first, [](Total total) {
      T stored;
      narrow(total, stored);
      return stored;
    });
  }
};
