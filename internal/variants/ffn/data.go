package ffn

import (
	"cmp"
	"maps"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
	"github.com/fp4bench/fp4bench/kernels"
)

// The data of verify's special cases.
const (
	// zeroRowAndBlock has activations whose largest magnitude is 0, which must not become NaN.
	zeroRowAndBlock = "zeros"
	// spreadScales has scales that differ by powers of two everywhere, so that a wrong scale is far off.
	spreadScales = "spread-scales"
	// tinyGateScales has gate scales near 1e-23, whose square is past f32's range.
	tinyGateScales = "tiny-scales"
	// oneHot has one term in each sum, which even FP8 accumulation gets exactly. So its bound tells the two GELUs apart.
	oneHot = "one-hot"
)

// weightDeviation lets a block's largest weights reach the top of E4M3, as a quantiser's would.
const weightDeviation = minifloat.MaxE4M3 / 4.0

func (p *problem) synthesiseWeights() tensor.Host {
	host := tensor.NewHost(p.weights()...)
	p.fillWeights(host, "w", p.hidden)
	if p.data == tinyGateScales {
		gateScales := tensor.View[float32](host["w_scales"])[:p.inter/block*p.hidden/block]
		for i := range gateScales {
			gateScales[i] *= 2e-20
		}
	}
	if p.full {
		p.fillWeights(host, "w_down", p.inter)
	}
	return host
}

// Draw makes rows of x, which the gate-up stage gets already quantised.
func (p *problem) Draw(sources device.Buffers, passes synth.Passes) error {
	if p.full {
		return p.drawRows(sources["x"], passes)
	}
	passBytes := p.m * p.hidden * tensor.BF16.Size()
	buffers := maps.Clone(sources)
	buffers[drawnRows] = sources[drawnRows].Slice(0, passes.Count*passBytes)
	if err := p.drawRows(buffers[drawnRows], passes); err != nil {
		return err
	}
	// Blocks are quantised one by one, so all the passes' rows can count as one long row.
	oneRow := &problem{shape: shape{m: 1}, dev: p.dev}
	return oneRow.ownEngine().quantise(kernels.At(drawnRows), matrixNamed("a", passes.Count*p.m*p.hidden)).run(p.dev, buffers)
}

// HardData implements workload.WithHardData.
func (p *problem) HardData() []string { return []string{hard.Outliers, hard.Small} }

func (p *problem) drawRows(dst device.Buffer, passes synth.Passes) error {
	random := synth.New(p.seed, "x")
	if data := cmp.Or(passes.Data, p.data); data == "" || hard.Is(data) {
		if err := random.FillNormal(p.dev, dst, tensor.BF16, 1, passes); err != nil {
			return err
		}
		rows := hard.Rows{DType: tensor.BF16, Count: p.m, Width: p.hidden, Deviation: 1, Normalised: true}
		return rows.Harden(p.dev, dst, data, random, passes)
	}
	x := make([]byte, dst.Size()/passes.Count)
	for i := range p.m * p.hidden {
		value := random.Normal(i, p.spread("x", i/block))
		if p.data == zeroRowAndBlock && (i/p.hidden == 1 || i/block == 2) {
			value = 0
		}
		if p.data == oneHot {
			value = 0
			if i%p.hidden == i/p.hidden*p.hidden/p.m {
				value = 2 * float32(math.Sqrt(float64(p.hidden)))
			}
		}
		tensor.BF16.SetValue(x, i, value)
	}
	return synth.WriteEach(p.dev, device.Buffers{"x": dst}, tensor.Host{"x": x}, passes)
}

// fillWeights scales the weights so that unit activations give unit outputs.
func (p *problem) fillWeights(host tensor.Host, name string, k int64) {
	values, random := host[name], synth.New(p.seed, name)
	parallel.For(int64(len(values)), device.CPUGrain, func(start, end int64) {
		for i := start; i < end; i++ {
			values[i] = minifloat.EncodeE4M3(random.Normal(i, weightDeviation))
		}
	})
	scales, random := tensor.View[float32](host[scalesOf(name)]), synth.New(p.seed, scalesOf(name))
	for i := range int64(len(scales)) {
		scales[i] = (0.5 + random.Uniform(i)) * p.spread(name, i) / float32(weightDeviation*math.Sqrt(float64(k)))
	}
	matrix := quant.Scheme{Weights: quant.FP8, Activations: tensor.BF16}.Shape(k, int64(len(values))/k)
	hard.Scales(matrix, tensor.Host{"scales": host[scalesOf(name)]}, p.data)
}

func (p *problem) spread(name string, blockIndex int64) float32 {
	if p.data != spreadScales {
		return 1
	}
	return float32(int(1)<<(synth.New(p.seed, name+" spread").Bits(blockIndex)%6)) / 16
}
