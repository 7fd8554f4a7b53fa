package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// benchmarkOptions are the flags of a workload's command, apart from the workload's own.
type benchmarkOptions struct {
	runFlags
	caseFlags
	preset, dump string
}

func newBenchmarkCommand(w *workload.Workload) *cobra.Command {
	o := &benchmarkOptions{caseFlags: caseFlags{workload: w}}
	cmd := &cobra.Command{
		Use:               w.Name,
		Short:             w.Summary,
		Long:              w.Summary + ".\n\nEach variant is checked, then timed. `fp4bench list` describes them.\nA list in a shape flag makes a sweep.",
		Example:           w.Example,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	o.caseFlags.register(flags)
	for _, flag := range w.Flags {
		if len(flag.Choices) > 0 {
			complete(cmd, flag.Name, flag.Choices...)
		}
	}
	complete(cmd, "variant", w.VariantNames()...)
	complete(cmd, "baseline", w.VariantNames()...)
	if presets := slices.Sorted(maps.Keys(w.Presets)); len(presets) > 0 {
		flags.Var(choice{&o.preset, presets}, "preset", "a set of flags, which others override: "+strings.Join(presets, ", "))
		complete(cmd, "preset", presets...)
	}
	o.runFlags.register(cmd)
	flags.StringVar(&o.dump, "dump", "", "for one case, write each variant's tensors into this `folder`")
	return cmd
}

func (o *benchmarkOptions) run(cmd *cobra.Command) error {
	if err := o.applyPreset(cmd); err != nil {
		return err
	}
	entry, err := o.entry(cmd.Flags(), noticesOf(cmd))
	if err != nil {
		return err
	}
	// Bad input is refused before the slow start of a GPU.
	requests, err := entry.Requests(false)
	if err != nil {
		return err
	}
	r, err := o.newRunner(cmd)
	if err != nil {
		return err
	}
	if err := o.checkOutputs(requests); err != nil {
		return err
	}
	r.options.DumpDir, r.options.Required = o.dump, entry.Named()
	return r.run(cmd, func(dev device.Device) ([]bench.Request, error) { return entry.Requests(dev.Info().Kind == result.CPU) })
}

func (o *benchmarkOptions) applyPreset(cmd *cobra.Command) error {
	flags := cmd.Flags()
	for name, value := range o.workload.Presets[o.preset] {
		overridden := flags.Changed(name) || name == "size" && flags.Changed("input")
		if !overridden {
			if err := flags.Set(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkOutputs makes sure that --dump can be written, and that no output would replace the input.
func (o *benchmarkOptions) checkOutputs(requests []bench.Request) error {
	paths := []string{o.out}
	if o.dump != "" {
		if len(requests) > 1 {
			return fmt.Errorf("--dump takes one case, and this sweep has %d", len(requests))
		}
		if err := os.MkdirAll(o.dump, 0o777); err != nil {
			return fmt.Errorf("--dump: %w", err)
		}
		for _, variant := range requests[0].Variants {
			path := bench.DumpPath(o.dump, variant.Name)
			if err := atomicfile.Check(path); err != nil {
				return err
			}
			paths = append(paths, path)
		}
	}
	if slices.ContainsFunc(paths, func(path string) bool { return readsFile(requests[0], path) }) {
		return errors.New("-o or --dump would overwrite the --input, --model or --kernel file: choose another path")
	}
	return nil
}

func readsFile(request bench.Request, path string) bool {
	inputs := request.Case.Files()
	for _, kernel := range kernelsOf(request) {
		inputs = append(inputs, kernel.Files()...)
	}
	return slices.ContainsFunc(inputs, func(input string) bool { return sameFile(path, input) })
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
