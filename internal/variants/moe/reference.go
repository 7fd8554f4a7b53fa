package moe

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// The tensors that the problem keeps beside those of package check. Each has a row for each assignment.
const (
	gatedValues, gatedSizes = "reference gated values", "reference gated sizes"
	// lists is the exception: it is the group table of reference_experts.
	lists = "reference lists"
)

// resultsName names the tensor with a check.Expected for each output of a projection.
func (p projection) resultsName() string { return "reference " + p.Name }

// nudge is the finite-difference step, relative to the norm, for the GLU's slopes in gate and up. It is about as far as rounding
// can move them, so a clamp within that distance hides no slope.
const nudge = 0x1p-6

// reference computes the layer in f64 for some tokens. Each step is a kernel of kernels/reference/moe.cuh on a GPU, and Go on the
// CPU.
//
// It propagates errors to first order. Each value has a size or norm, and its rounding error is about roundoff times that:
//
//	input   size   = |x|
//	GEMM    norm^2 = sum((size_k * w_k)^2) + bias^2 + value^2
//	GLU     size^2 = value^2 + (d/dgate * norm(gate))^2 + (d/dup * norm(up))^2
//	sum     norm^2 = sum((routing weight * norm)^2), over distinct experts
type reference struct {
	*problem
	sources device.Buffers
	// first and count are of tokens.
	first, count int64
	// atInput and atGated are for quantised activations.
	atInput, atGated quantiserUse
	// hasGateAndUp says that their results are left from a run with the same atInput.
	hasGateAndUp bool
}

func (r reference) routing(name string) kernels.Pointer {
	return kernels.At(name).Plus(r.first * r.TopK * tensor.I32.Size())
}

