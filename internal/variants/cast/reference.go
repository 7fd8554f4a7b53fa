package cast

import (
	"fmt"
	"math"
	"sync"

	"github.com/fp4bench/fp4bench/kernels"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// reference is the FP4 value nearest to x.
func reference(x float32) float32 { return minifloat.DecodeE2M1(minifloat.EncodeE2M1(x)) }

// table holds the expected output for every input, as pairs of its bits and a mask of those that are checked. It makes checking
// billions of elements one look-up each.
type table struct {
	dtype tensor.DType
	pairs []uint32
}

var tables = map[tensor.DType]func() table{
	tensor.BF16: sync.OnceValue(func() table { return newTable(tensor.BF16) }),
	tensor.F16:  sync.OnceValue(func() table { return newTable(tensor.F16) }),
	tensor.F32:  sync.OnceValue(func() table { return newTable(tensor.F32) }),
}

func newTable(dtype tensor.DType) table {
	t := table{dtype: dtype}
	for pattern := range uint32(1 << 16) {
		if dtype == tensor.F32 {
			t.add(pattern << 16)
			t.add(pattern<<16 | 1)
		} else {
			t.add(pattern)
		}
	}
	return t
}

// add masks out what the Triton kernels disagree on: the result for NaN, and the sign for -0.
func (t *table) add(input uint32) {
	x, mask := t.dtype.Decode(input), ^uint32(0)
	switch {
	case x != x:
		mask = 0
	case x == 0 && math.Signbit(float64(x)):
		mask = ^input
	}
	t.pairs = append(t.pairs, t.dtype.Encode(reference(x)), mask)
}

// accepts keys an f32 by its top half and whether any lower bit is set. Every tie is exact in the
// top half, so the lower bits can only say "just above".
func (t table) accepts(input, output uint32) bool {
	key := input
	if t.dtype == tensor.F32 {
		key = input>>16<<1 | min(input&0xffff, 1)
	}
	return (output^t.pairs[2*key])&t.pairs[2*key+1] == 0
}

func (p *problem) table() table { return tables[p.input.DType]() }

func (p *problem) check(passes workload.Passes) (workload.Verdict, error) {
	found, err := p.findMismatches(passes)
	if err != nil || found.Count == 0 {
		return workload.Verdict{Metrics: map[string]float64{result.RelativeRMS: 0}}, err
	}
	each := p.input.Elements()
	x, err := p.element(passes.Sources["input"], found.First)
	if err != nil {
		return workload.Verdict{}, err
	}
	pass := found.First / each
	got, err := p.element(passes.Outputs["output"].At(pass), found.First%each)
	fault := found.Describe(each, passes.Count, got, fmt.Sprintf("%v for input %v", reference(x), x))
	return workload.Verdict{Fault: fault, Pass: pass}, err
}

func (p *problem) findMismatches(passes workload.Passes) (all device.Mismatches, _ error) {
	dtype, each := p.input.DType, p.input.Elements()
	inputs, outputs := passes.Sources["input"], passes.Outputs["output"]
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		return gpu.Tally(device.Buffers{"inputs": inputs, "outputs": outputs.Span, "table": passes.Sources["table"]}, launch.Launch{
			Kernel: kernels.CastCheck(launch.TypeOf(dtype)), Config: gpu.Facts().StridedEach(each, passes.Count),
			Params: kernels.CastCheckParams{
				Inputs: kernels.At("inputs"), Outputs: outputs.In("outputs"), Count: each, Table: kernels.At("table"), Mismatches: launch.Mismatches,
			},
		})
	}
	expected := p.table()
	for pass := range passes.Count {
		given, written := inputs.Split(passes.Count).At(pass).Bytes(), outputs.At(pass).Bytes()
		found := device.FindMismatches(each, func(i int64) bool { return !expected.accepts(dtype.Load(given, i), dtype.Load(written, i)) })
		all.Merge(device.Mismatches{Count: found.Count, First: pass*each + found.First})
	}
	return all, nil
}

func (p *problem) element(b device.Buffer, index int64) (float32, error) {
	dtype := p.input.DType
	data, err := device.Download(p.dev, b.Slice(index*dtype.Size(), dtype.Size()))
	return dtype.Decode(dtype.Load(data, 0)), err
}
