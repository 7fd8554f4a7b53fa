// Which expert an assignment is for.
#pragma once

#include "params.cuh"

// Ids may come straight from a model, so any that is out of range means no expert.
__device__ inline int expert_of(Routing routing, int assignment) {
  const int id = routing.ids[assignment];
  return id >= 0 && id < routing.experts ? id : kNone;
}
