package gemv

import (
	"cmp"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/floor"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

type problem struct {
	shape
	data string
	dev  device.Device
	seed uint64
	// checkpoint and layer are empty for synthetic weights.
	checkpoint, layer string
	everyTiling       bool
	mayRoundWeights   bool
	// globalScale is the value of staticScale, once Fill has run.
	globalScale float32
}

func open(c sweep.Case, dev device.Device, seed uint64) (workload.Problem, error) {
	return &problem{
		shape: shapeOf(c), data: c.Text("data"), dev: dev, seed: seed, checkpoint: c.Path("checkpoint"), layer: c.Text("layer"),
		everyTiling: slices.Contains(c.Params, workload.EveryTiling),
	}, nil
}

func (p *problem) Inputs() []tensor.Spec {
	if p.unquantised {
		return []tensor.Spec{p.activations(), p.denseWeights()}
	}
	inputs := append([]tensor.Spec{p.activations()}, p.Tensors()...)
	if p.actOrder {
		inputs = append(inputs, p.order())
	}
	if p.ActQuant.HasGlobalScale() {
		inputs = append(inputs, staticScale)
	}
	return inputs
}

func (p *problem) Activations() []tensor.Spec { return []tensor.Spec{p.activations()} }
func (p *problem) Outputs() []tensor.Spec     { return []tensor.Spec{p.output()} }
func (p *problem) Floor() []workload.Plan     { return floor.Read(p.dev, p.BytesMoved()) }

func (p *problem) BytesMoved() int64 {
	bytes := tensor.TotalBytes(p.Inputs()...) + p.output().Bytes()
	if p.gemmOnly {
		bytes += tensor.TotalBytes(p.activationCodes(), p.activationScales()) - p.activations().Bytes()
	}
	return bytes
}

// Allow implements workload.WithPrecision.
func (p *problem) Allow(claims workload.Claims) {
	p.mayRoundWeights = claims.Allows(result.EightBitWeights)
}

// ComputeBound implements workload.WithComputeBound.
func (p *problem) ComputeBound() workload.ComputeBound {
	return floor.ComputeBound(p.dev, cmp.Or(p.ActQuant.CodesDType(), p.DType), float64(2*p.batch*p.K*p.N), p.BytesMoved())
}

// HostBytes is the inputs, which a real layer has in up to three layouts at once.
func (p *problem) HostBytes() int64 {
	if p.checkpoint != "" {
		return 3 * p.BytesMoved()
	}
	return p.BytesMoved()
}

// Derived implements workload.WithDerivedNames.
func (p *problem) Derived() map[string]any {
	names := map[string]any{"bits": p.Format.Bits(), "group": p.Group, "act_order": "no", "symmetric": "no", "act_quant": p.ActQuant.Flag()}
	if names[gemmStage.Name] = stageFlag.Choices[0]; p.gemmOnly {
		names[gemmStage.Name] = gemmStage.Value
	}
	if p.actOrder {
		names["act_order"] = source.ActOrder.Value
	}
	if p.Symmetric {
		names["symmetric"] = source.Symmetric.Value
	}
	if p.unquantised {
		names["bits"] = 8 * p.DType.Size()
	}
	return names
}

func (p *problem) Fill(sources device.Buffers) error {
	if err := p.fillWeights(sources); err != nil || !p.ActQuant.HasGlobalScale() {
		return err
	}
	data, err := device.Download(p.dev, sources[staticScale.Name])
	if err == nil {
		p.globalScale = tensor.F32.Value(data, 0)
	}
	return err
}

func (p *problem) fillWeights(sources device.Buffers) error {
	if p.checkpoint != "" {
		synthetic := tensor.Host{}
		p.addStaticScale(synthetic) // a layer's own replaces it
		if err := device.Upload(p.dev, sources, synthetic); err != nil {
			return err
		}
		return p.ReadLayer(workload.Uploader(p.dev, sources))
	}
	if err := device.Upload(p.dev, sources, p.synthesiseWeights()); err != nil || !p.unquantised {
		return err
	}
	return p.dequantiser(p.denseWeights().Name)(sources)
}

func (p *problem) Draw(sources device.Buffers, passes synth.Passes) error {
	if p.hasExactAnswers() && p.data != codesAtZero {
		return synth.WriteEach(p.dev, sources, p.specialActivations(), passes)
	}
	kind := cmp.Or(passes.Data, p.data)
	random, rows := synth.New(p.seed, "a"), p.rows().Fitted(kind)
	if err := random.FillNormal(p.dev, sources["a"], p.DType, rows.Deviation, passes); err != nil {
		return err
	}
	return rows.Harden(p.dev, sources["a"], kind, random, passes)
}

func (p *problem) rows() hard.Rows {
	return hard.Rows{DType: p.DType, Count: p.batch, Width: p.K, Deviation: 1, ActQuant: p.ActQuant, GlobalScale: p.globalScale}
}

// HardData implements workload.WithHardData.
func (p *problem) HardData() []string {
	// Exact codes fill a static scale's range. Sums over a checkpoint's wider one could overflow f16.
	const widestInF16 = 0x1p12
	mayOverflow := p.checkpoint != "" && p.DType == tensor.F16 && p.ActQuant.HasGlobalScale() && p.ActQuant.StaticRange(p.globalScale) > widestInF16
	if p.quantisesActivations() && !mayOverflow {
		// The last call has ordinary values again, to be judged by what ExactCodes showed.
		return []string{hard.Outliers, hard.Small, hard.ExactCodes, hard.RowEnds, ""}
	}
	return []string{hard.Outliers, hard.Small}
}
