package quantize

import (
	"cmp"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// The data of verify's cases.
const (
	peakLast     = "peak-last"     // normal, with the largest magnitude in the last element
	everyPattern = "every-pattern" // synth.Pattern, with 0 for what the scheme refuses
	hardBlocks   = "hard-blocks"
	nearTies     = "near-ties"
	zeros        = "zeros"
)

// peak is above all other edge data but everyPattern, and exact in every dtype.
const peak = 1000

// nearTieCount is enough elements to perturb every scale many times.
const nearTieCount = 65536

func edgeCases(large bool) (edges []sweep.Case) {
	addBy := func(chosen []string, s quant.Format, modes, dtypes []string, data string, sizes ...int64) {
		rules := ruleAxis(sweep.Along("scheme", s), sweep.Along("amax", modes...), sweep.Along("recipe", chosen...))
		edges = append(edges, sweep.Grid(rules, sweep.Along("size", sizes...), sweep.Along("dtype", dtypes...), sweep.Along("data", data))...)
	}
	add := func(s quant.Format, modes, dtypes []string, data string, sizes ...int64) {
		addBy(recipes[:1], s, modes, dtypes, data, sizes...)
	}
	given, computed, both := []string{amaxGiven}, []string{amaxComputed}, []string{amaxGiven, amaxComputed}
	add(e2m1, nil, dtypes, peakLast, 1, 7, 1023, 1025, 65536+3)
	for _, s := range []quant.Format{nvfp4, mxfp4} {
		add(s, both, dtypes, peakLast, s.Block(), 65536+3*s.Block())
		add(s, both, dtypes, hardBlocks, 4096)
		add(s, computed, dtypes[:1], zeros, 64)
	}
	add(nvfp4, given, []string{"f32"}, nearTies, nearTieCount)
	for _, s := range []quant.Format{nvfp4, mxfp4, e2m1} {
		add(s, computed, dtypes, everyPattern, synth.Patterns)
	}
	addBy(recipes[:1], mxfp4, nil, []string{"f32"}, nearTies, nearTieCount)
	for _, s := range []quant.Format{nvfp4, mxfp4} {
		addBy(recipes[1:], s, computed, dtypes, hardBlocks, 4096)
		addBy(recipes[1:], s, given, dtypes[:1], zeros, 64)
		addBy(recipes[1:], s, given, []string{"f32"}, nearTies, nearTieCount)
		addBy(recipes[1:], s, given, dtypes, everyPattern, synth.Patterns)
	}
	addRows := func(s quant.Format, layout, dtype, data string, rows, k int64) {
		rules := withLayouts(ruleAxis(sweep.Along("scheme", s), sweep.Along("amax", amaxComputed), sweep.Along("recipe", torchao)), sweep.Along("scale-layout", layout))
		edges = append(edges, sweep.Grid(rules, sweep.Along("k", k), sweep.Along("size", rows*k), sweep.Along("dtype", dtype), sweep.Along("data", data))...)
	}
	addRows(nvfp4, quant.Swizzled, "f16", peakLast, 1, 16)     // nearly all padding
	addRows(nvfp4, quant.Swizzled, "bf16", peakLast, 131, 208) // ragged tiles along both axes
	addRows(mxfp4, quant.Swizzled, "f32", peakLast, 256, 256)  // no padding
	addRows(mxfp8, quant.Swizzled, "bf16", peakLast, 131, 160)
	for i, s := range []quant.Format{fp8Block, fp8Token, int8Token} {
		addRows(s, quant.RowMajor, dtypes[i], everyPattern, synth.Patterns/128, 128)
		addRows(s, quant.RowMajor, "f32", nearTies, 13, 1152)
		addRows(s, quant.RowMajor, dtypes[2-i], hardBlocks, 5, 131) // no whole runs, and a short last block
	}
	addRows(fp8Token, quant.RowMajor, "bf16", peakLast, 3, 16384) // the longest row that a CTA holds
	addRows(int8Token, quant.RowMajor, "f16", peakLast, 2, 16400) // and the next
	add(fp8Tensor, nil, dtypes[:1], everyPattern, synth.Patterns)
	add(fp8Tensor, nil, []string{"f32"}, nearTies, 4096+7)
	add(mxfp8, nil, dtypes[:2], everyPattern, synth.Patterns)
	add(mxfp8, nil, []string{"f32"}, hardBlocks, 4096+32)
	if large {
		addRows(fp8Token, quant.RowMajor, "bf16", peakLast, 1<<20+1, 4112)
		add(mxfp8, nil, []string{"f16"}, peakLast, 1<<32+160)
		addRows(nvfp4, quant.Swizzled, "bf16", peakLast, 1<<20+1, 4112)
		add(nvfp4, computed, []string{"bf16"}, peakLast, 1<<32+144)
		add(mxfp4, nil, []string{"f16"}, peakLast, 1<<32+160)
		add(e2m1, nil, []string{"bf16"}, peakLast, 1<<32+129)
		add(nvfp4, given, []string{"f32"}, peakLast, 1<<31+144)
	}
	return edges
}

func (p *problem) drawInput(sources device.Buffers, passes synth.Passes) error {
	dtype, kind := p.input.DType, p.Text("data")
	if kind != "" && kind != peakLast {
		return synth.WriteEach(p.dev, sources, p.edgeData(kind), passes)
	}
	if err := source.Draw(p.dev, sources, dtype, p.seed, passes); err != nil || kind == "" {
		return err
	}
	last := make([]byte, dtype.Size())
	dtype.SetValue(last, 0, -peak)
	for pass := range passes.Count {
		if err := p.dev.Write(sources["input"].Slice((pass+1)*p.input.Bytes()-dtype.Size(), dtype.Size()), last); err != nil {
			return err
		}
	}
	return nil
}

func (p *problem) edgeData(kind string) tensor.Host {
	dtype, stream, host := p.input.DType, source.Stream(p.seed), tensor.NewHost(p.input)
	data := host["input"]
	for i := range p.input.Elements() {
		switch kind {
		case hardBlocks:
			dtype.SetValue(data, i, hardBlockValue(stream, i))
		case nearTies:
			if p.hasByteCodes() {
				dtype.SetValue(data, i, p.nearByteTie(stream, i))
			} else {
				dtype.SetValue(data, i, nearTieValue(p.rule, stream, i))
			}
		case everyPattern:
			if pattern := synth.Pattern(dtype, i); p.scheme == e2m1 || isFinite(dtype.Decode(pattern)) {
				dtype.Store(data, i, pattern)
			}
		}
	}
	return host
}

// hardBlockValue changes its kind of data every 32 elements.
func hardBlockValue(stream synth.Stream, i int64) float32 {
	everyCode := minifloat.DecodeE2M1(uint8(i % 16))
	kinds := []float32{
		0,
		peak * everyCode / maxE2M1,
		1e-40,
		everyCode,
		everyCode * 0x1p-127, // mxfp4's scale byte 0
		everyCode * 0x1p-126, // and 1
		everyCode * 0,        // both zeros
		slices.Concat(ties, []float32{-maxE2M1})[i%8],
		stream.Normal(i, float32(math.Ldexp(1, -int(i/32%27)))),
	}
	return kinds[i/32%int64(len(kinds))]
}

// nearTieValue puts each block's scaled elements, and an nvfp4 block's scale too, within two f32 ulps of a tie. Any change to the
// recipe's roundings moves some of them across.
func nearTieValue(own rule, stream synth.Stream, i int64) float32 {
	const smallestScale, scaleCount = 0x08, 0x7e - 0x08
	block := own.scheme.Block()
	first, below := i-i%block, uint8(smallestScale+i/block%scaleCount)
	between := (minifloat.DecodeE4M3(below) + minifloat.DecodeE4M3(below+1)) / 2
	blockMax := nudged(between*newReference(rule{nvfp4, torchao}, tensor.F32, peak).Global*maxE2M1, stream.Bits(first))
	switch i {
	case 0:
		return peak
	case first:
		return blockMax
	}
	tie, factor := ties[i%int64(len(ties))], newReference(own, tensor.F32, peak).Scale(blockMax).Factor
	if own == (rule{nvfp4, torchao}) {
		return nudged(tie/factor, stream.Bits(i))
	}
	return min(nudged(tie*factor, stream.Bits(i)), blockMax)
}

// nudged moves x by up to two ulps.
func nudged(x float32, random uint64) float32 {
	return math.Float32frombits(math.Float32bits(x) + uint32(random%5) - 2)
}

// nearByteTie is nearTieValue for the 8-bit schemes with F32 scales. It exposes a multiplication by the reciprocal.
func (p *problem) nearByteTie(stream synth.Stream, i int64) float32 {
	blockMax := float32(syntheticAmax)
	if scalesByRow(p.scheme) {
		first := i - i%p.k()%cmp.Or(p.bytes.Block(), p.k())
		if blockMax *= 1 + stream.Uniform(first); i == first {
			return blockMax
		}
	}
	below := uint8(i % 126)
	tie := float32(p.decodeByte(below)+p.decodeByte(below+1)) / 2 * []float32{1, -1}[i/126%2]
	return nudged(tie*p.scaleFor(blockMax), stream.Bits(i))
}

// ties lie halfway between two E2M1 values.
var ties = []float32{0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5}
