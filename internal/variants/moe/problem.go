package moe

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/floor"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

const (
	// gateDeviation is the standard deviation of gate and up, at any width. A few values then reach gpt-oss's clamps.
	gateDeviation = 3
	biasDeviation = 1
)

type problem struct {
	shape
	data string
	dev  device.Device
	seed uint64
	// checkpoint and layer are empty for synthetic weights.
	checkpoint, layer string
	everyTiling       bool
	// These are the values of any static scales, once Fill has run.
	inputScale, gatedScale float32
	// pattern and its loads are worked out when first needed, as verify's search opens thousands of cases.
	pattern func() pattern
	loads   func() []load
}

func open(c sweep.Case, dev device.Device, seed uint64) (workload.Problem, error) {
	p := &problem{shape: shapeOf(c), data: c.Text("data"), dev: dev, seed: seed, checkpoint: c.Path("checkpoint"), layer: c.Text("layer")}
	p.everyTiling = slices.Contains(c.Params, workload.EveryTiling)
	routing := func() []int32 { return p.syntheticRouting(c.Text("routing")) }
	if path := c.Path("routing"); path != "" {
		recorded, err := readRecording(path)
		if err != nil {
			return nil, err
		}
		if err := recorded.check(p.shape); err != nil {
			return nil, err
		}
		routing = func() []int32 { return recorded.ids }
	}
	p.pattern = sync.OnceValue(func() pattern { return p.withSpecialIDs(p.typicalPattern(routing())) })
	p.loads = sync.OnceValue(func() []load { return byExpert(p.pattern()) })
	return p, nil
}

// BytesMoved counts each chosen expert's weights once.
func (p *problem) BytesMoved() int64 { return p.passBytes() + p.touchedExperts()*p.expertBytes() }

func (p *problem) touchedExperts() int64  { return int64(len(p.loads())) }
func (p *problem) Floor() []workload.Plan { return floor.Read(p.dev, p.BytesMoved()) }

// ComputeBound implements workload.WithComputeBound.
func (p *problem) ComputeBound() workload.ComputeBound {
	projections := int64(len(p.Projections()))
	return floor.ComputeBound(p.dev, cmp.Or(p.ActQuant().CodesDType(), p.DType), float64(2*p.Tokens*p.TopK*p.Hidden*p.Inter*projections), p.BytesMoved())
}

// HostBytes is one expert, which a real layer has in up to three layouts at once.
func (p *problem) HostBytes() int64 { return 3 * p.expertBytes() }

// Derived implements workload.WithDerivedNames.
func (p *problem) Derived() map[string]any {
	names := map[string]any{"bits": p.gate().Format.Bits(), "group": max(p.gate().Group, p.down().Group), "swiglu_limit": p.GLU.Limit, "swiglu_alpha": p.GLU.Alpha, "symmetric": "no"}
	names["act_quant"] = p.ActQuant().Flag()
	if names["act_order"] = "no"; p.ActOrder {
		names["act_order"] = source.ActOrder.Value
	}
	if p.Gate.Symmetric {
		names["symmetric"] = source.Symmetric.Value
	}
	return names
}

func (p *problem) Fill(sources device.Buffers) error {
	if err := p.fillWeights(sources); err != nil {
		return err
	}
	return p.readStaticScales(sources)
}

// fillWeights goes an expert at a time, so that a layer need not fit the host's memory.
func (p *problem) fillWeights(sources device.Buffers) error {
	// A checkpoint's own scales replace these.
	if err := p.sendStaticScales(workload.Uploader(p.dev, sources)); err != nil {
		return err
	}
	if p.checkpoint != "" {
		return p.ReadLayer(workload.Uploader(p.dev, sources))
	}
	if err := p.sendSyntheticOrders(workload.Uploader(p.dev, sources)); err != nil {
		return err
	}
	for _, w := range p.projections() {
		host := tensor.NewHost(w.OfOne()...)
		for expert := range p.Experts {
			p.synthesise(host, w, expert)
			if err := device.Upload(p.dev, w.expert(sources, expert), host); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *problem) synthesise(host tensor.Host, w projection, expert int64) {
	streamOf := func(name string) synth.Stream { return synth.New(p.seed, fmt.Sprint(w.StackName(name), expert)) }
	w.Synthesise(host, func(name string) quant.Random { return streamOf(name) })
	if w.Symmetric {
		w.CentreZeroPoints(host)
	}
	// Only NVFP4 can make up for such scales. In another format, they would leave nothing after two projections.
	if p.data != hard.SubnormalScales || w.Format.HasGlobalScale() || w.Name == p.Down.Name {
		hard.Scales(w.Shape, host, p.data)
	}
	if global, has := host[quant.GlobalScale.Name]; has {
		// Vary the global scale by expert, or a kernel that read the wrong expert's would pass.
		tensor.View[float32](global)[0] *= 0.5 + streamOf(quant.GlobalScale.Name).Uniform(0)
	}
	if w.Biased {
		random := streamOf(bias)
		for n := range w.N {
			w.DType.SetValue(host[bias], n, random.Normal(n, biasDeviation))
		}
	}
}

func (p *problem) Draw(sources device.Buffers, passes synth.Passes) error {
	var ids []int32
	var shares []float32
	data := cmp.Or(passes.Data, p.data)
	for i := range uint64(passes.Count) {
		if pass := passes.First + i; data == realRouting {
			ids, shares = append(ids, p.varyingIDs(pass)...), append(shares, p.unnormalisedWeights(pass)...)
		} else {
			ids, shares = append(ids, p.idsOf(pass)...), append(shares, p.weightsOf(pass)...)
		}
	}
	routing := tensor.Host{expertIDs: tensor.View[byte](ids), expertWeights: tensor.View[byte](shares)}
	if err := device.Upload(p.dev, sources, routing); err != nil {
		return err
	}
	random, rows := synth.New(p.seed, input), p.rows(data)
	if err := random.FillNormal(p.dev, sources[input], p.DType, rows.Deviation, passes); err != nil {
		return err
	}
	return rows.Harden(p.dev, sources[input], data, random, passes)
}

// HardData implements workload.WithHardData. Consecutive passes of realRouting have each of its loads.
func (p *problem) HardData() []string {
	kinds := []string{hard.Outliers, hard.Small, realRouting, realRouting, realRouting}
	if p.quantisesActivations() {
		// The second quantiser's noise never vanishes, so it takes many rows to see past it.
		const evenRows = 32
		kinds = append(kinds, hard.ExactCodes, hard.RowEnds)
		kinds = append(kinds, slices.Repeat([]string{hard.EvenCodes}, int(tensor.CeilDiv(evenRows, p.Tokens)))...)
	}
	return kinds
}
