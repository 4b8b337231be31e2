// A separable op in shared memory, as one sweep along each axis. So its cost grows with a window's side at most, and
// not with its area. A thread makes a run of adjacent outputs from the span of inputs under them, on several lines.
#pragma once
#include "tile.cuh"

template <class Index>
struct Sweep {
  Index axis, inputs, outputs;
  Index lead, trail;           // how many of the first and the last inputs of a span can lie outside the box
  Index from_step, to_step;    // along the axis, in packs of lanes
  Index room;                  // where its result goes, in bytes
  Index lines, groups;         // a thread takes every `groups`th line
  Radix<Index> abreast, runs;  // neighbouring threads take so many lines, and then the next run
  struct {
    Radix<Index> count;
    Index from, to;
  } digits[AXES - 1];  // of a line's number
  Index detail;        // the Reducer's own

  // The sweep's axis, of an array that is to stay in registers.
  DEVICE Index of(const Index (&each)[AXES]) const { return axis == 1 ? each[1] : axis == 2 ? each[2] : each[3]; }

  // Where in the box the window of output `o` of the tile starts.
  DEVICE Index window(const Tile<Index>& tile, Index o, int step, int padding) const {
    return (of(tile.start) + o) * step - padding - of(tile.source);
  }
};

// A Reducer is made for one run. It has `first`, where its span starts in the box, and maps SPAN inputs to RUN outputs.
// A sweep that writes to the `tensor` itself skips what its tile repeats: two tiles may round one output differently.
template <class Reducer, class Index, class In, class Out>
DEVICE void sweep(const Sweep<Index>& s, const Tile<Index>& tile, const Buffers& buffers, const In* from, Out* to,
                  const Box<Index>* tensor = nullptr) {
  constexpr int RUN = Reducer::RUN, SPAN = Reducer::SPAN, LANES = Reducer::LANES;
  share(s.groups * s.runs.value, [&](Index item) {
    const Index beside = s.abreast.peel(item), run = s.runs.peel(item), group = item * s.abreast.value + beside;
    const Reducer reducer(s, tile, buffers, run);
    Index places[SPAN];
#pragma unroll
    for (int k = 0; k < SPAN; ++k) {
      places[k] = reducer.first + k;
      if (k < s.lead) places[k] = greater<Index>(places[k], 0);
      if (k >= SPAN - s.trail) places[k] = lesser<Index>(places[k], s.inputs - 1);
    }
#pragma unroll 1
    for (Index turn = 0; turn < s.lines; turn += s.groups) {
      Index line = turn + group, source = 0, target = 0;
      if (s.lines % s.groups && line >= s.lines) break;
#pragma unroll
      for (int d = 0; d < AXES - 1; ++d) {
        const Index i = s.digits[d].count.peel(line);
        source += i * s.digits[d].from, target += i * s.digits[d].to;
      }
      if (tensor && tensor->repeats(tile, target * LANES, s.axis)) continue;
      Pack<In, LANES> span[SPAN];
      Pack<Out, LANES> results[RUN];
#pragma unroll
      for (int k = 0; k < SPAN; ++k)
        span[k] = reinterpret_cast<const Pack<In, LANES>*>(from)[source + places[k] * s.from_step];
      reducer(span, places, results);
#pragma unroll
      for (int r = 0; r < RUN; ++r) {
        const bool exists = (s.runs.value - 1) * RUN + r < s.outputs || run < s.runs.value - 1;
        if (exists && (!tensor || run * RUN + r >= s.of(tile.repeated)))
          reinterpret_cast<Pack<Out, LANES>*>(to)[target + (run * RUN + r) * s.to_step] = results[r];
      }
    }
  });
}

template <class Index, int SWEEPS>
struct SweptGeometry {
  Index workers;
  Cut<Index> cuts[AXES];
  Box<Index> source, result;
  Sweep<Index> sweeps[SWEEPS];

  // Where the last sweep leaves a tile that is to be stored as T.
  template <class T, class Staged>
  DEVICE Staged* last_room(const Tile<Index>& tile, char* shared) const {
    return reinterpret_cast<Staged*>(shared + sweeps[SWEEPS - 1].room) + result.template shift<T>(tile.start);
  }
};

// Does the sweeps from the Nth on. They hand each other Between, and the last one writes to `result`, which is in
// shared memory if it is STAGED.
template <class Between, bool STAGED, int N, class Reducer, class... Later, class Geometry, class Index, class In,
          class Out>
DEVICE void sweep_all(const Geometry& g, const Tile<Index>& tile, const Buffers& buffers, char* shared, const In* from,
                      Out* result) {
  if constexpr (sizeof...(Later) == 0) {
    sweep<Reducer>(g.sweeps[N], tile, buffers, from, result, STAGED ? nullptr : &g.result);
  } else {
    Between* to = reinterpret_cast<Between*>(shared + g.sweeps[N].room);
    sweep<Reducer>(g.sweeps[N], tile, buffers, from, to);
    barrier();
    sweep_all<Between, STAGED, N + 1, Later...>(g, tile, buffers, shared, to, result);
  }
}
