// Package verify chooses the cases that `fp4bench verify` checks: each workload's edge cases, and more that a
// search finds for each user kernel.
package verify

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Options say what to check.
type Options struct {
	// Workloads names those to check. None means the kernels' workloads, or all if there is no kernel.
	Workloads []string
	// Custom has the custom workloads among those named.
	Custom []*workload.Workload
	// Variants narrows the check to these and the kernels. Each may be of any of the workloads.
	Variants []string
	Kernels  []userkernel.Kernel
	// Precision is what the built-in variants may use.
	Precision []string
	// Large adds the cases past 2^31 elements.
	Large bool
	// Shard is the part to check. The zero value checks all cases.
	Shard result.Shard
}

// Plan is a validated Options, with the cases that depend on no device.
type Plan struct {
	options   Options
	edgeCases []bench.Request
}

// NewPlan refuses unknown workloads and variants. It needs no device, so bad input fails before a GPU starts.
func NewPlan(o Options) (*Plan, error) {
	edgeCases, err := o.edgeCases()
	if err != nil {
		return nil, err
	}
	return &Plan{o, edgeCases}, nil
}

// Select adds the user kernels' cases, which can depend on the device, and then takes the shard.
func (p *Plan) Select(dev device.Device) (suite.Selection, error) {
	s := suite.Selection{Whole: slices.Clone(p.edgeCases), Required: p.options.Variants}
	for _, group := range userkernel.Groups(p.options.Kernels) {
		s.Whole = withSearchedCases(group, s.Whole, dev)
	}
	if p.options.Shard.Count == 0 {
		return s, nil
	}
	part, err := suite.Split(s.Whole, nil, p.options.Shard, cost)
	s.Part = &part
	return s, err
}

// withSearchedCases adds cases that meet a kernel's `requires` directive, which may exclude every edge case.
func withSearchedCases(group userkernel.Group, requests []bench.Request, dev device.Device) []bench.Request {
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

// workloads returns the selected workloads, with the user's kernels among their variants.
func (o Options) workloads() (workloads []*workload.Workload, err error) {
	names, named := slices.Clone(o.Workloads), len(o.Workloads) > 0
	for _, k := range o.Kernels {
		if named && !slices.Contains(names, k.Workload()) {
			return nil, fmt.Errorf("%s declares that its workload is %s: name that one too", k.Path, k.Workload())
		}
		names = append(names, k.Workload())
	}
	for _, name := range names {
		isCustom := slices.ContainsFunc(o.Custom, func(w *workload.Workload) bool { return w.Name == name })
		if _, err := registry.Find(name); err != nil && !isCustom {
			return nil, fmt.Errorf("%w\nfor a custom workload, name its .py file", err)
		}
	}
	for _, w := range slices.Concat(registry.Workloads, o.Custom) {
		if len(names) == 0 || slices.Contains(names, w.Name) {
			workloads = append(workloads, w)
		}
	}
	return suite.JoinKernels(workloads, o.Kernels, o.Precision)
}

func (o Options) edgeCases() ([]bench.Request, error) {
	workloads, err := o.workloads()
	if err != nil {
		return nil, err
	}
	var requests []bench.Request
	wanted := suite.WithKernels(o.Variants, o.Kernels)
	unknown := slices.Clone(wanted)
	for _, w := range workloads {
		has := func(name string) bool { return slices.Contains(w.VariantNames(), name) }
		own := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return !has(name) })
		if len(own) == 0 && len(o.Variants) > 0 {
			continue
		}
		unknown = slices.DeleteFunc(unknown, has)
		selected, err := w.Select(own)
		if err != nil {
			return nil, err
		}
		for _, c := range w.EdgeCases(o.Large) {
			requests = append(requests, bench.Request{Workload: w, Case: c, Variants: workload.ForCase(c, selected, o.Variants)})
		}
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("these workloads have no variant %q: `fp4bench list` shows theirs", unknown[0])
	}
	return requests, bench.CheckPrecision(requests)
}
