// Programmatic dependent launch (PDL) between the kernels of a pass. These are no-ops unless the dependent
// kernel is launched with Launch.PDL.
#pragma once

// The next kernel may start once every CTA of this one has called this or exited.
__device__ inline void pdl_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits for the previous kernel to finish. It must precede any access to that kernel's data, except constants
// such as weights.
__device__ inline void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
