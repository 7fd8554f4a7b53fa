// The struct that Go shares with the gather kernel.
#pragma once

#include "../common/params.cuh"

struct GatherInputsParams {
  const uint16_t* a;
  const uint32_t* order;
  uint16_t* gathered;
  int64_t batch, k;
};
