// The module that every workload uses.
#include "floor.cuh"
#include "harness.cuh"
#include "synth.cuh"