// run leaves the expected outputs in check.Products.
func (r reference) run() error {
	ids, err := device.Download(r.dev, r.sources.From(r.routing(expertIDs)).Slice(0, r.count*r.TopK*tensor.I32.Size()))
	if err != nil {
		return err
	}
	loads := byExpert(tensor.View[int32](ids))
	table := tableOf(inGroups(loads, kernels.ReferenceListed), kernels.ReferenceListed)
	x := kernels.At(input).Plus(r.first * r.Hidden * r.DType.Size())
	steps := []func() error{
		func() error { return r.dev.Write(r.sources[lists], tensor.View[byte](table)) },
		func() error { return check.Widen(r.dev, r.sources, x, r.DType, r.count*r.Hidden) },
		r.quantiseInput,
	}
	all := r.projections()
	for _, w := range all[:len(all)-1] {
		steps = append(steps, func() error { return r.multiply(w, loads, check.Rows, r.inputSizesName(), r.TopK) })
	}
	if r.hasGateAndUp {
		steps = nil
	}
	steps = append(steps, r.activate, r.quantiseGated, func() error { return r.multiply(r.down(), loads, gatedValues, gatedSizes, 1) })
	if len(loads) == 0 {
		steps = nil
	}
	for _, step := range append(steps, r.sum) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// multiply is a projection's GEMM. Its norm counts the terms, the bias and the result, as each may be rounded.
func (r reference) multiply(w projection, loads []load, valuesName, sizesName string, assignmentsPerRow int64) error {
	if gpu, onGPU := r.dev.(device.Launcher); onGPU {
		return gpu.Launch(r.sources, w.referenceLaunch(int64(len(inGroups(loads, kernels.ReferenceListed))), valuesName, sizesName, assignmentsPerRow))
	}
	values, sizes := tensor.View[float64](r.sources[valuesName].Bytes()), tensor.View[float64](r.sources[sizesName].Bytes())
	results := check.ViewExpected(r.sources[w.resultsName()].Bytes())
	for _, l := range loads {
		host, inputs := w.expert(r.sources, l.expert).OnHost(), w.inputsOf(r.sources, l.expert)
		parallel.For(w.N, 1, func(start, end int64) {
			column := make([]float64, w.K)
			for n := start; n < end; n++ {
				w.ReferenceColumn(host, n, column)
				offset := float64(w.biasOf(host, n))
				for _, assignment := range l.assignments {
					row := int64(assignment) / assignmentsPerRow * w.K
					var sum, squares float64
					for k, weight := range column {
						at := row + int64(inputs[k])
						termSize := sizes[at] * weight
						sum, squares = sum+values[at]*weight, squares+termSize*termSize
					}
					value := sum + offset
					results[int64(assignment)*w.N+n] = check.Expected{Value: value, Norm: math.Sqrt(squares + offset*offset + value*value)}
				}
			}
		})
	}
	return nil
}

func (p projection) biasOf(expert tensor.Host, n int64) float32 {
	if !p.Biased {
		return 0
	}
	return p.DType.Value(expert[bias], n)
}

func (p projection) referenceLaunch(listCount int64, valuesName, sizesName string, assignmentsPerRow int64) launch.Launch {
	w := check.WeightsOf(p.Shape).ReferenceWeights
	orders := kernels.Null
	if p.order != "" {
		orders = kernels.At(p.order)
	}
	var expertBytes [3]int64
	for i, one := range p.Tensors() {
		*[]*kernels.Pointer{&w.Codes, &w.Scales, &w.Extra}[i], expertBytes[i] = kernels.At(p.StackName(one.Name)), one.Bytes()
	}
	return launch.Launch{
		Kernel: kernels.ReferenceExperts(launch.TypeOf(p.DType)),
		Config: launch.Config{
			Grid: launch.Dim{X: listCount, Y: tensor.CeilDiv(p.N, kernels.ReferenceListColumns)}, Block: launch.Dim{X: kernels.ReferenceThreads},
		},
		Params: kernels.ReferenceExpertsParams{
			Lists: kernels.At(lists), Values: kernels.At(valuesName), Sizes: kernels.At(sizesName), AssignmentsPerRow: int32(assignmentsPerRow),
			Weights: w, CodesBytes: expertBytes[0], ScalesBytes: expertBytes[1], ExtraBytes: expertBytes[2],
			Biases: p.Biases(), Orders: orders, Products: kernels.At(p.resultsName()),
		},
	}
}

// forEachItem runs a kernel with a thread for each item, or else its CPU version.
func (r reference) forEachItem(kernel kernels.Kernel, params any, items int64, onCPU func(item int64)) error {
	if gpu, onGPU := r.dev.(device.Launcher); onGPU {
		return gpu.Launch(r.sources, launch.Launch{Kernel: kernel, Config: gpu.Facts().StridedEach(items, 1), Params: params})
	}
	const grain = 1024
	parallel.For(items, grain, func(start, end int64) {
		for item := start; item < end; item++ {
			onCPU(item)
		}
	})
	return nil
}

func (r reference) activate() error {
	gateResults := kernels.Null
	if r.GLU.HasGate() {
		gateResults = kernels.At(r.gate().resultsName())
	}
	p := kernels.ReferenceExpertGatedParams{
		Ids: r.routing(expertIDs), Gate: gateResults, Up: kernels.At(r.up().resultsName()),
		Values: kernels.At(gatedValues), Sizes: kernels.At(gatedSizes), Assignments: r.count * r.TopK, Inter: r.Inter,
		// Norms that count a quantiser are in its unit.
		Nudge: cmp.Or(r.atInput.unit, nudge),
		// A subnormal is rounded as coarsely as the smallest normal number is.
		LeastSize:  r.DType.Smallest() / r.DType.Roundoff(),
		Activation: activation.Codes[r.GLU.Name], Limit: float64(r.GLU.Bound()), Alpha: float64(r.GLU.Alpha),
	}
	at := func(pointer kernels.Pointer) []byte { return r.sources.From(pointer).Bytes() }
	ids, gates, ups := tensor.View[int32](at(p.Ids)), check.ViewExpected(r.sources[r.projections()[0].resultsName()].Bytes()), check.ViewExpected(at(p.Up))
	values, sizes := tensor.View[float64](at(p.Values)), tensor.View[float64](at(p.Sizes))
	return r.forEachItem(kernels.ReferenceExpertGated, p, p.Assignments*r.Inter, func(i int64) {
		if ids[i/r.Inter] == kernels.None {
			return
		}
		gate, up := gates[i], ups[i] // with no gate, the activation ignores the first
		value := r.GLU.ReferenceProduct(gate.Value, up.Value)
		moved := func(ofGate, ofUp float64) float64 {
			return math.Abs(r.GLU.ReferenceProduct(gate.Value+ofGate*gate.Norm, up.Value+ofUp*up.Norm) - value)
		}
		byGate, byUp := max(moved(-p.Nudge, 0), moved(p.Nudge, 0)), max(moved(0, -p.Nudge), moved(0, p.Nudge))
		values[i], sizes[i] = value, math.Sqrt(value*value+(byGate*byGate+byUp*byUp)/(p.Nudge*p.Nudge))+p.LeastSize
	})
}

// sum adds different experts' errors in quadrature, and those of an expert that was chosen twice linearly.
func (r reference) sum() error {
	p := kernels.ReferenceExpertSumParams{
		Ids: r.routing(expertIDs), Weights: r.routing(expertWeights), Results: kernels.At(r.down().resultsName()), Outputs: kernels.At(check.Products),
		Tokens: r.count, TopK: r.TopK, Hidden: r.Hidden,
	}
	at := func(pointer kernels.Pointer) []byte { return r.sources.From(pointer).Bytes() }
	ids, shares := tensor.View[int32](at(p.Ids)), tensor.View[float32](at(p.Weights))
	results, outputs := check.ViewExpected(at(p.Results)), check.ViewExpected(at(p.Outputs))
	return r.forEachItem(kernels.ReferenceExpertSum, p, r.count*r.Hidden, func(i int64) {
		first := i / r.Hidden * r.TopK
		var sum, squares float64
		for own := first; own < first+r.TopK; own++ {
			if ids[own] == kernels.None {
				continue
			}
			var ofExpert float64
			for other := first; other < first+r.TopK; other++ {
				if ids[other] == ids[own] {
					ofExpert += float64(shares[other])
				}
			}
			result, share := results[own*r.Hidden+i%r.Hidden], float64(shares[own])
			sum, squares = sum+share*result.Value, squares+share*ofExpert*result.Norm*result.Norm
		}
		outputs[i] = check.Expected{Value: sum, Norm: math.Sqrt(squares)}
	})
}
