package moe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	moeop "github.com/fp4bench/fp4bench/internal/ops/moe"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var limits = map[string]int64{"tokens": 16_384, "experts": 4096, "top-k": 1024, "hidden": 1 << 17, "inter": 1 << 17}

const maxAssignments = 1 << 20

// The tensors beside the weights.
const (
	input, expertIDs, expertWeights = moeop.Input, moeop.ExpertIDs, moeop.ExpertWeights
	output, bias                    = moeop.Output, moeop.Bias
)

// shape is a case's parameters as numbers.
type shape struct{ moeop.Problem }

// projection has the methods that only the benchmark needs.
type projection struct {
	moeop.Projection
	// order names the tensor of act-order's permutations, if there is one.
	order string
}

func shapeOf(c sweep.Case) shape {
	s := moeop.Problem{
		Tokens: c.Int("tokens"), Experts: c.Int("experts"), TopK: c.Int("top-k"), Hidden: c.Int("hidden"), Inter: c.Int("inter"),
		DType: tensor.FromFlag(c.Text("dtype")), GLU: gluOf(c), ActOrder: source.HasActOrder(c),
	}
	scheme := quant.Scheme{
		Weights: quant.Format(c.Text("weights")), Group: c.Int("group-size"), Activations: s.DType, Symmetric: source.IsSymmetric(c), ActQuant: source.ActQuantOf(c),
	}
	project := func(name string, k, n int64) moeop.Projection {
		return moeop.Projection{Shape: scheme.Shape(k, n), Name: name, Experts: s.Experts, Biased: s.GLU.Name == activation.GPTOSS}
	}
	s.Gate, s.Up, s.Down = project("gate", s.Hidden, s.Inter), project("up", s.Hidden, s.Inter), project("down", s.Inter, s.Hidden)
	return shape{s}
}

func (s shape) validate() error {
	for _, size := range []struct {
		flag  string
		value int64
	}{{"tokens", s.Tokens}, {"experts", s.Experts}, {"top-k", s.TopK}, {"hidden", s.Hidden}, {"inter", s.Inter}} {
		if size.value > limits[size.flag] {
			return fmt.Errorf("--%s %d is too large: the limit is %d", size.flag, size.value, limits[size.flag])
		}
	}
	switch w := s.gate(); {
	case s.TopK > s.Experts:
		return fmt.Errorf("--top-k %d is more than the %d experts", s.TopK, s.Experts)
	case s.Assignments() > maxAssignments:
		return fmt.Errorf("--tokens %d times --top-k %d is too large: the limit is %d", s.Tokens, s.TopK, maxAssignments)
	case !w.FitsBlocks() || !s.Down.FitsBlocks():
		return fmt.Errorf("%s weights need widths that are multiples of their block, %d, and these are %d and %d", w.Format, w.Group, s.Hidden, s.Inter)
	case w.Format == quant.Unquantised && s.quantisesActivations():
		return errors.New("--act-quant needs quantised weights, and 16bit is not")
	}
	return cmp.Or(source.CheckActBlocks(s.ActQuant(), "--hidden", s.Hidden), source.CheckActBlocks(s.ActQuant(), "--inter", s.Inter))
}

func (s shape) gate() projection    { return projection{s.Gate, s.orderName(s.Gate)} }
func (s shape) up() projection      { return projection{s.Up, s.orderName(s.Up)} }
func (s shape) down() projection    { return projection{s.Down, s.orderName(s.Down)} }
func (s shape) output() tensor.Spec { return tensor.New(output, s.DType, s.Tokens, s.Hidden) }

func (s shape) projections() (all []projection) {
	for _, w := range s.Projections() {
		all = append(all, projection{w, s.orderName(w)})
	}
	return all
}

// stacks lists the tensors whose first axis is the experts.
func (s shape) stacks() (all []tensor.Spec) {
	for _, w := range s.Projections() {
		all = append(all, w.Stacks()...)
	}
	return append(all, s.Orders()...)
}

func (s shape) Activations() []tensor.Spec {
	return []tensor.Spec{
		tensor.New(input, s.DType, s.Tokens, s.Hidden),
		tensor.New(expertIDs, tensor.I32, s.Tokens, s.TopK), tensor.New(expertWeights, tensor.F32, s.Tokens, s.TopK),
	}
}

func (s shape) Inputs() []tensor.Spec {
	return slices.Concat(s.Activations(), s.stacks(), s.staticScales())
}

func (s shape) Outputs() []tensor.Spec { return []tensor.Spec{s.output()} }

// expertBytes is all the weights of one expert.
func (s shape) expertBytes() int64 {
	return tensor.TotalBytes(s.stacks()...) / s.Experts
}

// passBytes is all that a pass moves beside the experts.
func (s shape) passBytes() int64 {
	return tensor.TotalBytes(slices.Concat(s.Activations(), s.staticScales(), s.Outputs())...)
}

// expert is one expert's part of the stacks, by the names that its format gives them.
func (p projection) expert(stacks device.Buffers, expert int64) device.Buffers {
	own := device.Buffers{}
	for _, one := range p.OfOne() {
		own[one.Name] = stacks[p.StackName(one.Name)].Slice(expert*one.Bytes(), one.Bytes())
	}
	return own
}
