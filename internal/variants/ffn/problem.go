package ffn

import (
	"slices"

	"github.com/fp4bench/fp4bench/kernels"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/floor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// block is how many elements along K, and rows of weights, share a scale.
const block = kernels.FP8Block

// shape is a case's parameters as numbers.
type shape struct {
	m, hidden, inter int64
	full             bool
	activation       string
}

type problem struct {
	shape
	data string
	dev  device.Device
	seed uint64
	// checkpoint and layer are empty for synthetic weights.
	checkpoint, layer string
	everyTiling       bool
}

func open(c sweep.Case, dev device.Device, seed uint64) (workload.Problem, error) {
	s := shape{m: c.Int("m"), hidden: c.Int("hidden"), inter: c.Int("inter"), full: c.Text("stage") == fullStage, activation: c.Text("activation")}
	return &problem{
		shape: s, data: c.Text("data"), dev: dev, seed: seed, checkpoint: c.Path("checkpoint"), layer: c.Text("layer"),
		everyTiling: slices.Contains(c.Params, workload.EveryTiling),
	}, nil
}

// scalesOf names the scales of an E4M3 tensor.
func scalesOf(name string) string { return name + "_scales" }

func weightSpecs(name string, n, k int64) []tensor.Spec {
	return []tensor.Spec{tensor.New(name, tensor.E4M3, n, k), tensor.New(scalesOf(name), tensor.F32, n/block, k/block)}
}

func activationSpecs(name string, m, k int64) []tensor.Spec {
	return []tensor.Spec{tensor.New(name, tensor.E4M3, m, k), tensor.New(scalesOf(name), tensor.F32, m, k/block)}
}

func (s shape) Activations() []tensor.Spec {
	if s.full {
		return []tensor.Spec{tensor.New("x", tensor.BF16, s.m, s.hidden)}
	}
	return activationSpecs("a", s.m, s.hidden)
}

func (s shape) weights() []tensor.Spec {
	specs := weightSpecs("w", 2*s.inter, s.hidden)
	if s.full {
		specs = append(specs, weightSpecs("w_down", s.hidden, s.inter)...)
	}
	return specs
}

func (s shape) Inputs() []tensor.Spec { return slices.Concat(s.Activations(), s.weights()) }

func (s shape) output() tensor.Spec {
	if s.full {
		return tensor.New("output", tensor.BF16, s.m, s.hidden)
	}
	return tensor.New("output", tensor.BF16, s.m, s.inter)
}

func (p *problem) Outputs() []tensor.Spec { return []tensor.Spec{p.output()} }
func (p *problem) BytesMoved() int64      { return tensor.TotalBytes(p.Inputs()...) + p.output().Bytes() }
func (p *problem) Floor() []workload.Plan { return floor.Read(p.dev, p.BytesMoved()) }

// ComputeBound implements workload.WithComputeBound.
func (p *problem) ComputeBound() workload.ComputeBound {
	projections := int64(2)
	if p.full {
		projections = 3
	}
	return floor.ComputeBound(p.dev, tensor.E4M3, float64(2*p.m*p.hidden*p.inter*projections), p.BytesMoved())
}

// HostBytes is the inputs, which a real layer has twice while gate and up are joined.
func (p *problem) HostBytes() int64 {
	if p.checkpoint != "" {
		return 2 * p.BytesMoved()
	}
	return p.BytesMoved()
}

func (p *problem) Fill(sources device.Buffers) error {
	if p.checkpoint == "" {
		return device.Upload(p.dev, sources, p.synthesiseWeights())
	}
	host, err := p.readLayer()
	if err != nil {
		return err
	}
	return device.Upload(p.dev, sources, host)
}
