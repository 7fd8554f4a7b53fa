// How a warp that loads straight into registers walks along K.
//
// Operands hold one step: they have `units`, and load(from, step). `from` has the `weights`' layout.
#pragma once

#include "unit.cuh"

// A warp's steps are first, first + stride, and so on. It has at least one.
struct Turns {
  int first, stride;
};

// Calls use(operands) on each of this warp's steps, with the next one on its way.
template <class Operands, class Source, class Use>
__device__ inline void load_ahead(const Source& from, Turns turns, Use use) {
  Operands even, odd;
  int step = turns.first;
  const auto advance = [&](Operands& now, Operands& next) {
    // One counter tracks all of a warp's loads, so waiting for `now` any later would wait for `next` too.
    now.units[0].vectors[0].x = pinned(now.units[0].vectors[0].x);
    step += turns.stride;
    if (step < from.weights.steps) next.load(from, step);
    use(now);
  };
  even.load(from, step);
#pragma unroll 1
  do {
    advance(even, odd);
    if (step >= from.weights.steps) break;
    advance(odd, even);
  } while (step < from.weights.steps);
}

// The same with nothing on its way, which leaves registers for more warps.
template <class Operands, class Source, class Use>
__device__ inline void load_in_turn(const Source& from, Turns turns, Use use) {
  int step = turns.first;
#pragma unroll 1
  do {
    Operands now;
    now.load(from, step);
    use(now);
    step += turns.stride;
  } while (step < from.weights.steps);
}
