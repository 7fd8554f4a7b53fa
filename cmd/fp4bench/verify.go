package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
)

type verifyOptions struct {
	device   string
	large    bool
	variants []string
	seed     uint64
	kernels  kernelFlags
	worker   workerFlags
}

func newVerifyCommand() *cobra.Command {
	o := &verifyOptions{}
	cmd := &cobra.Command{
		Use:   "verify [WORKLOAD...]",
		Short: "Check every variant on edge cases, with no timing",
		Example: `  fp4bench verify
  fp4bench verify cast --large
  fp4bench verify --kernel mine.cu
  compute-sanitizer fp4bench verify`,
		ValidArgs: registry.Names(),
		RunE:      o.run,
	}
	addDeviceFlag(cmd, &o.device)
	addSeedFlag(cmd, &o.seed)
	cmd.Flags().BoolVar(&o.large, "large", false, "add sizes past 2^31 elements, which need a GPU with 52 GB free")
	cmd.Flags().StringSliceVar(&o.variants, "variant", nil, "check only the variants with these `names`")
	o.kernels.register(cmd.Flags())
	o.worker.register(cmd)
	return cmd
}

func (o *verifyOptions) run(cmd *cobra.Command, names []string) error {
	choice, err := device.ParseChoice(o.device)
	if err != nil {
		return err
	}
	if o.large && choice.CPU {
		return errors.New("--large needs a GPU: leave it out on the CPU")
	}
	choice.Fallback = choice.Fallback && !o.large
	kernels, err := o.kernels.read(noticesOf(cmd))
	if err != nil {
		return err
	}
	requests, err := o.requests(names, kernels)
	if err != nil {
		return err
	}
	r := runner{
		device:  choice,
		options: bench.Options{Settings: result.Settings{Seed: o.seed}, Verify: true, Required: o.variants},
		worker:  o.worker,
		render:  report.Verification,
	}
	return r.run(cmd, func(dev device.Device) ([]bench.Request, error) {
		for _, group := range userkernel.Groups(kernels) {
			requests = fitTo(group, requests, dev)
		}
		return requests, nil
	})
}

// fitTo adds the cases that a search finds within a kernel's requirements.
func fitTo(group userkernel.Group, requests []bench.Request, dev device.Device) []bench.Request {
	var own bench.Request
	known := map[string]bool{}
	for _, request := range requests {
		at := slices.IndexFunc(request.Variants, func(v workload.Variant) bool { return v.Name == group.Name() })
		if at < 0 || request.Workload.Name != group.Workload() {
			continue
		}
		own = bench.Request{Workload: request.Workload, Variants: request.Variants[at : at+1]}
		known[request.Case.String()] = true
	}
	for _, k := range group {
		for _, c := range k.SearchCases(own.Workload, dev) {
			if !known[c.String()] {
				own.Case, known[c.String()] = c, true
				requests = append(requests, own)
			}
		}
	}
	return requests
}

// workloads gives the named workloads with the user's kernels in them. No names means the kernels'
// workloads, or else all.
func (o *verifyOptions) workloads(names []string, kernels []userkernel.Kernel) (workloads []*workload.Workload, err error) {
	named := len(names) > 0
	for _, k := range kernels {
		if named && !slices.Contains(names, k.Workload()) {
			return nil, fmt.Errorf("%s states that its workload is %s: name that one too", k.Path, k.Workload())
		}
		names = append(names, k.Workload())
	}
	for _, name := range names {
		if _, err := registry.Find(name); err != nil {
			return nil, err
		}
	}
	for _, w := range registry.Workloads {
		if len(names) == 0 || slices.Contains(names, w.Name) {
			workloads = append(workloads, w)
		}
	}
	return joinOwnKernels(workloads, kernels)
}

// requests lets --variant name variants of any of the workloads.
func (o *verifyOptions) requests(names []string, kernels []userkernel.Kernel) ([]bench.Request, error) {
	workloads, err := o.workloads(names, kernels)
	if err != nil {
		return nil, err
	}
	var requests []bench.Request
	wanted := withKernels(o.variants, kernels)
	unknown := slices.Clone(wanted)
	for _, w := range workloads {
		has := func(name string) bool { return slices.Contains(w.VariantNames(), name) }
		own := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return !has(name) })
		if len(own) == 0 && len(o.variants) > 0 {
			continue
		}
		unknown = slices.DeleteFunc(unknown, has)
		selected, err := w.Select(own)
		if err != nil {
			return nil, err
		}
		for _, c := range w.EdgeCases(o.large) {
			requests = append(requests, bench.Request{Workload: w, Case: c, Variants: selected})
		}
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("these workloads have no variant %q: `fp4bench list` shows theirs", unknown[0])
	}
	return requests, nil
}
