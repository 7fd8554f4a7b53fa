// Package caseflags has the flags that choose cases and variants. A workload's command and a line of a cases file
// share them, so both parse alike.
package caseflags

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Flags say what to run, as opposed to how to time it.
type Flags struct {
	// Workload is nil for `custom`, until its file has been read.
	Workload *workload.Workload
	sizes    []string
	variants []string
	baseline string
	kernels  Kernels
}

// Register adds the workload's own flags, and those for variants and user kernels.
func (c *Flags) Register(flags *pflag.FlagSet) {
	if c.Workload == nil {
		flags.StringArrayVar(&c.sizes, "set", nil, "give a size of the file's SIZES the values `NAME=COUNT,...`; repeatable")
	} else {
		for _, flag := range c.Workload.Flags {
			usage := flag.Help()
			if flag.CPUDefault != "" {
				usage += "; on the CPU " + flag.CPUDefault
			}
			flags.String(flag.Name, flag.DefaultOn(false), usage)
		}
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
	if c.Workload.Definition != nil && len(c.kernels.precision) > 0 {
		return suite.Entry{}, fmt.Errorf("the reference of %s sets its precision, so it takes no --precision", c.Workload.Name)
	}
	kernels, err := c.kernels.Read(notice, c.Workload.Name)
	if err != nil {
		return suite.Entry{}, err
	}
	entry := suite.Entry{Baseline: c.baseline}
	if entry.Flags, err = c.given(flags, notice); err != nil {
		return suite.Entry{}, err
	}
	for _, name := range c.variants {
		entry.Variants = append(entry.Variants, strings.TrimSpace(name))
	}
	entry.Variants = suite.WithKernels(entry.Variants, kernels)
	entry.Workload, err = userkernel.Join(c.Workload.Allowing(c.kernels.Precision()), kernels)
	return entry, err
}

// given has the values of the workload's own flags that the user set. A custom workload's are its sizes.
func (c *Flags) given(flags *pflag.FlagSet, notice func(string)) (map[string]string, error) {
	given := map[string]string{}
	var sizes []string
	for _, flag := range c.Workload.Flags {
		if c.Workload.Definition != nil {
			sizes = append(sizes, flag.Name)
		} else if flags.Changed(flag.Name) {
			given[flag.Name] = flags.Lookup(flag.Name).Value.String()
		}
	}
	for _, setting := range lastDefinitions("--set", c.sizes, notice) {
		name, values, paired := strings.Cut(setting, "=")
		switch {
		case !paired || strings.Contains(values, "="):
			return nil, fmt.Errorf("--set: %q is not NAME=COUNT,...: give each size its own --set", setting)
		case !slices.Contains(sizes, name):
			return nil, fmt.Errorf("--set: %s has no size %q: choose from %s", c.Workload.Name, name, strings.Join(sizes, ", "))
		}
		given[name] = values
	}
	return given, nil
}
