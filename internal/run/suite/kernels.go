package suite

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// WithKernels adds the kernels to a --variant list, because a --kernel always runs. An empty list already means all.
func WithKernels(names []string, kernels []userkernel.Kernel) []string {
	for _, k := range kernels {
		if len(names) > 0 {
			names = append(slices.Clip(names), k.Name())
		}
	}
	return names
}

// JoinKernels adds each kernel, as a variant, to the workload that its directive names. The built-in variants may use the precision.
func JoinKernels(workloads []*workload.Workload, kernels []userkernel.Kernel, precision []string) (joined []*workload.Workload, _ error) {
	for _, w := range workloads {
		own := slices.DeleteFunc(slices.Clone(kernels), func(k userkernel.Kernel) bool { return k.Workload() != w.Name })
		withOwn, err := userkernel.Join(w.Allowing(precision), own)
		if err != nil {
			return nil, err
		}
		joined = append(joined, withOwn)
	}
	return joined, nil
}
