// The GPU version of internal/workload/check's comparison.
#pragma once

#include "../common/mismatches.cuh"
#include "numbers.cuh"

template <class T>
__global__ void reference_compare(const ReferenceCompareParams p) {
  ThreadMismatches found;
  double error_power = 0, signal_power = 0, error_along_signal = 0, most_used = 0, most_lacking = 0;
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads()) {
    const int64_t index = p.first + i;
    const Expected e = p.expected[i];
    const double got = float(piece<T>(p.outputs, index / p.piece_elements)[index % p.piece_elements]);
    const double want = p.exact ? float(T(static_cast<float>(e.value))) : e.value;
    const double allowed = p.exact ? 0 : p.of_value * fabs(want) + p.of_norm * e.norm + p.absolute + e.slack;
    const double error = got - want, miss = fabs(error);
    if (miss > allowed || isnan(miss)) {
      found.add(index);
      most_lacking = fmax(most_lacking, (miss - allowed) / e.norm);
    } else if (miss > 0) {
      most_used = fmax(most_used, miss / allowed);
    }
    error_power += error * error;
    signal_power += want * want;
    error_along_signal += error * want;
  }
  found.report(p.mismatches);
  add_to(p.figures + kErrorPower, error_power);
  add_to(p.figures + kSignalPower, signal_power);
  add_to(p.figures + kErrorAlongSignal, error_along_signal);
  raise_to(p.figures + kMostUsed, most_used);
  raise_to(p.figures + kMostLacking, most_lacking);
}
