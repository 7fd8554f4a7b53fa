package userkernel

import (
	"slices"
)

// Files implements workload.UserKernel.
func (g Group) Files() (files []string) {
	for _, k := range g {
		files = append(files, k.Files()...)
	}
	return files
}

// NeedsGPU implements workload.UserKernel. Only a Python kernel can run on the CPU.
func (g Group) NeedsGPU() bool {
	return slices.ContainsFunc(g, func(k Kernel) bool { return !k.IsPython() })
}

// NeedsPython implements workload.UserKernel.
func (g Group) NeedsPython() bool {
	return g[0].Definition != nil || g[0].Library.Missing == "" && slices.ContainsFunc(g, Kernel.IsPython)
}
