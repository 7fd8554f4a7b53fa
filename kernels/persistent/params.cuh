// moe_persistent takes Gemm8GroupedParams, whose input and output it leaves unused: its rows are
// problem.input.
#pragma once

#include "../gemm8/params.cuh"
