package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// kernelFlags name the user's own kernels.
type kernelFlags struct {
	paths, includes, defines, sweeps []string
}

func (f *kernelFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.paths, "kernel", nil, "add your kernel in this `file` (.py, .cu, .ptx, .cubin or .so) as a variant; repeatable")
	flags.StringArrayVarP(&f.includes, "include", "I", nil, "look in this `folder` for a .cu kernel's headers; repeatable")
	flags.StringArrayVarP(&f.defines, "define", "D", nil, "define the macro `NAME[=VALUE]` in a .cu kernel; repeatable")
	flags.StringArrayVar(&f.sweeps, "sweep", nil, "try each of `NAME=VALUE,...` in a --kernel, and keep the fastest; repeatable")
}

func (f *kernelFlags) read(notice func(string)) (kernels []userkernel.Kernel, err error) {
	var options []string
	for _, folder := range f.includes {
		options = append(options, "-I"+folder)
	}
	for _, macro := range lastDefinitions("-D", f.defines, notice) {
		options = append(options, "-D"+macro)
	}
	kernels = make([]userkernel.Kernel, len(f.paths))
	for i, path := range f.paths {
		kernels[i], err = userkernel.Read(path, options)
		if err != nil {
			return nil, err
		}
	}
	if len(options) > 0 && !slices.ContainsFunc(kernels, func(k userkernel.Kernel) bool { return k.Options != nil }) {
		return nil, errors.New("-I and -D apply only to a --kernel that ends in .cu")
	}
	return kernels, f.addSweeps(kernels, notice)
}

// addSweeps gives each sweep to the kernels that have its name.
func (f *kernelFlags) addSweeps(kernels []userkernel.Kernel, notice func(string)) error {
	for _, text := range lastDefinitions("--sweep", f.sweeps, notice) {
		s, err := userkernel.ParseSweep(text)
		if err != nil {
			return fmt.Errorf("--sweep: %w", err)
		}
		taken := false
		for i, k := range kernels {
			swept, applies, err := k.WithSweep(s)
			if err != nil {
				return err
			}
			kernels[i], taken = swept, taken || applies
		}
		if !taken {
			return fmt.Errorf("--sweep: no --kernel has the name %s, as a macro, a parameter or in a statement", s.Name)
		}
	}
	return nil
}

// withKernels extends a --variant list, because a --kernel always runs. An empty list already means all.
func withKernels(names []string, kernels []userkernel.Kernel) []string {
	for _, k := range kernels {
		if len(names) > 0 {
			names = append(slices.Clip(names), k.Name())
		}
	}
	return names
}

func kernelsOf(requests ...bench.Request) (kernels []userkernel.Kernel) {
	for _, request := range requests {
		for _, v := range request.Variants {
			if group, ok := v.UserKernel.(userkernel.Group); ok {
				kernels = append(kernels, group...)
			}
		}
	}
	return kernels
}

// joinOwnKernels gives each workload the kernels that state it.
func joinOwnKernels(workloads []*workload.Workload, kernels []userkernel.Kernel) (joined []*workload.Workload, _ error) {
	for _, w := range workloads {
		own := slices.DeleteFunc(slices.Clone(kernels), func(k userkernel.Kernel) bool { return k.Workload() != w.Name })
		withOwn, err := userkernel.Join(w, own)
		if err != nil {
			return nil, err
		}
		joined = append(joined, withOwn)
	}
	return joined, nil
}
