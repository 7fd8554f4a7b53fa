// The interface of a shared library that fp4bench races with --kernel. docs/kernels.md is its manual.
//
// All three functions are called on one thread, with the GPU's primary context current. The two that can
// fail return NULL on success, and otherwise a message that stays valid until the next call.
#ifndef FP4BENCH_H
#define FP4BENCH_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The same type as cudaStream_t and CUstream.
typedef struct CUstream_st* fp4bench_stream;

// One value of an `args` or `prepare-args` directive: a tensor in device memory, or an expression's result.
typedef union fp4bench_arg {
  void* pointer;
  int64_t number;
  float f32;  // swiglu_limit and swiglu_alpha
} fp4bench_arg;

#define FP4BENCH_EXPORT __attribute__((visibility("default")))

// Runs before a case's passes, outside the timing, with the values of `prepare-args`. It may fill
// `prepared`, and leave anything in *state for the other two functions.
FP4BENCH_EXPORT const char* fp4bench_prepare(void** state, const fp4bench_arg* args, fp4bench_stream stream);

// Enqueues one pass on the stream, with the values of `args`. The pointers change from call to call, and so
// does that of `prepared`. The work is captured into a CUDA graph, so it must not synchronise or allocate.
FP4BENCH_EXPORT const char* fp4bench_run(void* state, const fp4bench_arg* args, fp4bench_stream stream);

// Runs once for each prepare that succeeded, before the next one and when no pass is running.
// Only under a sweep are several states alive at once: one for each configuration.
FP4BENCH_EXPORT void fp4bench_release(void* state);

#ifdef __cplusplus
}
#endif

#endif
