package main

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/run/caseflags"
	"github.com/fp4bench/fp4bench/internal/run/runner"
	"github.com/fp4bench/fp4bench/internal/userkernel/peers"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// benchmarkOptions are the flags of a workload's command, apart from the workload's own.
type benchmarkOptions struct {
	runFlags
	cases        caseflags.Flags
	preset, dump string
}

func newBenchmarkCommand(w *workload.Workload) *cobra.Command {
	o := &benchmarkOptions{cases: caseflags.Flags{Workload: w}}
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
	o.cases.Register(flags)
	for _, flag := range w.Flags {
		if len(flag.Choices) > 0 {
			complete(cmd, flag.Name, flag.Choices...)
		}
	}
	complete(cmd, "variant", w.VariantNames()...)
	complete(cmd, "baseline", w.VariantNames()...)
	completePeers(cmd, w.Name)
	if presets := slices.Sorted(maps.Keys(w.Presets)); len(presets) > 0 {
		flags.Var(choice{&o.preset, presets}, "preset", "a set of flags, which others override: "+strings.Join(presets, ", "))
		complete(cmd, "preset", presets...)
	}
	o.register(cmd)
	return cmd
}

// completePeers also hides --peer from the help of workloads that have none.
func completePeers(cmd *cobra.Command, workloads ...string) {
	names := peers.Names(workloads...)
	cmd.Flags().Lookup("peer").Hidden = len(names) == 0
	complete(cmd, "peer", append(names, peers.All)...)
}

func (o *benchmarkOptions) register(cmd *cobra.Command) {
	o.runFlags.register(cmd)
	cmd.Flags().StringVar(&o.dump, "dump", "", "for one case, write each variant's tensors into this `folder`")
}

func (o *benchmarkOptions) run(cmd *cobra.Command) error {
	if err := o.cases.ApplyPreset(cmd.Flags(), o.preset); err != nil {
		return err
	}
	entry, err := o.cases.Entry(cmd.Flags(), noticesOf(cmd))
	if err != nil {
		return err
	}
	entry.Workload = entry.Workload.AskingGPU(o.lacksFP4Cores)
	// Expanding once now refuses bad input before the slow start of a GPU.
	requests, err := entry.Requests(false)
	if err != nil {
		return err
	}
	r, err := o.newRunner(cmd)
	if err != nil {
		return err
	}
	dumps, err := runner.PrepareDump(o.dump, requests)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(append(dumps, o.out), func(path string) bool { return runner.Reads(requests, path) }) {
		if o.cases.Workload.Definition != nil {
			return errors.New("-o or --dump would overwrite the definition or a --kernel file: choose another path")
		}
		return errors.New("-o or --dump would overwrite the --input, --model or --kernel file: choose another path")
	}
	r.Options.DumpDir = o.dump
	return r.RunSelected(cmd.Context(), entry.Select)
}
