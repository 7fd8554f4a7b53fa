package caseflags

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/userkernel"
)

// Kernels holds the flags that name and configure the user's kernels.
type Kernels struct {
	paths, peers, includes, defines, sweeps, precision []string
	words                                              []string
}

// Precision has the words of --precision, once Read has run.
func (f *Kernels) Precision() []string { return f.words }

// Register adds --kernel, --peer, -I, -D, --sweep and --precision.
func (f *Kernels) Register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.paths, "kernel", nil, "add your kernel in this `file` (.py, .cu, .ptx, .cubin or .so) as a variant; repeatable")
	flags.StringSliceVar(&f.peers, "peer", nil, "add the libraries with these `names` as variants, or all; fp4bench list shows them")
	flags.StringArrayVarP(&f.includes, "include", "I", nil, "look in this `folder` for a .cu kernel's headers; repeatable")
	flags.StringArrayVarP(&f.defines, "define", "D", nil, "define the macro `NAME[=VALUE]` in a .cu kernel; repeatable")
	flags.StringArrayVar(&f.sweeps, "sweep", nil, "try each of `NAME=VALUE,...` in a --kernel, and keep the fastest; repeatable")
	flags.StringArrayVar(&f.precision, "precision", nil, "allow every kernel these `words`: "+strings.Join(userkernel.PrecisionWords, ", "))
}

// Read reads each kernel's directives, and gives it its compiler options and sweeps. The workloads' peers follow.
func (f *Kernels) Read(notice func(string), workloads ...string) (kernels []userkernel.Kernel, err error) {
	var options []string
	for _, folder := range f.includes {
		options = append(options, "-I"+folder)
	}
	for _, macro := range lastDefinitions("-D", f.defines, notice) {
		options = append(options, "-D"+macro)
	}
	if len(f.precision) > 0 {
		if f.words, err = userkernel.ParsePrecision(strings.Join(f.precision, ",")); err != nil {
			return nil, fmt.Errorf("--precision: %w", err)
		}
	}
	kernels = make([]userkernel.Kernel, len(f.paths))
	for i, path := range f.paths {
		kernels[i], err = userkernel.Read(path, options)
		if err != nil {
			return nil, err
		}
		kernels[i] = kernels[i].WithPrecision(f.words)
	}
	if len(options) > 0 && !slices.ContainsFunc(kernels, func(k userkernel.Kernel) bool { return k.Options != nil }) {
		return nil, errors.New("-I and -D apply only to a --kernel that ends in .cu")
	}
	if err := f.addSweeps(kernels, notice); err != nil {
		return nil, err
	}
	for i, name := range f.peers {
		f.peers[i] = strings.ToLower(strings.TrimSpace(name))
	}
	peers, err := userkernel.Peers(f.peers, workloads)
	if err != nil {
		return nil, err
	}
	for _, peer := range peers {
		kernels = append(kernels, peer.WithPrecision(f.words))
	}
	if slices.Contains(f.words, result.SixteenBitSums) && len(kernels) == 0 {
		return nil, errors.New("--precision 16bit-sums applies only to a --kernel")
	}
	return kernels, nil
}

// addSweeps gives each sweep to the kernels that have its name.
func (f *Kernels) addSweeps(kernels []userkernel.Kernel, notice func(string)) error {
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
			return fmt.Errorf("--sweep: no --kernel has the name %s, as a macro, a parameter or in a directive", s.Name)
		}
	}
	return nil
}
