package ffn

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
	"github.com/fp4bench/fp4bench/internal/variants/floor"
)

// block is how many elements along K, and rows of weights, share a scale.
const block = 128

type problem struct {
	m, hidden, inter int64
	full, gelu       bool
	data             string
	dev              device.Device
	seed             uint64
	// expected is set by Fill.
	expected reference
}

func open(c variants.Case, dev device.Device, seed uint64) (variants.Problem, error) {
	return &problem{
		m: c.Int("m"), hidden: c.Int("hidden"), inter: c.Int("inter"),
		full: c.Text("stage") == fullStage, gelu: c.Text("activation") == gelu,
		data: c.Text("data"), dev: dev, seed: seed,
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

func (p *problem) Inputs() []tensor.Spec {
	weights := weightSpecs("w", 2*p.inter, p.hidden)
	if p.full {
		return slices.Concat([]tensor.Spec{tensor.New("x", tensor.BF16, p.m, p.hidden)}, weights, weightSpecs("w_down", p.hidden, p.inter))
	}
	return append(activationSpecs("a", p.m, p.hidden), weights...)
}

func (p *problem) output() tensor.Spec {
	if p.full {
		return tensor.New("output", tensor.BF16, p.m, p.hidden)
	}
	return tensor.New("output", tensor.BF16, p.m, p.inter)
}

func (p *problem) Outputs() []tensor.Spec { return []tensor.Spec{p.output()} }
func (p *problem) BytesMoved() int64      { return tensor.TotalBytes(p.Inputs()...) + p.output().Bytes() }
func (p *problem) Floor() []variants.Plan { return floor.Read(p.dev, p.BytesMoved()) }

// HostBytes is the inputs, and a few float64 figures for each value that the reference computes.
func (p *problem) HostBytes() int64 { return p.BytesMoved() + 64*p.m*(p.hidden+p.inter) }

func (p *problem) Fill(inputs variants.Buffers) error {
	host := p.synthesise()
	p.expected = p.newReference(host)
	return host.Upload(p.dev, inputs)
}
