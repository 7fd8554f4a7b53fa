// A split-K int4 GEMV as a shared library. It repacks the weights once, and each pass is two launches.
//
//   nvcc -shared -Xcompiler -fPIC -arch=native -I ../../include -o split.so split.cu
//   fp4bench gemv --kernel split.so
#include <cuda_fp16.h>
#include <fp4bench.h>

namespace {

constexpr int kSlice = 4096, kWarps = 8, kThreads = 256;

struct Shape {
  int64_t k, n, batch, group;
};

__host__ __device__ int64_t cdiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Makes the weights K-major, so that a warp's loads along K coalesce.
__global__ void transpose(const uint32_t* qweight, uint32_t* columns, Shape s) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x, words = s.k / 8;
  if (i < words * s.n) columns[i] = qweight[i % words * s.n + i / words];
}

// One warp per column, K slice (blockIdx.y) and batch row (blockIdx.z). It writes an f32 partial sum.
__global__ void multiply(const __half* a, const uint32_t* columns, const __half* scales,
                         const uint32_t* qzeros, float* partial, Shape s) {
  const int64_t column = blockIdx.x * kWarps + threadIdx.y;
  if (column >= s.n) return;
  const int end = min(int(s.k), int(blockIdx.y + 1) * kSlice);
  float sum = 0;
  for (int row = blockIdx.y * kSlice + threadIdx.x * 8; row < end; row += 32 * 8) {
    const uint32_t word = columns[(column * s.k + row) / 8];
    const int g = row / int(s.group), zero = qzeros[g / 8 * s.n + column] >> (g % 8 * 4) & 15;
    float eight = 0;
    for (int i = 0; i < 8; ++i)
      eight += float(a[blockIdx.z * s.k + row + i]) * (int(word >> (4 * i) & 15) - zero);
    sum += eight * float(scales[g * s.n + column]);
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
  if (threadIdx.x == 0) partial[(blockIdx.y * s.batch + blockIdx.z) * s.n + column] = sum;
}

__global__ void add_slices(const float* partial, __half* output, Shape s) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= s.batch * s.n) return;
  float sum = 0;
  for (int slice = 0; slice < cdiv(s.k, kSlice); ++slice) sum += partial[slice * s.batch * s.n + i];
  output[i] = __half(sum);
}

// Converts an argument to whichever pointer type a kernel takes.
struct Tensor {
  fp4bench_arg arg;
  template <class T>
  operator T*() const {
    return static_cast<T*>(arg.pointer);
  }
};

const char* launch_error() {
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace

const char* fp4bench_prepare(void** state, const fp4bench_arg* args, fp4bench_stream stream) {
  const Tensor qweight{args[0]}, columns{args[1]};
  const Shape s{args[2].number, args[3].number, args[4].number, args[5].number};
  transpose<<<cdiv(s.k / 8 * s.n, kThreads), kThreads, 0, stream>>>(qweight, columns, s);
  const char* error = launch_error();
  if (!error) *state = new Shape(s);
  return error;
}

const char* fp4bench_run(void* state, const fp4bench_arg* args, fp4bench_stream stream) {
  const Shape s = *static_cast<Shape*>(state);
  const Tensor a{args[0]}, columns{args[1]}, scales{args[2]}, qzeros{args[3]}, partial{args[4]},
      output{args[5]};
  const dim3 grid(cdiv(s.n, kWarps), cdiv(s.k, kSlice), s.batch);
  multiply<<<grid, dim3(32, kWarps), 0, stream>>>(a, columns, scales, qzeros, partial, s);
  add_slices<<<cdiv(s.batch * s.n, kThreads), kThreads, 0, stream>>>(partial, output, s);
  return launch_error();
}

void fp4bench_release(void* state) { delete static_cast<Shape*>(state); }
