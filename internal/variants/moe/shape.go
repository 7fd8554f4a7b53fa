package moe

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var limits = map[string]int64{"tokens": 16_384, "experts": 4096, "top-k": 1024, "hidden": 1 << 17, "inter": 1 << 17}

const maxAssignments = 1 << 20

// The activations and the output.
const (
	input, expertIDs, expertWeights = "x", "expert_ids", "expert_weights"
	output                          = "output"
)

// shape is a case's parameters as numbers.
type shape struct {
	tokens, experts, topK, hidden, inter int64

	dtype          tensor.DType
	glu            activation.GLU
	gate, up, down projection
}

// projection is one matrix of every expert. Each of its tensors is that of package weights, with the experts first.
type projection struct {
	// Shape is one expert's.
	weights.Shape
	name    string
	experts int64
	biased  bool
}

func shapeOf(c sweep.Case) shape {
	s := shape{
		tokens: c.Int("tokens"), experts: c.Int("experts"), topK: c.Int("top-k"), hidden: c.Int("hidden"), inter: c.Int("inter"),
		dtype: tensor.FromFlag(c.Text("dtype")), glu: gluOf(c),
	}
	project := func(name string, k, n int64) projection {
		matrix := weights.NewShape(k, n, weights.Format(c.Text("weights")), c.Int("group-size"), s.dtype)
		return projection{matrix, name, s.experts, s.glu.Name == activation.GPTOSS}
	}
	s.gate, s.up, s.down = project("gate", s.hidden, s.inter), project("up", s.hidden, s.inter), project("down", s.inter, s.hidden)
	return s
}

func (s shape) validate() error {
	for _, size := range []struct {
		flag  string
		value int64
	}{{"tokens", s.tokens}, {"experts", s.experts}, {"top-k", s.topK}, {"hidden", s.hidden}, {"inter", s.inter}} {
		if size.value > limits[size.flag] {
			return fmt.Errorf("--%s %d is too large: the limit is %d", size.flag, size.value, limits[size.flag])
		}
	}
	switch w := s.gate; {
	case s.topK > s.experts:
		return fmt.Errorf("--top-k %d is more than the %d experts", s.topK, s.experts)
	case s.assignments() > maxAssignments:
		return fmt.Errorf("--tokens %d times --top-k %d is too large: the limit is %d", s.tokens, s.topK, maxAssignments)
	case w.Format.IsFP4() && (s.hidden%w.Group != 0 || s.inter%w.Group != 0):
		return fmt.Errorf("%s weights need widths that are multiples of their block, %d, and these are %d and %d", w.Format, w.Group, s.hidden, s.inter)
	}
	return nil
}

func (s shape) assignments() int64        { return s.tokens * s.topK }
func (s shape) projections() []projection { return []projection{s.gate, s.up, s.down} }
func (s shape) output() tensor.Spec       { return tensor.New(output, s.dtype, s.tokens, s.hidden) }

func (s shape) Activations() []tensor.Spec {
	return []tensor.Spec{
		tensor.New(input, s.dtype, s.tokens, s.hidden),
		tensor.New(expertIDs, tensor.I32, s.tokens, s.topK), tensor.New(expertWeights, tensor.F32, s.tokens, s.topK),
	}
}

func (s shape) Inputs() []tensor.Spec {
	return slices.Concat(s.Activations(), s.gate.stacks(), s.up.stacks(), s.down.stacks())
}

func (s shape) Outputs() []tensor.Spec { return []tensor.Spec{s.output()} }

// expertBytes is all the weights of one expert.
func (s shape) expertBytes() int64 {
	return tensor.TotalBytes(slices.Concat(s.gate.ofOne(), s.up.ofOne(), s.down.ofOne())...)
}

// passBytes is the activations and the output.
func (s shape) passBytes() int64 { return tensor.TotalBytes(s.Activations()...) + s.output().Bytes() }

const bias = "bias"

// ofOne lists one expert's tensors, by the names of package weights.
func (p projection) ofOne() []tensor.Spec {
	if p.biased {
		return append(p.Tensors(), tensor.New(bias, p.DType, p.N))
	}
	return p.Tensors()
}

func (p projection) stackName(tensorName string) string { return p.name + "_" + tensorName }

func (p projection) stack(one tensor.Spec) tensor.Spec {
	return tensor.New(p.stackName(one.Name), one.DType, append([]int64{p.experts}, one.Shape...)...)
}

func (p projection) stacks() (all []tensor.Spec) {
	for _, one := range p.ofOne() {
		all = append(all, p.stack(one))
	}
	return all
}

// expert is one expert's part of the stacks, by the names of package weights.
func (p projection) expert(stacks device.Buffers, expert int64) device.Buffers {
	own := device.Buffers{}
	for _, one := range p.ofOne() {
		own[one.Name] = stacks[p.stackName(one.Name)].Slice(expert*one.Bytes(), one.Bytes())
	}
	return own
}
