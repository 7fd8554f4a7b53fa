// Package modeltime turns a model's linear layers into requests of gemv and moe, whose times add up to a time
// per token.
package modeltime

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/variants/moe"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Flags are the sweep flags that apply to a whole model.
var Flags = []sweep.Flag{
	{Name: "batch", Usage: "`counts` of tokens in a step", Default: "1"},
	{Name: "tp", Usage: "`counts` of tensor-parallel shards; one shard is timed", Default: "1"},
	{Name: "weights", Usage: "time all layers but the routers and the head in these `formats`", Choices: append(quant.WeightFormats(), model.Unquantised.Flag())},
	{Name: "group-size", Usage: "`counts` of integer weights to a scale, in place of their own", Choices: quant.GroupSizes},
	{Name: source.ActQuantFlag.Name, Usage: "quantise the quantised layers' activations to these `formats`, and not to their own", Choices: quant.ActQuants()},
	{Name: "dtype", Usage: "`types` of the activations, in place of the model's", Choices: []string{"f16", "bf16"}},
}

// layerWorkloads are the workloads that run a model's layers.
var layerWorkloads = []*workload.Workload{gemv.Workload, moe.Workload}

// WorkloadNames lists them.
func WorkloadNames() []string { return []string{gemv.Workload.Name, moe.Workload.Name} }

// VariantNames lists the built-in variants that can run a layer.
func VariantNames() []string { return variantNames(layerWorkloads) }

// BaselineNames lists the built-in variants that run the layers outside the experts.
func BaselineNames() []string { return gemv.Workload.VariantNames() }

func variantNames(workloads []*workload.Workload) (names []string) {
	for _, w := range workloads {
		names = append(names, w.VariantNames()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Options say how to run a model's layers.
type Options struct {
	// Flags holds the values that the user gave for the package's Flags.
	Flags map[string]string
	// Variants narrows the run to these, the kernels and the baseline. None means all, or in a sweep only tuned.
	Variants []string
	Baseline string
	Kernels  []userkernel.Kernel
	// Precision is what the built-in variants may use.
	Precision []string
	// LacksFP4Cores is as in sweep.Values.AskingGPU.
	LacksFP4Cores func() bool
	// Losses, if set, gives each format its SQNR.
	Losses []loss.Row
}

// Select returns a request for each distinct layer. It refuses a named variant that would run no layer.
func Select(m *model.Model, o Options) (suite.Selection, error) {
	if m.MissingErr != nil {
		return suite.Selection{}, fmt.Errorf("%w: download the rest, or time the config alone by giving %s", m.MissingErr, m.Path)
	}
	workloads, err := joinKernels(o.Kernels, o.Precision)
	if err != nil {
		return suite.Selection{}, err
	}
	named, known := o.namedVariants(), variantNames(workloads)
	if i := slices.IndexFunc(named, func(name string) bool { return !slices.Contains(known, name) }); i >= 0 {
		return suite.Selection{}, fmt.Errorf("gemv and moe have no variant %q: choose from %s", named[i], strings.Join(known, ", "))
	}
	cases, err := o.wholeModel().ModelCases(m, sweep.NewValues(gemv.Workload.Flags, o.Flags, false).AskingGPU(o.LacksFP4Cores))
	if err != nil {
		return suite.Selection{}, err
	}
	raced := named
	switch {
	case len(o.Variants) == 0 && !isSweep(cases):
		raced = known
	case len(o.Variants) == 0 || slices.ContainsFunc(cases, func(c sweep.Case) bool { return c.Workload != "" }):
		// A variant of only one workload also needs the stand-in's time, for the other workload's layers.
		raced = append(slices.Clip(named), result.StandIn)
	}
	var requests []bench.Request
	for _, c := range cases {
		own := slices.IndexFunc(workloads, func(w *workload.Workload) bool { return w.Name == cmp.Or(c.Workload, gemv.Workload.Name) })
		requests = append(requests, o.layerRequest(workloads[own], c, raced))
	}
	named = slices.DeleteFunc(slices.Clone(named), func(name string) bool {
		return name != o.Baseline && slices.ContainsFunc(o.Kernels, func(k userkernel.Kernel) bool { return k.IsOptional() && k.Name() == name })
	})
	return suite.Selection{Whole: requests, Required: named}, cmp.Or(bench.CheckEachRuns(requests, named), bench.CheckPrecision(requests))
}

// isSweep reports whether the cases belong to more than one step.
func isSweep(cases []sweep.Case) bool {
	first := cases[0].Models[0]
	return slices.ContainsFunc(cases, func(c sweep.Case) bool {
		return slices.ContainsFunc(c.Models, func(m result.Model) bool { return !reflect.DeepEqual(m, first) })
	})
}

// joinKernels refuses a kernel of a workload that runs no layer.
func joinKernels(kernels []userkernel.Kernel, precision []string) ([]*workload.Workload, error) {
	for _, k := range kernels {
		if !slices.ContainsFunc(layerWorkloads, func(w *workload.Workload) bool { return w.Name == k.Workload() }) {
			return nil, fmt.Errorf("%s declares that its workload is %s, not gemv or moe", k.Path, k.Workload())
		}
	}
	return suite.JoinKernels(layerWorkloads, kernels, precision)
}

func (o Options) namedVariants() (named []string) {
	for _, name := range o.Variants {
		named = append(named, strings.TrimSpace(name))
	}
	for _, k := range o.Kernels {
		named = append(named, k.Name())
	}
	if o.Baseline != "" {
		named = append(named, o.Baseline)
	}
	return named
}

// layerRequest keeps the raced variants that the layer's workload has.
func (o Options) layerRequest(w *workload.Workload, c sweep.Case, raced []string) bench.Request {
	request := bench.Request{Workload: w, Case: c}
	for _, v := range workload.ForCase(c, w.Variants, o.namedVariants()) {
		if !slices.Contains(raced, v.Name) {
			continue
		}
		request.Variants = append(request.Variants, v)
		if v.Name == o.Baseline {
			request.Baseline = v.Name
		}
	}
	return request.Narrowed()
}
