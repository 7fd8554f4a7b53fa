package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/variants/moe"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// layerWorkloads are those that run a model's layers.
var layerWorkloads = []*workload.Workload{gemv.Workload, moe.Workload}

func layerVariantNames(workloads []*workload.Workload) (names []string) {
	for _, w := range workloads {
		names = append(names, w.VariantNames()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// joinLayerKernels refuses a kernel of a workload that runs no layer.
func joinLayerKernels(kernels []userkernel.Kernel) ([]*workload.Workload, error) {
	for _, k := range kernels {
		if !slices.ContainsFunc(layerWorkloads, func(w *workload.Workload) bool { return w.Name == k.Workload() }) {
			return nil, fmt.Errorf("%s states that its workload is %s, not gemv or moe", k.Path, k.Workload())
		}
	}
	return joinOwnKernels(layerWorkloads, kernels)
}

// requests also lists the variants that the user named.
func (o *modelOptions) requests(cmd *cobra.Command, m *model.Model) (requests []bench.Request, named []string, _ error) {
	kernels, err := o.kernels.read(noticesOf(cmd))
	if err != nil {
		return nil, nil, err
	}
	workloads, err := joinLayerKernels(kernels)
	if err != nil {
		return nil, nil, err
	}
	named = o.namedVariants(kernels)
	known := layerVariantNames(workloads)
	if i := slices.IndexFunc(named, func(name string) bool { return !slices.Contains(known, name) }); i >= 0 {
		return nil, nil, fmt.Errorf("gemv and moe have no variant %q: choose from %s", named[i], strings.Join(known, ", "))
	}
	cases, err := gemv.ModelCases(m, sweep.NewValues(gemv.Workload.Flags, givenSweepFlags(cmd, gemv.ModelFlags), false), moe.TakeExperts)
	if err != nil {
		return nil, nil, err
	}
	raced := named
	if len(o.variants) == 0 {
		raced = known
	} else if slices.ContainsFunc(cases, func(c sweep.Case) bool { return c.Workload != "" }) {
		raced = append(slices.Clip(named), result.StandIn)
	}
	for _, c := range cases {
		own := slices.IndexFunc(workloads, func(w *workload.Workload) bool { return w.Name == cmp.Or(c.Workload, gemv.Workload.Name) })
		requests = append(requests, o.layerRequest(workloads[own], c, raced))
	}
	return requests, named, checkEachRuns(m, named, requests)
}

func (o *modelOptions) namedVariants(kernels []userkernel.Kernel) (named []string) {
	for _, name := range o.variants {
		named = append(named, strings.TrimSpace(name))
	}
	for _, k := range kernels {
		named = append(named, k.Name())
	}
	if o.baseline != "" {
		named = append(named, o.baseline)
	}
	return named
}

// layerRequest has those of the raced variants that the layer's workload has.
func (o *modelOptions) layerRequest(w *workload.Workload, c sweep.Case, raced []string) bench.Request {
	request := bench.Request{Workload: w, Case: c}
	if only := gemv.OnlyVariant(c); only != "" {
		raced = []string{only}
	}
	for _, v := range w.Variants {
		if !slices.Contains(raced, v.Name) {
			continue
		}
		request.Variants = append(request.Variants, v)
		if v.Name == o.baseline {
			request.Baseline = v.Name
		}
	}
	return request
}

func checkEachRuns(m *model.Model, named []string, requests []bench.Request) error {
	for _, name := range named {
		runsIt := func(r bench.Request) bool {
			return slices.ContainsFunc(r.Variants, func(v workload.Variant) bool { return v.Name == name })
		}
		if !slices.ContainsFunc(requests, runsIt) {
			return fmt.Errorf("%s has no layer that %s runs: moe takes only quantised experts, and only dense takes 16 bits; "+
				"choose a format with --weights", m.Name, name)
		}
	}
	return nil
}
