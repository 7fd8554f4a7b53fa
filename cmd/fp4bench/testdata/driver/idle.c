// A libcuda.so.1 whose kernels do nothing, so that the calls around them can be tested with no GPU. It has an
// H100's attributes, and its memory is the host's. Every comparison is a kernel, so none finds a mismatch: it
// says nothing about whether a kernel is right. Its clock gives each launch 2 µs, and 1 ns for each thread.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { kOk = 0, kInvalidValue = 1, kNotFound = 500, kNotPermittedInCapture = 900 };

typedef struct {
  unsigned grid[3], block[3], shared;
} Shape;

// This starts as CUDA_KERNEL_NODE_PARAMS_v2 does. A function is its name.
typedef struct {
  char* function;
  Shape shape;
  void* unused[4];
} Node;

typedef struct {
  Node* nodes;
  size_t count;
  double ms;
} Graph;

static Graph* capturing;
static double now_ms;

int cuLaunchKernelEx(const Shape* shape, char* function) {
  double threads = 1;
  for (int i = 0; i < 3; ++i) threads *= (double)shape->grid[i] * shape->block[i];
  if (threads == 0) return kInvalidValue;
  if (capturing) {
    capturing->nodes = realloc(capturing->nodes, ++capturing->count * sizeof(Node));
    capturing->nodes[capturing->count - 1] = (Node){.function = function, .shape = *shape};
    capturing->ms += 2e-3 + threads * 1e-6;
  }
  return kOk;
}

int cuStreamBeginCapture_v2(void) {
  capturing = calloc(1, sizeof(Graph));
  return kOk;
}
int cuStreamEndCapture(void* stream, Graph** graph) {
  *graph = capturing;
  capturing = NULL;
  return kOk;
}
int cuCtxSynchronize(void) { return capturing ? kNotPermittedInCapture : kOk; }
int cuStreamSynchronize(void) { return cuCtxSynchronize(); }
int cuGraphInstantiateWithFlags(Graph** replay, Graph* graph) {
  *replay = graph;
  return kOk;
}
int cuGraphLaunch(Graph* replay) {
  now_ms += replay->ms;
  return kOk;
}
int cuGraphNodeGetType(Node* node, int* type) {
  *type = 0;
  return kOk;
}
int cuGraphKernelNodeGetParams_v2(Node* node, Node* params) {
  *params = *node;
  return kOk;
}

int cuGraphGetNodes(Graph* graph, Node** nodes, size_t* count) {
  for (size_t i = 0; nodes && i < graph->count; ++i) nodes[i] = &graph->nodes[i];
  *count = graph->count;
  return kOk;
}

int cuEventCreate(double** event) {
  *event = malloc(sizeof(double));
  return kOk;
}
int cuEventRecord(double* event) {
  *event = now_ms;
  return kOk;
}
int cuEventElapsedTime(float* ms, double* start, double* stop) {
  *ms = *stop - *start;
  return kOk;
}

int cuEventElapsedTime_v2(float* ms, double* start, double* stop) {
  return cuEventElapsedTime(ms, start, stop);
}

int cuModuleGetFunction(char** function, void* module, const char* name) {
  *function = strdup(name);
  return kOk;
}
int cuFuncGetName(char** name, char* function) {
  *name = function;
  return kOk;
}

int cuFuncGetAttribute(int* value, int attribute) {
  enum { kRegisters = 4 };
  *value = attribute == kRegisters ? 64 : 0;
  return kOk;
}

int cuOccupancyMaxActiveClusters(int* clusters) {
  *clusters = 16;
  return kOk;
}

int cuModuleGetGlobal_v2(const int** address) {
  static const int arch = 900;
  *address = &arch;
  return kOk;
}

int cuDeviceGetAttribute(int* value, int attribute) {
  // The L2 is small, so that few copies rotate.
  static const int h100[256] = {[16] = 132,    [38] = 1 << 20, [39] = 2048, [75] = 9,
                                [81] = 233472, [97] = 232448,  [106] = 32,  [111] = 1024};
  *value = h100[attribute];
  return kOk;
}

int cuDriverGetVersion(int* version) {
  *version = 13000;
  return kOk;
}
int cuDeviceGetCount(int* count) {
  *count = 1;
  return kOk;
}
int cuDeviceGetName(char* name) {
  strcpy(name, "Idle GPU");
  return kOk;
}
int cuDeviceTotalMem_v2(size_t* bytes) {
  *bytes = 4L << 30;
  return kOk;
}
int cuMemGetInfo_v2(size_t* available, size_t* total) {
  *available = *total = 4L << 30;
  return kOk;
}
int cuGetErrorString(int code, const char** text) {
  *text = "the idle driver refuses";
  return kOk;
}
int cuMemGetAddressRange_v2(void) { return kNotFound; }
int cuGetExportTable(void) { return kNotFound; }  // NVRTC asks

int cuMemAlloc_v2(void** memory, size_t bytes) {
  *memory = calloc(1, bytes);
  return bytes ? kOk : kInvalidValue;
}
int cuMemFree_v2(void* memory) {
  free(memory);
  return kOk;
}
int cuMemHostAlloc(void** memory, size_t bytes) { return cuMemAlloc_v2(memory, bytes); }
int cuMemHostGetDevicePointer_v2(void** on_device, void* host) {
  *on_device = host;
  return kOk;
}
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes) {
  memcpy(to, from, bytes);
  return kOk;
}
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  memcpy(to, from, bytes);
  return kOk;
}

#define DOES_NOTHING(name) \
  int name(void) { return kOk; }

DOES_NOTHING(cuInit)
DOES_NOTHING(cuDeviceGetUuid)
DOES_NOTHING(cuDeviceGetUuid_v2)
DOES_NOTHING(cuDevicePrimaryCtxRetain)
DOES_NOTHING(cuDevicePrimaryCtxReset_v2)
DOES_NOTHING(cuCtxSetCurrent)
DOES_NOTHING(cuCtxResetPersistingL2Cache)
DOES_NOTHING(cuMemcpyDtoDAsync_v2)
DOES_NOTHING(cuMemsetD8Async)
DOES_NOTHING(cuModuleLoadData)
DOES_NOTHING(cuModuleLoadDataEx)
DOES_NOTHING(cuKernelGetFunction)
DOES_NOTHING(cuFuncSetAttribute)
DOES_NOTHING(cuOccupancyMaxActiveBlocksPerMultiprocessor)
DOES_NOTHING(cuTensorMapEncodeTiled)
DOES_NOTHING(cuStreamCreate)
DOES_NOTHING(cuGraphUpload)
DOES_NOTHING(cuGraphDestroy)
DOES_NOTHING(cuGraphExecDestroy)
DOES_NOTHING(cuGraphKernelNodeGetAttribute)
DOES_NOTHING(cuGraphKernelNodeSetAttribute)
DOES_NOTHING(cuProfilerStart)
DOES_NOTHING(cuProfilerStop)
