// Package caseflags has the flags that choose cases and variants. A workload's command and a line of a cases file
// share them, so both parse alike.
package caseflags

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Flags say what to run, as opposed to how to time it.
type Flags struct {
	Workload *workload.Workload
	variants []string
	baseline string
	kernels  Kernels
}

// Register adds the workload's own flags, and those for variants and user kernels.
func (c *Flags) Register(flags *pflag.FlagSet) {
	for _, flag := range c.Workload.Flags {
		usage := flag.Help()
		if flag.CPUDefault != "" {
			usage += "; on the CPU " + flag.CPUDefault
		}
		flags.String(flag.Name, flag.DefaultOn(false), usage)
	}
	flags.StringSliceVar(&c.variants, "variant", nil, "run only the variants with these `names`")
	flags.StringVar(&c.baseline, "baseline", "", "the `variant` that speedups refer to (default: the first that runs)")
	c.kernels.Register(flags)
}

// ApplyPreset sets the flags of one of the workload's presets, except those that the user set.
func (c *Flags) ApplyPreset(flags *pflag.FlagSet, preset string) error {
	for name, value := range c.Workload.Presets[preset] {
		overridden := flags.Changed(name) || name == "size" && flags.Changed("input")
		if !overridden {
			if err := flags.Set(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// Entry reads the user's kernels, and returns what the parsed flags ask for.
func (c *Flags) Entry(flags *pflag.FlagSet, notice func(string)) (suite.Entry, error) {
	if c.Workload.Exact && len(c.kernels.precision) > 0 {
		return suite.Entry{}, fmt.Errorf("%s is checked bit for bit, so it takes no --precision", c.Workload.Name)
	}
	kernels, err := c.kernels.Read(notice)
	if err != nil {
		return suite.Entry{}, err
	}
	entry := suite.Entry{Flags: map[string]string{}, Baseline: c.baseline}
	for _, flag := range c.Workload.Flags {
		if flags.Changed(flag.Name) {
			entry.Flags[flag.Name] = flags.Lookup(flag.Name).Value.String()
		}
	}
	for _, name := range c.variants {
		entry.Variants = append(entry.Variants, strings.TrimSpace(name))
	}
	entry.Variants = suite.WithKernels(entry.Variants, kernels)
	entry.Workload, err = userkernel.Join(c.Workload.Allowing(c.kernels.Precision()), kernels)
	return entry, err
}
